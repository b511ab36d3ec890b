-- Lends the webhooks that are due to one sender. A member starts with the time it was queued.
-- Each comes due again after half its age, until a day has passed. Returns the members.
local now = now_ms()
local due = redis.call('ZRANGEBYSCORE', KEYS[1], 0, now, 'LIMIT', 0, 100)
for _, member in ipairs(due) do
  local age = now - tonumber(string.match(member, '^%d+'))
  if age > DAY then
    redis.call('ZREM', KEYS[1], member)
  else
    redis.call('ZADD', KEYS[1], now + math.min(ARGV[1] + age / 2, 3600000), member)
  end
end
return due
