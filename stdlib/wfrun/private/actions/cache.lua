-- actions/cache, its restore and save halves, and wf.cache.
local core = require("wfrun.private.core")
local inputs = require("wfrun.private.inputs")
local release = require("wfrun.private.release")

local MAX_KEYS = 10

---@type table<string, wfrun.InputDefinition>
local INPUTS = {
  path = { type = "lines", required = true },
  key = { required = true },
  ["restore-keys"] = { type = "lines" },
  ["fail-on-cache-miss"] = { type = "boolean", lenient = true },
  ["lookup-only"] = { type = "boolean", lenient = true },
  -- These change nothing on one machine.
  ["upload-chunk-size"] = {},
  ["save-always"] = {},
  enableCrossOsArchive = {},
}

-- A save that lacks these only warns.
local SAVE_INPUTS = inputs.joined(INPUTS, {})
SAVE_INPUTS.path, SAVE_INPUTS.key = { type = "lines" }, {}

---@param lines string?
---@return integer
local function count_lines(lines)
  return select(2, (lines or ""):gsub("%S[^\n]*", ""))
end

---@param ctx wfrun.Context
---@param as_github boolean There are at most ten keys, and an entry that cannot be unpacked is a miss.
---@return string key
---@return string? matched
local function restore(ctx, as_github)
  local given = inputs.read(INPUTS)
  local keys = 1 + count_lines(given.restore_keys)
  if as_github and keys > MAX_KEYS then
    error(("'key' and 'restore-keys' may give at most %d keys, but give %d"):format(MAX_KEYS, keys), 0)
  end
  local matched = core.cache_restore({
    path = given.path,
    key = given.key,
    restore_keys = given.restore_keys,
    lookup_only = given.lookup_only,
    forgiving = as_github,
  })
  if not matched and given.fail_on_cache_miss then
    error(("no cache matches '%s', and fail-on-cache-miss is set"):format(given.key), 0)
  end
  -- One release set this output after a miss too.
  local reports_miss = as_github and table.concat(release.of_step("actions/cache") or {}, ".") == "4.1.0"
  if matched or reports_miss then ctx:output("cache-hit", matched == given.key) end
  return given.key, matched
end

---@param ctx wfrun.Context
local function restore_only(ctx)
  ctx:output("cache-primary-key", inputs.read(INPUTS).key)
  local _, matched = restore(ctx, true)
  if matched then ctx:output("cache-matched-key", matched) end
end

---@param whole_folders boolean As on GitHub, a `!` pattern does not reach inside a folder that matches.
local function save(whole_folders)
  local given, state = inputs.read(SAVE_INPUTS)
  local key = state.key or given.key
  if not key or not given.path then error(("the input '%s' is empty"):format(key and "path" or "key"), 0) end
  if state.matched == key then return print("the key matched exactly, so nothing is saved") end
  core.cache_save({ path = given.path, key = key, whole_folders = whole_folders })
end

local function save_or_warn()
  local saved, cause = core.checkpoint(pcall(save, true))
  if not saved then core.warn("the cache was not saved: " .. tostring(cause)) end
end

local function save_natively()
  save(false)
end

---@param as_github boolean
---@return table
local function restore_then_save(as_github)
  ---@param ctx wfrun.Context
  local function main(ctx)
    core.save_state("key", inputs.read(INPUTS).key)
    core.save_state("matched", (select(2, restore(ctx, as_github))))
  end
  local runs = { main = main, post = as_github and save_or_warn or save_natively, post_if = "success()" }
  return inputs.action(INPUTS, { "cache-hit" }, runs)
end

return {
  both = restore_then_save(true),
  native = restore_then_save(false),
  restore = inputs.action(INPUTS, { "cache-hit", "cache-primary-key", "cache-matched-key" }, { main = restore_only }),
  save = inputs.action(SAVE_INPUTS, {}, { main = save_or_warn }),
}
