-- Notes that a call which a guard settled is now in the audit.
local state, id = unpack(redis.call('HMGET', KEYS[1], 'state', 'id'))
if state == 'done' and id == ARGV[1] then
  redis.call('ZREM', DUE, KEYS[1])
  redis.call('HDEL', KEYS[1], 'job')
end
