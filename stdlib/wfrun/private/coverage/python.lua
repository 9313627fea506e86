-- Runs coverage.py, and reads its data files through it.
local recipe = require("wfrun.recipe")
local scripts = require("wfrun.private.coverage.python_scripts")
local tracefile = require("wfrun.private.coverage.tracefile")
local workspace = require("wfrun.private.coverage.workspace")

local M = {}

local SETTINGS = { ".coveragerc", "pyproject.toml", "setup.cfg", "tox.ini" }

-- The first python3 on the PATH need not be the one that pytest runs on.
local FIND_PYTHON = [[
of() { path=$(command -v "$1") && sed -n '1s|^#! *\(/[^ ]*/py[tp][hy][^ /]*\).*|\1|p' "$path"; }
for python in "$(of coverage)" "$(of pytest)" python3 python "$(of python3-coverage)"; do
  if [ -n "$python" ] && "$python" -c 'from coverage import Coverage' 2>/dev/null; then printf %s "$python"; exit; fi
done]]

---The command for a Python that has coverage.py, if there is one.
---@param ctx wfrun.Context
---@return string[]?
function M.find(ctx)
  local python = ctx:sh({ "sh", "-c", FIND_PYTHON }, { capture = true }).stdout
  return python ~= "" and { python } or nil
end

---The folder whose settings a data file was made under.
---@param files wfrun.Workspace
---@param path string
---@return string
local function project_of(files, path)
  for _, folder in ipairs(files:folders_above(path)) do
    for _, name in ipairs(SETTINGS) do
      if files:has(folder .. "/" .. name) and workspace.within(files.cwd, folder) then return folder end
    end
  end
  return files.cwd
end

---@param cell wfrun.CoverageCell
---@param python string[]
---@param folder string
---@param paths string[]
local function read_project(cell, python, folder, paths)
  local script, output, list = cell.scratch .. "/export.py", cell.scratch .. "/python.info", cell.scratch .. "/files"
  local modules = {}
  for _, path in ipairs(cell.workspace.files) do
    if path:sub(-3) == ".py" and workspace.within(folder, path) then modules[#modules + 1] = path end
  end
  recipe.write_file(script, scripts.EXPORT)
  recipe.write_file(list, table.concat(paths, "\0") .. "\0\0" .. table.concat(modules, "\0"))
  local command = recipe.concat(python, { script, list, output, cell.workspace.top })
  recipe.set_repeat_command(command, { cwd = folder })
  local result = cell.ctx:sh(command, { cwd = folder, capture = "stderr", check = false })
  if result.code ~= 0 then error("coverage.py: " .. result.stderr:gsub("\n$", ""), 0) end
  io.write(result.stderr)
  local text = assert(recipe.read_file(output))
  if text == "" then return end
  tracefile.read(text, "coverage.py's output", function(path)
    return cell.file_for(path, { folder })
  end)
end

---@param cell wfrun.CoverageCell
---@param paths string[] The data files.
---@param python string[]?
function M.read(cell, paths, python)
  python = python or M.find(cell.ctx)
  if not python then
    error(("%s needs coverage.py, which no Python on the PATH has: name one in 'python'"):format(paths[1]), 0)
  end
  local projects = {}
  for _, path in ipairs(paths) do
    local folder = project_of(cell.workspace, path)
    projects[folder] = projects[folder] or {}
    table.insert(projects[folder], path)
  end
  for folder, its_paths in pairs(projects) do
    read_project(cell, python, folder, its_paths)
  end
end

return M
