-- Takes or renews a lease that one worker holds at a time. Returns 1 to its holder.
local holder, lease_ms = unpack(ARGV)
if (redis.call('GET', KEYS[1]) or holder) ~= holder then return 0 end
redis.call('SET', KEYS[1], holder, 'PX', lease_ms)
return 1
