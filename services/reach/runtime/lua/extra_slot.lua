-- Gives a running call a second slot of its tool, ahead of the calls that wait for one.
-- Returns how many slots are held: it may be used once that is within the tool's concurrency.
local call, name = unpack(ARGV)
local owner = redis.call('HGET', PREFIX .. call, 'owner')
if owner then redis.call('HSET', KEYS[1], name, owner) end
return redis.call('HLEN', KEYS[1])
