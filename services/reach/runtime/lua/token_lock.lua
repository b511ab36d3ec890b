-- Tries for the right to refresh a token, and reads the token in the same step.
-- KEYS[1]: the sealed token. ARGV: the holder, the lock's life in ms.
local lock = KEYS[1] .. ':lock'
local held = redis.call('SET', lock, ARGV[1], 'NX', 'PX', ARGV[2])
return {held and 1 or 0, redis.call('GET', KEYS[1]) or ''}
