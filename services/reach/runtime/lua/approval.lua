-- Looks up an approval for someone with this inbox.
-- Returns {'absent'} if it is not theirs, {'decided'}, or {'held', job}.
local id, inbox = unpack(ARGV)

local key, inboxes = unpack(redis.call('HMGET', KEYS[1], 'key', 'inboxes'))
if not key or not string.find(inboxes, inbox, 1, true) then return {'absent'} end
local state, known, job = unpack(redis.call('HMGET', key, 'state', 'id', 'job'))
if state ~= 'held' or known ~= id then return {'decided'} end
return {'held', job}
