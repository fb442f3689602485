-- Items that have left their feed. The fields of a row are those of the SQLite table, in decimal.

local FIELDS = {
  'changed', 'changed_on', 'updates', 'rank', 'page', 'withdrawn',
  'owed_until', 'resent_from', 'left_seq', 'left_at', 'size', 'order',
}

local function parse_row(id, line)
  local row, at = { id = id, line = line }, 0
  for value in (line .. ','):gmatch('([^,]*),') do
    at = at + 1
    row[FIELDS[at]] = tonumber(value)
  end
  return row
end

local function row_of(id)
  local line = get('item:' .. id)
  return line and parse_row(id, line)
end

local function save_row(row)
  local values = {}
  for at, field in ipairs(FIELDS) do values[at] = digits(row[field]) end
  put('item:' .. row.id, table.concat(values, ','))
end

-- Only rows that still have their text are in the indexes. Each entry ends in the item's id.
local function row_entries(row)
  local owed, order = sortable(row.owed_until), sortable(row.order)
  return {
    'i' .. row.id,
    'o' .. owed .. sortable(row.rank) .. row.id,
    'p' .. sortable(row.page) .. order .. row.id,
    'l' .. sortable(row.left_at) .. row.id,
    row.withdrawn == 1 and 'w' .. owed .. order .. row.id or nil,
  }
end

local function list_row(row)
  for _, entry in ipairs(row_entries(row)) do redis.call('ZADD', ORDER, 0, entry) end
end

local function unlist_row(row) redis.call('ZREM', ORDER, unpack(row_entries(row))) end

local function drop_text(row)
  unlist_row(row)
  drop('text:' .. row.id)
end

local function walk_rows(low, high, visit, backwards)
  walk(low, high, function(member) return visit(row_of(member:sub(-32))) end, backwards)
end

local function remove_item(id)
  local row = row_of(id)
  if not row then return end
  drop_text(row)
  drop('item:' .. id)
end

local function add_items(replacing)
  each(function()
    local row, packed = parse_row(text(), text()), text()
    if replacing then remove_item(row.id) elseif get('item:' .. row.id) then return end
    row.order = redis.call('HINCRBY', LOG, 'departures', 1)
    save_row(row)
    if packed == '' then return end
    put('text:' .. row.id, packed)
    list_row(row)
  end)
end

local function resend(from, seq)
  walk_rows('i', 'i~', function(row)
    if row.left_seq < from then return end
    unlist_row(row)
    row.owed_until, row.resent_from = seq, math.min(from, row.resent_from or from)
    save_row(row)
    list_row(row)
  end)
end

local function expire_items(before) walk_rows('l', 'l' .. sortable(before), drop_text) end

local function take_wanted()
  local since, scrolled_off, withdrawn = number(), flag(), flag()
  return function(row)
    return row.left_at >= since and (row.withdrawn == 1 and withdrawn or row.withdrawn == 0 and scrolled_off)
  end
end

-- What a reader at `base` lacks, each with the version that brought it.
local function owed(is_wanted, base)
  local rows = {}
  walk_rows('o' .. sortable(base + 1), 'o~', function(row)
    if is_wanted(row) and (row.changed > base or (row.resent_from and row.resent_from <= base)) then
      row.owed_for = row.changed > base and row.changed or row.owed_until
      rows[#rows + 1] = row
    end
  end)
  return rows
end

local function with_text(row) return { row.id, row.line, get('text:' .. row.id) } end

function calls.owed_versions()
  local is_wanted, versions = take_wanted(), {}
  local rows = owed(is_wanted, number())
  table.sort(rows, function(a, b) return a.owed_for < b.owed_for end)
  for at = 1, math.min(#rows, number()) do versions[at] = rows[at].owed_for end
  return versions
end

function calls.owed()
  local is_wanted, base, up_to, room = take_wanted(), number(), number(), number()
  local rows, found, left_out = owed(is_wanted, base), {}, 0
  table.sort(rows, function(a, b)
    if a.withdrawn ~= b.withdrawn then return a.withdrawn > b.withdrawn end
    return a.order > b.order
  end)
  for _, row in ipairs(rows) do
    if row.owed_for <= up_to then
      room = room - row.size
      if room < 0 then left_out = left_out + 1 else found[#found + 1] = with_text(row) end
    end
  end
  return { found, left_out }
end

local function select_rows(is_wanted, low, high, limit, backwards)
  local found = {}
  walk_rows(low, high, function(row)
    if #found < limit and is_wanted(row) then found[#found + 1] = with_text(row) end
    return #found >= limit
  end, backwards)
  return { found, 0 }
end

function calls.after()
  local is_wanted, seq, rank, id, limit = take_wanted(), number(), number(), text(), number()
  return select_rows(is_wanted, 'o' .. sortable(seq) .. sortable(rank) .. id, 'o~', limit)
end

function calls.latest() return select_rows(take_wanted(), 'w', 'w~', number(), true) end

function calls.page()
  local is_wanted, prefix = take_wanted(), 'p' .. sortable(number())
  return select_rows(is_wanted, prefix, prefix .. '~', math.huge)
end

function calls.one_before_page() return select_rows(take_wanted(), 'p', 'p' .. sortable(number()), 1) end

function calls.item()
  local is_wanted, prefix = take_wanted(), 'i' .. text()
  return select_rows(is_wanted, prefix, prefix .. '~', math.huge)
end

function calls.former()
  local found = {}
  each(function()
    local row = row_of(text())
    found[#found + 1] = row and { row.id, row.line, false } or nil
  end)
  return found
end

function calls.fill() add_items(false) end

