-- A tool's circuit breaker is a hash, which exists only while a recent call has failed:
--   recent          the last outcomes, oldest first: 'f' for a fault, 's' for an answer
--   until           set while it is open: when the next trials may start
--   trials, passed  how many trials are left, and how many have succeeded
-- `event` is 'ask' before a call; after one it is 'f' or 's'.
-- Returns {state, milliseconds to wait}. To 'ask', the state 'trial' lets one call through.
local key = KEYS[1]
local event, is_trial, track, failures, window, pause_ms = unpack(ARGV)
local TRIALS, PASSES, MEMORY_MS = 3, 2, 600000
local WATCHED = PREFIX .. 'breakers'

local recent, open_until, trials = unpack(redis.call('HMGET', key, 'recent', 'until', 'trials'))
local now = now_ms()

local function close()
  redis.call('DEL', key)
  redis.call('SREM', WATCHED, track)
  return {'clear', 0}
end

local function open()
  redis.call('HSET', key, 'until', now + pause_ms, 'trials', 0, 'passed', 0)
  redis.call('PEXPIRE', key, pause_ms + MEMORY_MS)
  return {'open', tonumber(pause_ms)}
end

if open_until then
  local wait = open_until - now
  if event == 'ask' then
    if wait <= 0 then
      -- Trials that never report back are replaced after another pause.
      trials = TRIALS
      redis.call('HSET', key, 'until', now + pause_ms)
    end
    if tonumber(trials) > 0 then
      redis.call('HSET', key, 'trials', trials - 1)
      return {'trial', 0}
    end
  elseif is_trial == '1' then
    if event == 'f' then return open() end
    if redis.call('HINCRBY', key, 'passed', 1) >= PASSES then return close() end
  end
  return {'open', math.max(wait, 0)}
end

if event == 'ask' then return recent and {'watched', 0} or close() end

recent = string.sub((recent or '') .. event, -window)
local _, faults = string.gsub(recent, 'f', '')
if faults == 0 then return close() end
redis.call('SADD', WATCHED, track)
if faults >= tonumber(failures) then return open() end
redis.call('HSET', key, 'recent', recent)
redis.call('PEXPIRE', key, MEMORY_MS)
return {'watched', 0}
