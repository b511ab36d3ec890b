-- Shared by every script. Times are milliseconds on Redis's clock.
local DAY = 86400000
local DUE = PREFIX .. 'due'             -- open calls, by when the sweeper should look at them
local OPEN = PREFIX .. 'open'           -- how many calls are admitted and unsettled, by tool
local EXECUTORS = PREFIX .. 'executors' -- when each executor's lease ends

local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function is_alive(executor)
  return tonumber(redis.call('ZSCORE', EXECUTORS, executor) or 0) > now_ms()
end
