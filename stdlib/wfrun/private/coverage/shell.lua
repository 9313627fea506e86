-- Folders and programs, for the other files of the coverage recipe.
local workspace = require("wfrun.private.coverage.workspace")

local M = {}

---Makes a folder in the job's temporary one, or empties it for a step's next attempt.
---@param ctx wfrun.Context
---@param name string
---@return string path
function M.empty_folder(ctx, name)
  local path = ctx.runner.temp .. "/" .. name
  ctx:sh({ "sh", "-c", 'rm -rf "$0" && mkdir "$0"', path })
  return path
end

---@param ctx wfrun.Context
---@param name string
---@return string? path
function M.find_program(ctx, name)
  return ctx:sh({ "sh", "-c", 'command -v -- "$0"', name }, { capture = true, check = false }).stdout:match("(.+)\n")
end

---Makes the folders that files with these paths need.
---@param ctx wfrun.Context
---@param top string
---@param files table<string, any> By their paths from `top`.
function M.make_folders(ctx, top, files)
  local folders, is_listed = { top }, {}
  for path in next, files do
    local folder = workspace.parent(top .. "/" .. path)
    if not is_listed[folder] then folders[#folders + 1] = folder end
    is_listed[folder] = true
  end
  ctx:sh({ "xargs", "-0", "mkdir", "-p" }, { stdin = table.concat(folders, "\0") })
end

return M
