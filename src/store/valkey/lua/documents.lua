-- Bases for byte deltas: an unbroken run of versions up to the current one, a line for each, oldest first.

local function load_documents()
  local documents = {}
  for seq, tag, sha256, replaced_at in (get('documents') or ''):gmatch('(%d+),(%d+),(%x+),([^\n]*)') do
    documents[#documents + 1] = { seq = tonumber(seq), tag = tag, sha256 = sha256, replaced_at = tonumber(replaced_at) }
  end
  return documents
end

local function patch_field(document) return 'patch:' .. digits(document.seq) end

-- Keeps those after the version `forgotten`.
local function save_documents(documents, forgotten)
  local lines = {}
  for _, document in ipairs(documents) do
    if document.seq <= forgotten then
      drop(patch_field(document))
    else
      local values = { digits(document.seq), document.tag, document.sha256, digits(document.replaced_at) }
      lines[#lines + 1] = table.concat(values, ',')
    end
  end
  put('documents', table.concat(lines, '\n'))
end

local function add_document(seq)
  local tag, sha256, now, has_patch, patch = text(), text(), number(), flag(), text()
  local most_patches, room = number(), number()
  local documents, forgotten = load_documents(), has_patch and 0 or seq - 1
  local before = documents[#documents]
  if has_patch and before and before.seq == seq - 1 then
    before.replaced_at = now
    put(patch_field(before), patch)
  end
  if most_patches > 0 then
    for at = #documents, 1, -1 do
      local age = seq - documents[at].seq
      room = room - redis.call('HSTRLEN', LOG, patch_field(documents[at]))
      if age > most_patches or (room < 0 and age > 1) then forgotten = math.max(forgotten, documents[at].seq) end
    end
    documents[#documents + 1] = { seq = seq, tag = tag, sha256 = sha256 }
  end
  save_documents(documents, forgotten)
end

-- By number, not by time: with a clock set back, the run must still stay unbroken.
local function expire_documents(before)
  local documents, forgotten = load_documents(), nil
  for _, document in ipairs(documents) do
    if document.replaced_at and document.replaced_at < before then forgotten = document.seq end
  end
  if forgotten then save_documents(documents, forgotten) end
end

local function patches_from(documents, base)
  local patches = {}
  for at = #documents, 1, -1 do
    if documents[at].seq >= base then patches[#patches + 1] = get(patch_field(documents[at])) or nil end
  end
  return patches
end

function calls.latest_patches() return patches_from(load_documents(), number()) end

function calls.patches_back_to()
  local documents, field, value, base = load_documents(), text(), text(), false
  for _, document in ipairs(documents) do
    if document[field] == value then base = document.seq end
  end
  return base and patches_from(documents, base)
end

