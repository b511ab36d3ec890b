-- Notes how far a call is, if that is given. Returns what was noted last.
local progress = ARGV[1]
if progress then redis.call('SET', KEYS[1], progress, 'PX', ARGV[2]) end
return redis.call('GET', KEYS[1])
