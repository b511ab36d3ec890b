-- The calls that came when all of a tool's slots were taken. `line:<tool>` counts each agent's
-- places: a call takes one, and another for each 128 KiB. Executors serve the agents in turn, and
-- say in `hold:<tool>` how long a call holds a slot.
local ALWAYS_ADMITTED = 16 -- places of each agent, however long the others have made the line

local function places_of(job) return 1 + math.floor(#job / 131072) end

-- Returns {'full'}, {'overloaded', ms to wait}, or nothing for a call that may join the line.
local function line_refusal(tool, agent, waiting, slots, most_waiting, deadline)
  local line = PREFIX .. 'line:' .. tool
  local own = tonumber(redis.call('HGET', line, agent) or 0)
  if own >= most_waiting + slots or waiting >= most_waiting * (own < ALWAYS_ADMITTED and 2 or 1) then
    return {'full'}
  end
  local hold = own > 0 and waiting > 0 and redis.call('GET', PREFIX .. 'hold:' .. tool)
  if not hold then return end
  local wait = math.min(own * redis.call('HLEN', line), waiting) * hold / slots
  -- The margin is for a tool that gets slower meanwhile.
  if wait > 0.75 * (deadline - now_ms() - hold) then
    return {'overloaded', tostring(math.floor(wait))}
  end
end

local function join_line(key, tool, agent, job)
  redis.call('HINCRBY', PREFIX .. 'line:' .. tool, agent, places_of(job))
  redis.call('HSET', key, 'in_line', agent, 'places', places_of(job))
end

local function leave_line(key, tool, agent)
  local line = PREFIX .. 'line:' .. tool
  if redis.call('HINCRBY', line, agent, -redis.call('HGET', key, 'places')) <= 0 then
    redis.call('HDEL', line, agent)
  end
  redis.call('HDEL', key, 'in_line', 'places')
end
