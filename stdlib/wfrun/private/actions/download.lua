-- actions/download-artifact and wf.download.
local core = require("wfrun.private.core")
local inputs = require("wfrun.private.inputs")
local release = require("wfrun.private.release")

---@type table<string, wfrun.InputDefinition>
local INPUTS = {
  name = {},
  pattern = { since = "4.1" },
  path = {},
  repository = { since = "4" },
  ["artifact-ids"] = { since = "4.3" },
  ["merge-multiple"] = { type = "boolean", since = "4.1" },
  ["github-token"] = { since = "4" },
  ["run-id"] = { since = "4" },
  ["skip-decompress"] = { type = "boolean", since = "8" },
  -- A damaged artifact always fails the step.
  ["digest-mismatch"] = { choices = { "ignore", "info", "warn", "error" }, since = "8" },
}

-- Only wf.download has these.
---@type table<string, wfrun.InputDefinition>
local NATIVE = inputs.joined(INPUTS, { from = { required = true }, token = {} })

---@param text string? Numbers with commas between.
---@return integer[]?
local function parse_ids(text)
  if not text then return nil end
  local ids = {}
  for id in text:gmatch("[^,%s]+") do
    ids[#ids + 1] = math.tointeger(tonumber(id)) or error(("the artifact id '%s' is not a number"):format(id), 0)
  end
  return ids
end

---@param ctx wfrun.Context
---@param given table<string, any>
---@param used wfrun.Version? The real action's release.
local function download(ctx, given, used)
  local github = ctx.github
  local elsewhere = (given.run_id or github.run_id) ~= github.run_id
    or (given.repository or github.repository) ~= github.repository
  if given.github_token and elsewhere then
    error("only this run's artifacts can be downloaded; --stub can stand in for the step", 0)
  end
  if elsewhere then core.warn("'run-id' and 'repository' have no effect without 'github-token'") end
  if given.name and given.artifact_ids then error("'name' and 'artifact-ids' cannot be used together", 0) end
  local _, path = core.download({
    name = given.name,
    pattern = given.pattern,
    path = given.path,
    from = given.from,
    token = given.token,
    artifact_ids = parse_ids(given.artifact_ids),
    merge_multiple = given.merge_multiple,
    skip_decompress = given.skip_decompress and not given.from,
    lone_in_place = release.is_at_least(used, "5") and not given.from,
    only_zip = not release.is_at_least(used, "8"),
  })
  ctx:output("download-path", path)
end

---@param definitions table<string, wfrun.InputDefinition>
---@return table
local function action(definitions)
  ---@param ctx wfrun.Context
  local function main(ctx)
    local used = definitions == INPUTS and release.of_step("actions/download-artifact") or nil
    download(ctx, inputs.read(definitions, used), used)
  end
  return inputs.action(definitions, { "download-path" }, { main = main })
end

return { github = action(INPUTS), native = action(NATIVE) }
