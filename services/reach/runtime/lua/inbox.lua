-- A page of the calls in an inbox, oldest first. Returns {total, job...}.
local offset, limit, room = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])

local page = {0}
for _, key in ipairs(redis.call('ZRANGE', KEYS[1], offset, offset + limit - 1)) do
  local state, job = unpack(redis.call('HMGET', key, 'state', 'job'))
  if state ~= 'held' then
    redis.call('ZREM', KEYS[1], key) -- it lapsed while no guard was there to end it
  elseif room > 0 then
    page[#page + 1], room = job, room - #job
  else
    break
  end
end
page[1] = redis.call('ZCARD', KEYS[1])
return page
