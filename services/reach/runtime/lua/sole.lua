-- Makes an executor the sole holder of something, unless one that lives holds it. Returns 1 or 0.
local executor = ARGV[1]
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= executor and is_alive(holder) then return 0 end
redis.call('SET', KEYS[1], executor, 'PX', DAY)
return 1
