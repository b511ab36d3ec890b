-- Admits a call, unless its id is taken. With no job, it only looks.
-- Returns {verdict, job or result}.
local key = KEYS[1]
local fingerprint, reply, resend, job, id, tool, pool, due, most_open, terms = unpack(ARGV)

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

terms = terms ~= '' and cjson.decode(terms)
local hold = terms and terms.hold
if hold then
  local twin = redis.call('GET', PREFIX .. hold.twin)
  if twin then
    if hold.joins then add_waiter(twin, reply, resend == '1') end
    return {hold.joins and 'held' or 'twin', redis.call('HGET', twin, 'job')}
  end
  local waiting = redis.call('ZCARD', PREFIX .. held_by_tool(tool))
  if waiting >= tonumber(most_open) then return {'full'} end
else
  if redis.call('EXISTS', PREFIX .. 'pool:' .. pool) == 0 then return {'no_executor'} end
  if tonumber(redis.call('HGET', OPEN, tool) or 0) >= tonumber(most_open) then return {'full'} end
end

local now = terms and now_ms()
local refusal = terms and past_limit(terms, now)
if refusal then return refusal end

if state then redis.call('HDEL', key, 'result', 'free', 'owner', 'waiters', 'budget') end
if terms then charge(key, terms, now) end
if hold then
  hold_entry(key, id, fingerprint, job, tool, due, hold)
else
  open_entry(key, id, fingerprint, job, tool, due)
end
return {'new'}
