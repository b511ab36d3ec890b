-- A call that waits for a person is an entry in the state `held`, with these further fields:
--   twin     the key by which the same call from the same scope finds this one
--   inboxes  the sorted sets that list it, separated by spaces: its tool's and its approvers'
-- `approval:<id>` names the entry and its inboxes, and outlives the decision.

local function held_by_tool(tool) return 'held:tool:' .. tool end

local function hold_entry(key, id, fingerprint, job, tool, expires, hold)
  local twin, approval = PREFIX .. hold.twin, PREFIX .. 'approval:' .. id
  local inboxes = held_by_tool(tool) .. ' ' .. table.concat(hold.inboxes, ' ')
  redis.call('HSET', key, 'state', 'held', 'id', id, 'fp', fingerprint, 'job', job, 'tool', tool,
    'twin', twin, 'inboxes', inboxes)
  redis.call('SET', twin, key)
  redis.call('HSET', approval, 'key', key, 'inboxes', inboxes)
  for _, each in ipairs({twin, key, approval}) do redis.call('PEXPIREAT', each, expires + DAY) end
  redis.call('ZADD', DUE, expires, key)
  local now = now_ms()
  for inbox in string.gmatch(inboxes, '%S+') do redis.call('ZADD', PREFIX .. inbox, now, key) end
end

local function leave_held(key)
  local twin, inboxes = unpack(redis.call('HMGET', key, 'twin', 'inboxes'))
  redis.call('DEL', twin)
  for inbox in string.gmatch(inboxes, '%S+') do redis.call('ZREM', PREFIX .. inbox, key) end
end
