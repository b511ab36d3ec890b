-- Renews an executor's lease, which covers all its calls and slots, and marks its pool as served.
local executor, lease_ms, pool_ms = unpack(ARGV)
local now = now_ms()
redis.call('ZREMRANGEBYSCORE', EXECUTORS, 0, now)
redis.call('ZADD', EXECUTORS, now + lease_ms, executor)
redis.call('PEXPIRE', EXECUTORS, DAY)
redis.call('SET', KEYS[1], 1, 'PX', pool_ms)
