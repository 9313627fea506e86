-- actions/upload-artifact and wf.upload.
local core = require("wfrun.private.core")
local inputs = require("wfrun.private.inputs")

---@type table<string, wfrun.InputDefinition>
local INPUTS = {
  name = { default = "artifact" },
  path = { type = "lines", required = true },
  overwrite = { type = "boolean" },
  archive = { type = "boolean" },
  ["if-no-files-found"] = { choices = { "warn", "error", "ignore" } },
  ["include-hidden-files"] = { type = "boolean" },
  -- An artifact lasts as long as its run, and is always compressed alike.
  ["retention-days"] = { type = "number" },
  ["compression-level"] = { type = "number" },
}

-- Only wf.upload has these.
---@type table<string, wfrun.InputDefinition>
local NATIVE = inputs.joined(INPUTS, { to = {}, token = {} })

---@param plain boolean As on GitHub: no modes, no links, and hidden files only on request.
---@return table
local function action(plain)
  local definitions = plain and INPUTS or NATIVE
  ---@param ctx wfrun.Context
  local function main(ctx)
    local given = inputs.read(definitions)
    local artifact = core.upload({
      name = given.name,
      archive = given.archive,
      to = given.to,
      token = given.token,
      path = given.path,
      overwrite = given.overwrite,
      if_no_files_found = given.if_no_files_found,
      include_hidden_files = given.include_hidden_files or (given.include_hidden_files == nil and not plain),
      plain = plain,
    })
    if not artifact then return end
    local github = ctx.github
    local run = ("%s/%s/actions/runs/%s"):format(github.server_url, github.repository, github.run_id)
    ctx:output("artifact-id", artifact.id)
    ctx:output("artifact-digest", artifact.sha256)
    ctx:output("artifact-url", run .. "/artifacts/" .. artifact.id)
  end
  return inputs.action(definitions, { "artifact-id", "artifact-digest", "artifact-url" }, { main = main })
end

return { github = action(true), native = action(false) }
