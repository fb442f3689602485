-- What concerns all feeds. A member of FEEDS is a site's hash and a key; two more, with "!", mark its rebuilding.

local MARK, FEEDS, DUE, NOTICES = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

local format = redis.call('GET', MARK)
if newer(format) then return newer(format) end

-- With `mending`, a time that is there stands: it may be newer than the one that was read.
function calls.list()
  local mending = flag()
  each(function()
    local site, key, due = text(), text(), text()
    redis.call('ZADD', FEEDS, 0, site .. key)
    if due ~= '' then
      if not (mending and redis.call('ZSCORE', DUE, key)) then redis.call('ZADD', DUE, due, key) end
    elseif not mending then
      redis.call('ZREM', DUE, key)
    end
  end)
end

function calls.unlist()
  local site, key = text(), text()
  redis.call('ZREM', FEEDS, site .. key)
  redis.call('ZREM', DUE, key)
end

function calls.take_due()
  local now, again, limit = text(), text(), text()
  local keys = redis.call('ZRANGE', DUE, '-inf', now, 'BYSCORE', 'LIMIT', 0, limit)
  for _, key in ipairs(keys) do redis.call('ZADD', DUE, again, key) end
  return keys
end

function calls.census()
  local site = text()
  return { redis.call('ZLEXCOUNT', FEEDS, '[0', '+'), redis.call('ZLEXCOUNT', FEEDS, '[' .. site, '(' .. site .. '~') }
end

function calls.members()
  return redis.call('ZRANGE', FEEDS, '(' .. text(), '(' .. text() .. '~', 'BYLEX', 'LIMIT', 0, text())
end

function calls.is_whole() return redis.call('ZSCORE', FEEDS, '!whole') ~= false end

function calls.begin_sweep()
  if not format then redis.call('SET', MARK, ARGV[1]) end
  redis.call('ZADD', FEEDS, 0, '!begun')
end

function calls.end_sweep()
  if redis.call('ZSCORE', FEEDS, '!begun') then redis.call('ZADD', FEEDS, 0, '!whole') end
end

function calls.announce()
  local stamp, event, kept_for = number(), text(), number()
  local latest = tonumber(redis.call('ZRANGE', NOTICES, -1, -1, 'WITHSCORES')[2] or 0)
  redis.call('ZADD', NOTICES, digits(math.max(stamp, latest + 1)), event)
  redis.call('ZREMRANGEBYSCORE', NOTICES, '-inf', '(' .. digits(stamp - kept_for))
end

function calls.notices()
  local notices, flat = {}, redis.call('ZRANGE', NOTICES, '(' .. text(), '+inf', 'BYSCORE', 'WITHSCORES')
  for at = 1, #flat, 2 do notices[#notices + 1] = { flat[at], tonumber(flat[at + 1]) } end
  return notices
end

return calls[ARGV[2]]()
