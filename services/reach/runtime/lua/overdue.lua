-- Lends overdue entries to one sweeper for a moment. Returns {{state, job, result}...}.
local now, entries = now_ms(), {}
for _, key in ipairs(redis.call('ZRANGEBYSCORE', DUE, 0, now, 'LIMIT', 0, ARGV[1])) do
  local entry = redis.call('HMGET', key, 'state', 'job', 'result')
  if entry[2] then
    redis.call('ZADD', DUE, now + 2000, key)
    entries[#entries + 1] = entry
  else
    redis.call('ZREM', DUE, key)
  end
end
return entries
