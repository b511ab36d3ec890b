-- Reads an entry; an open one also tells `reply` of its result. Returns {state, job, result}.
local reply = ARGV[1]
local entry = redis.call('HMGET', KEYS[1], 'state', 'job', 'result')
if entry[1] and entry[1] ~= 'done' and reply ~= '' then add_waiter(KEYS[1], reply, true) end
return entry
