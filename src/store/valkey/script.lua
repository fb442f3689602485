-- Runs a list of steps atomically: preconditions, writes and reads. It knows nothing of what to keep or prune.
-- ARGV has the format, a name for the slow log, four keys, and then each step as its number of words and those words.
-- A step names a key by its place among the four. KEYS has those that are used, and serves only to route the call.
-- A step that returns a value ends the call with it.

local NAMES = { unpack(ARGV, 3, 6) }
local FORMAT, LOG, ORDER = tonumber(ARGV[1]), NAMES[1], NAMES[2]
local steps, reply, current = {}, {}, ''

local function add(value) reply[#reply + 1] = value end

local function add_field(name, value)
  if value then add(name); add(value) end
end

local function refuse_newer(format)
  if format and tonumber(format) > FORMAT then return redis.error_reply('NEWERFORMAT ' .. format) end
end

-- A call on a feed or on the lists begins with one of these two.
-- An `expected` of '' stands for no feed, and '*' for any version or none.
function steps.index() return refuse_newer(redis.call('GET', NAMES[1])) end

function steps.feed(expected)
  local format, at = unpack(redis.call('HMGET', LOG, 'format', 'at'))
  -- Eviction takes whole keys, and a feed that has lost either is gone.
  current = redis.call('EXISTS', ORDER) == 1 and at or ''
  return refuse_newer(format) or (expected ~= '*' and expected ~= current and redis.error_reply('LOGMOVED on'))
end

-- The reads before `digest` give a hash, which a later call hands to `unchanged` after the same reads.
local function digest() return redis.sha1hex(table.concat(reply, '\0')) end

function steps.digest() add_field('digest', digest()) end

function steps.unchanged(expected)
  if digest() ~= expected then return redis.error_reply('ROWSCHANGED meanwhile') end
  reply = {}
end

function steps.write(command, key, ...) redis.call(command, NAMES[tonumber(key)], ...) end
function steps.read(command, key, ...) add(redis.call(command, NAMES[tonumber(key)], ...)) end
function steps.stop_unless(command, key, ...) return not redis.call(command, NAMES[tonumber(key)], ...) and reply end

-- These reads of a feed add pairs of a name and a value to the reply.
function steps.exists() add_field('exists', current) end
function steps.varies(key) add_field('varies', redis.call('GET', NAMES[tonumber(key)])) end
function steps.field(name) add_field(name, redis.call('HGET', LOG, name)) end
function steps.size(name) add_field('size:' .. name, tostring(redis.call('HSTRLEN', LOG, name))) end

function steps.all_fields()
  for _, word in ipairs(redis.call('HGETALL', LOG)) do add(word) end
end

-- Reads the fields that a range of index entries points to. `fields.rs` describes the entries.
function steps.range(...)
  for _, entry in ipairs(redis.call('ZRANGE', ORDER, ...)) do
    local index, name = entry:sub(1, 1), 'item:' .. entry:sub(-32)
    if index == 'v' then name = 'name:' .. entry:sub(18) end
    if index == 'd' then name = string.format('name:d%.0f', entry:sub(2) - 2 ^ 50) end
    add_field(name, redis.call('HGET', LOG, name) or '')
  end
end

-- A lease names its holder, and then the nodes that queue for it. This gives those other than `node`, and its place.
local function read_lease(key, node)
  local others, place = {}, nil
  for each in (redis.call('GET', NAMES[tonumber(key)]) or ''):gmatch('%d+') do
    if each == node then place = #others + 1 else others[#others + 1] = each end
  end
  return others, place
end

-- These writes are conditional by nature. Every node makes them on the same keys, so retrying could starve one.
function steps.claim(key, node, millis, queues)
  local others, place = read_lease(key, node)
  if place == 1 or #others == 0 then
    steps.write('SET', key, table.concat({ node, unpack(others) }, ' '), 'PX', millis)
    return { 1 }
  end
  if queues == '1' and not place then steps.write('SET', key, table.concat(others, ' ') .. ' ' .. node, 'KEEPTTL') end
  return { 0 }
end

function steps.release(key, node)
  local others, place = read_lease(key, node)
  if not place then return end
  if #others == 0 then steps.write('DEL', key) else steps.write('SET', key, table.concat(others, ' '), 'KEEPTTL') end
end

function steps.rescore(key, up_to, score, limit)
  for _, member in ipairs(redis.call('ZRANGE', NAMES[tonumber(key)], '-inf', up_to, 'BYSCORE', 'LIMIT', 0, limit)) do
    steps.write('ZADD', key, score, member)
    add(member)
  end
end

function steps.add_last(key, min_score, member)
  local last = redis.call('ZRANGE', NAMES[tonumber(key)], -1, -1, 'WITHSCORES')[2] or 0
  -- Lua's own conversion to text rounds to 14 digits.
  steps.write('ZADD', key, string.format('%.0f', math.max(tonumber(min_score), last + 1)), member)
end

local at = 7
while ARGV[at] do
  local last = at + tonumber(ARGV[at])
  local ending = steps[ARGV[at + 1]](unpack(ARGV, at + 2, last))
  if ending then return ending end
  at = last + 1
end
return reply
