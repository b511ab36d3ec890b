-- Stores a token, if one is given, and gives up the right to refresh it.
-- KEYS[1]: the sealed token. ARGV: the holder, the new sealed token or '', its life in ms.
local lock = KEYS[1] .. ':lock'
if ARGV[2] ~= '' then redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
if redis.call('GET', lock) == ARGV[1] then redis.call('DEL', lock) end
return 1
