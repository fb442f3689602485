-- Every script takes the format, the name of a call, and that call's arguments. An empty one stands for "none".

local FORMAT, calls, taken = tonumber(ARGV[1]), {}, 2

local function text()
  taken = taken + 1
  return ARGV[taken]
end

local function number() return tonumber(text()) end

local function flag() return text() == '1' end

-- Runs `take` for each member of a list, which begins with its length.
local function each(take)
  for _ = 1, number() do take() end
end

-- Lua's own conversion rounds to 14 digits.
local function digits(value) return value and string.format('%.0f', value) or '' end

local function newer(format)
  if format and tonumber(format) > FORMAT then return redis.error_reply('NEWERFORMAT ' .. format) end
end

