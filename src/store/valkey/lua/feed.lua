-- The calls that concern a feed as a whole, and the checks that come before every call.

local format, current = unpack(redis.call('HMGET', LOG, 'format', 'at'))
if newer(format) then return newer(format) end
-- Eviction takes whole keys, and a feed that has lost either is gone.
current = redis.call('EXISTS', ORDER) == 1 and current or ''

local function clear() redis.call('UNLINK', LOG, ORDER) end

local function expire(before)
  expire_items(before)
  expire_documents(before)
end

local function put_notes() put('notes', text(), 'next_fetch', text()) end

local function put_version()
  -- A full server refuses a script's first write only, and never a deletion. So this comes first.
  put('format', ARGV[1])
  if flag() then clear() end
  local seq, varies = number(), text()
  put('format', ARGV[1], 'seq', digits(seq), 'at', text(), 'key', text(), 'head', text(), 'contents', text())
  put_notes()
  if varies ~= '' then redis.call('SET', VARIES, varies) end
  forget_names(number())
  each(function() add_name(text(), number()) end)
  each(function() put('revision:' .. text(), text()) end)
  return seq
end

function calls.append()
  local seq = put_version()
  drop('revision:' .. digits(seq - number()))
  each(function() remove_item(text()) end)
  add_items(true)
  local resend_from = number()
  if resend_from then resend(resend_from, seq) end
  add_document(seq)
  expire(number())
end

function calls.import()
  put_version()
  add_items(true)
  each(function() put('patch:' .. text(), text()) end)
  put('documents', text())
end

function calls.update()
  put_notes()
  expire(number())
end

function calls.expire() expire(number()) end

function calls.erase_item()
  local row = row_of(text())
  if not row then return 0 end
  drop_text(row)
  row.withdrawn, row.size = 1, 0
  save_row(row)
  expire_documents(math.huge)
  return 1
end

-- These name no version.
local free = {}

function free.load()
  local varies = flag() and redis.call('GET', VARIES)
  return { varies, current ~= '' and redis.call('HMGET', LOG, 'head', 'notes') }
end

function free.export() return current ~= '' and { redis.call('GET', VARIES), redis.call('HGETALL', LOG) } end

-- Nothing if the feed is gone, and then what is left of it goes too.
function free.next_fetch()
  if current ~= '' then return get('next_fetch') end
  clear()
end

function free.remove()
  redis.call('UNLINK', LOG, ORDER, VARIES)
  return current ~= ''
end

function free.claim()
  local node, span = text(), text()
  if (redis.call('GET', LEASE) or node) ~= node then return 0 end
  redis.call('SET', LEASE, node, 'PX', span)
  return 1
end

function free.release()
  if redis.call('GET', LEASE) == text() then redis.call('DEL', LEASE) end
end

if free[ARGV[2]] then return free[ARGV[2]]() end
if text() ~= current then return redis.error_reply('LOGMOVED on') end
return calls[ARGV[2]]()
