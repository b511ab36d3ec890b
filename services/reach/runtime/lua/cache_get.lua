-- Looks up a read. A write gives its connector a new generation, which no entry has.
-- Returns {'hit', generation, value}; {'yours', generation} if this call is to fetch it;
-- or {'wait', generation} while another call does.
local key = KEYS[1]
local connector, call = unpack(ARGV)
local generation = redis.call('GET', PREFIX .. 'cache-generation:' .. connector) or ''

local made_in, value = unpack(redis.call('HMGET', key, 'generation', 'value'))
if made_in == generation then return {'hit', generation, value} end

local flight = key .. ':' .. generation
local leader = redis.call('GET', flight)
if leader and leader ~= call then
  local state, owner = unpack(redis.call('HMGET', PREFIX .. leader, 'state', 'owner'))
  if state == 'running' and is_alive(owner) then return {'wait', generation} end
end
redis.call('SET', flight, call, 'PX', 60000)
return {'yours', generation}
