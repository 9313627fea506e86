-- actions/download-artifact and wf.download.
local core = require("wfrun.private.core")
local inputs = require("wfrun.private.inputs")

---@type table<string, wfrun.InputDefinition>
local INPUTS = {
  name = {},
  pattern = {},
  path = {},
  repository = {},
  ["artifact-ids"] = {},
  ["merge-multiple"] = { type = "boolean" },
  ["github-token"] = {},
  ["run-id"] = {},
  ["skip-decompress"] = { type = "boolean" },
  ["digest-mismatch"] = {},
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
local function download(ctx, given)
  local github = ctx.github
  local elsewhere = (given.run_id or github.run_id) ~= github.run_id
    or (given.repository or github.repository) ~= github.repository
  if given.github_token and elsewhere then
    error("only this run's artifacts can be downloaded; --stub can stand in for the step", 0)
  end
  if elsewhere then core.warn("'run-id' and 'repository' have no effect without 'github-token'") end
  if given.name and given.artifact_ids then error("'name' and 'artifact-ids' cannot be used together", 0) end
  if given.skip_decompress then core.warn("'skip-decompress' is not honoured: the files are unpacked") end
  -- From version 5 on, a lone artifact gets no folder of its own. A commit id is taken for a recent version.
  local version = tonumber(github.action_ref:match("^v(%d+)") or "5")
  local _, path = core.download({
    name = given.name,
    pattern = given.pattern,
    path = given.path,
    from = given.from,
    token = given.token,
    artifact_ids = parse_ids(given.artifact_ids),
    merge_multiple = given.merge_multiple,
    lone_in_place = version >= 5 and not given.from,
  })
  ctx:output("download-path", path)
end

---@param definitions table<string, wfrun.InputDefinition>
---@return table
local function action(definitions)
  ---@param ctx wfrun.Context
  local function main(ctx)
    download(ctx, inputs.read(definitions))
  end
  return inputs.action(definitions, { "download-path" }, { main = main })
end

return { github = action(INPUTS), native = action(NATIVE) }
