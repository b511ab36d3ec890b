-- Stores a read's result, unless a write came since it was looked up. Redis evicts nothing,
-- so the entries that would expire first make room here.
local key = KEYS[1]
local connector, generation, value, keep_ms, most_bytes = unpack(ARGV)
local EXPIRIES, SIZES = PREFIX .. 'cache-expiries', PREFIX .. 'cache-sizes'
local OVERHEAD = 400

redis.call('DEL', key .. ':' .. generation)
if (redis.call('GET', PREFIX .. 'cache-generation:' .. connector) or '') ~= generation then return end

local function drop(entry)
  redis.call('DEL', entry)
  redis.call('ZREM', EXPIRIES, entry)
  redis.call('HINCRBY', SIZES, 'all', 0 - (redis.call('HGET', SIZES, entry) or 0))
  redis.call('HDEL', SIZES, entry)
end

local now, size = now_ms(), #value + OVERHEAD
drop(key)
for _, entry in ipairs(redis.call('ZRANGEBYSCORE', EXPIRIES, 0, now, 'LIMIT', 0, 20)) do drop(entry) end
while redis.call('HGET', SIZES, 'all') + size > tonumber(most_bytes) do
  local first = redis.call('ZRANGE', EXPIRIES, 0, 0)[1]
  if not first then return end
  drop(first)
end
redis.call('HSET', key, 'generation', generation, 'value', value)
redis.call('PEXPIRE', key, keep_ms)
redis.call('ZADD', EXPIRIES, now + keep_ms, key)
redis.call('HSET', SIZES, key, size)
redis.call('HINCRBY', SIZES, 'all', size)
