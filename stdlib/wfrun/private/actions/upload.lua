-- actions/upload-artifact, its merge action, and wf.upload.
local core = require("wfrun.private.core")
local inputs = require("wfrun.private.inputs")
local release = require("wfrun.private.release")

local REPOSITORY = "actions/upload-artifact"

---@type table<string, wfrun.InputDefinition>
local INPUTS = {
  name = { default = "artifact" },
  path = { type = "lines", required = true },
  overwrite = { type = "boolean", since = "4.2" },
  archive = { type = "boolean", since = "7" },
  ["if-no-files-found"] = { choices = { "warn", "error", "ignore" } },
  ["include-hidden-files"] = { type = "boolean" },
  ["retention-days"] = { type = "number" },
  -- An artifact is always compressed alike.
  ["compression-level"] = { type = "number" },
}

-- Only wf.upload has these.
---@type table<string, wfrun.InputDefinition>
local NATIVE = inputs.joined(INPUTS, { to = {}, token = {} })

---@type table<string, wfrun.InputDefinition>
local MERGE_INPUTS = {
  name = { default = "merged-artifacts" },
  pattern = { default = "*" },
  ["separate-directories"] = { type = "boolean" },
  ["delete-merged"] = { type = "boolean" },
  ["include-hidden-files"] = INPUTS["include-hidden-files"],
  ["retention-days"] = INPUTS["retention-days"],
  ["compression-level"] = INPUTS["compression-level"],
}

local PASSED_ON = { "name", "path", "archive", "to", "token", "overwrite", "if_no_files_found", "retention_days" }
local OUTPUTS = { "artifact-id", "artifact-digest", "artifact-url" }

---@param ctx wfrun.Context
---@param given table<string, any>
---@param options table What core.upload takes beyond the inputs.
---@param used wfrun.Version? The real action's release.
local function upload(ctx, given, options, used)
  for _, key in ipairs(PASSED_ON) do
    options[key] = given[key]
  end
  local artifact, digest = core.upload(options)
  if not artifact then return end
  local run = ("%s/%s/actions/runs/%s"):format(ctx.github.server_url, ctx.github.repository, ctx.github.run_id)
  if release.is_at_least(used, "4") then ctx:output("artifact-id", artifact.id) end
  if release.is_at_least(used, "4.1") then ctx:output("artifact-url", run .. "/artifacts/" .. artifact.id) end
  if release.is_at_least(used, "4.5") then ctx:output("artifact-digest", digest or artifact.sha256) end
end

---Releases 3.2 and 4.4 began to leave hidden files out.
---@param used wfrun.Version?
---@return boolean
local function always_takes_hidden_files(used)
  return not release.is_at_least(used, release.is_at_least(used, "4") and "4.4" or "3.2")
end

---Uploads as GitHub does: no modes and no links. Before release 4, uploads with one name add up.
---@param ctx wfrun.Context
---@param given table<string, any>
---@param used wfrun.Version?
local function upload_plainly(ctx, given, used)
  local level = given.compression_level or 0
  if level < 0 or level > 9 then error(("'compression-level' must be from 0 to 9, but is %s"):format(level), 0) end
  upload(ctx, given, {
    plain = true,
    part = not release.is_at_least(used, "4"),
    include_hidden_files = given.include_hidden_files or always_takes_hidden_files(used),
  }, used)
end

---@param ctx wfrun.Context
local function github(ctx)
  local used = release.of_step(REPOSITORY)
  upload_plainly(ctx, inputs.read(INPUTS, used), used)
end

---@param ctx wfrun.Context
local function native(ctx)
  local given = inputs.read(NATIVE)
  upload(ctx, given, { include_hidden_files = given.include_hidden_files ~= false })
end

---@param ctx wfrun.Context
local function merge(ctx)
  local used = release.of_step(REPOSITORY)
  if not release.is_at_least(used, "4.3") then error(REPOSITORY .. " has its merge action from v4.3.0 on", 0) end
  local given = inputs.read(MERGE_INPUTS)
  local folder = ("%s/merge-artifact-%x"):format(ctx.runner.temp, math.random(0))
  local names = core.download({
    pattern = given.pattern,
    path = folder,
    merge_multiple = not given.separate_directories,
    must_match = true,
  })
  given.path, given.if_no_files_found = (folder:gsub("[\\*?[]", "\\%0")), "error"
  upload_plainly(ctx, given, used)
  if given.delete_merged then core.delete_artifacts(names) end
  core.discard_folder(folder)
end

return {
  github = inputs.action(INPUTS, OUTPUTS, { main = github }),
  native = inputs.action(NATIVE, OUTPUTS, { main = native }),
  merge = inputs.action(MERGE_INPUTS, OUTPUTS, { main = merge }),
}
