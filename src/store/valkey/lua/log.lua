-- One feed: a hash that holds its data, and a sorted set whose members, ordered as text, are its indexes.

local LOG, ORDER, VARIES, LEASE = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

local function get(field) return redis.call('HGET', LOG, field) end
local function put(...) redis.call('HSET', LOG, ...) end
local function drop(...) redis.call('HDEL', LOG, ...) end

-- A number as text that sorts as the number does.
local WIDTH, BOUND = 16, 2 ^ 50
local function sortable(value) return string.format('%016.0f', math.max(0, math.min(value + BOUND, 2 * BOUND))) end
local function number_at(member) return tonumber(member:sub(2, WIDTH + 1)) - BOUND end

-- Visits the members between two others, both left out, until `visit` returns true.
local function walk(low, high, visit, backwards)
  repeat
    local members
    if backwards then
      members = redis.call('ZRANGE', ORDER, '(' .. high, '(' .. low, 'BYLEX', 'REV', 'LIMIT', 0, 100)
      high = members[#members]
    else
      members = redis.call('ZRANGE', ORDER, '(' .. low, '(' .. high, 'BYLEX', 'LIMIT', 0, 100)
      low = members[#members]
    end
    for _, member in ipairs(members) do
      if visit(member) then return end
    end
  until #members < 100
end

-- A name is "t" and a tag, or "d" and a date.
local function name_entries(name, seq)
  local entries = { 'v' .. sortable(seq) .. name }
  if name:sub(1, 1) == 'd' then entries[2] = 'd' .. sortable(tonumber(name:sub(2))) end
  return entries
end

local function add_name(name, seq)
  if redis.call('HSETNX', LOG, 'name:' .. name, digits(seq)) == 0 then return end
  for _, entry in ipairs(name_entries(name, seq)) do redis.call('ZADD', ORDER, 0, entry) end
end

local function forget_names(up_to)
  walk('v', 'v' .. sortable(up_to + 1), function(member)
    local name = member:sub(WIDTH + 2)
    drop('name:' .. name)
    redis.call('ZREM', ORDER, unpack(name_entries(name, number_at(member))))
  end)
end

function calls.contents() return get('contents') end

function calls.find() return get('name:' .. text()) end

function calls.first_since()
  local first = redis.call('ZRANGE', ORDER, '[d' .. sortable(number()), '(d~', 'BYLEX', 'LIMIT', 0, 1)[1]
  return first ~= nil and get('name:d' .. digits(number_at(first)))
end

function calls.date_of()
  local prefix = 'v' .. sortable(number()) .. 'd'
  local member = redis.call('ZRANGE', ORDER, '(' .. prefix, '(' .. prefix .. '~', 'BYLEX')[1]
  return member ~= nil and member:sub(#prefix + 1)
end

function calls.names()
  local names = {}
  walk('v', 'v~', function(member) names[#names + 1] = { member:sub(WIDTH + 2), number_at(member) } end)
  return names
end

function calls.versions()
  local revisions, seq = {}, tonumber(get('seq'))
  repeat
    local revision = get('revision:' .. digits(seq - #revisions))
    revisions[#revisions + 1] = revision or nil
  until not revision
  return revisions
end

