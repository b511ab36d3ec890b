-- Admits a call, unless its id is taken. With no job, it only looks.
-- Returns {verdict, job or result}.
local key = KEYS[1]
local fingerprint, reply, resend, job, id, tool, pool, due, most_open = unpack(ARGV)

local state, known, stored_job, result, free =
  unpack(redis.call('HMGET', key, 'state', 'fp', 'job', 'result', 'free'))
-- A resend asks about the try that it belongs to; it never starts another.
if state and (not free or (resend == '1' and known == fingerprint)) then
  if known ~= fingerprint then return {'conflict'} end
  if state == 'done' then return {'done', result} end
  add_waiter(key, reply, resend == '1')
  return {state, stored_job}
end
if job == '' then return {'absent'} end

if redis.call('EXISTS', PREFIX .. 'pool:' .. pool) == 0 then return {'no_executor'} end
if tonumber(redis.call('HGET', OPEN, tool) or 0) >= tonumber(most_open) then return {'full'} end

if state then redis.call('HDEL', key, 'result', 'free', 'owner', 'waiters') end
open_entry(key, id, fingerprint, job, tool, due)
return {'new'}
