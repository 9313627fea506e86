-- actions/cache, its restore and save halves, and wf.cache.
local core = require("wfrun.private.core")
local inputs = require("wfrun.private.inputs")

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

---@param ctx wfrun.Context
---@return string key
---@return string? matched
local function restore(ctx)
  local given = inputs.read(INPUTS)
  local matched = ctx:cache_restore({
    path = given.path,
    key = given.key,
    restore_keys = given.restore_keys,
    lookup_only = given.lookup_only,
  })
  if not matched and given.fail_on_cache_miss then
    error(("no cache matches '%s', and fail-on-cache-miss is set"):format(given.key), 0)
  end
  if matched then ctx:output("cache-hit", matched == given.key) end
  return given.key, matched
end

---@param ctx wfrun.Context
local function restore_only(ctx)
  local key, matched = restore(ctx)
  ctx:output("cache-primary-key", key)
  if matched then ctx:output("cache-matched-key", matched) end
end

---@param ctx wfrun.Context
local function restore_and_remember(ctx)
  core.save_state("key", inputs.read(INPUTS).key)
  core.save_state("matched", (select(2, restore(ctx))))
end

---@param whole_folders boolean As on GitHub, a `!` pattern does not reach inside a folder that matches.
---@return fun()
local function saver(whole_folders)
  return function()
    local given, state = inputs.read(INPUTS)
    local key = state.key or given.key
    if state.matched == key then return print("the key matched exactly, so nothing is saved") end
    core.cache_save({ path = given.path, key = key, whole_folders = whole_folders })
  end
end

---@param whole_folders boolean
---@return table
local function restore_then_save(whole_folders)
  local runs = { main = restore_and_remember, post = saver(whole_folders), post_if = "success()" }
  return inputs.action(INPUTS, { "cache-hit" }, runs)
end

return {
  both = restore_then_save(true),
  native = restore_then_save(false),
  restore = inputs.action(INPUTS, { "cache-hit", "cache-primary-key", "cache-matched-key" }, { main = restore_only }),
  save = inputs.action(INPUTS, {}, { main = saver(true) }),
}
