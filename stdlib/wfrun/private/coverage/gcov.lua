-- Reads the counts of `--coverage` builds through gcovr.
local gcno = require("wfrun.private.gcno")
local gcovr_json = require("wfrun.private.coverage.gcovr_json")
local recipe = require("wfrun.recipe")
local relocate = require("wfrun.private.relocate")
local workspace = require("wfrun.private.coverage.workspace")

local M = {}

-- CMake compiles programs of its own to probe the compiler. A target's objects are in CMakeFiles/TARGET.dir.
local WITHOUT_CMAKE_FILES =
  { "--exclude", "(.*/)?CMakeFiles/", "--exclude-directories", [[(.*/)?CMakeFiles/(?![^/]*\.dir(/|$))]] }

---@param path string
---@param read fun(bytes: string): any, any
---@param bytes string
---@return any
---@return any
local function read_or_raise(path, read, bytes)
  local is_whole, first, second = pcall(read, bytes)
  if not is_whole then error(("%s cannot be read: %s"):format(path, first), 0) end
  return first, second
end

---Notes that are cut between two records look whole, but lack functions that their counts have.
---@param path string Of the notes.
---@param notes wfrun.GcovNotes
local function check_counts(path, notes)
  local counts_path = path:sub(1, -3) .. "da"
  local bytes = recipe.read_file(counts_path)
  if not bytes then return end
  local stamp, ids = read_or_raise(counts_path, gcno.read_counts, bytes)
  local is_noted = {}
  for _, noted in ipairs(notes.functions) do
    is_noted[noted.id] = true
  end
  for _, id in ipairs(stamp == notes.stamp and ids or {}) do
    if not is_noted[id] then error(("%s cannot be read: it is cut short"):format(path), 0) end
  end
end

---Where counts that lie apart from their notes may belong: beside notes of that name and stamp that have none.
---@param files wfrun.Workspace
---@param path string
---@return string[]
local function homes_for(files, path)
  local homes, counts = {}, recipe.read_file(path)
  for _, other in ipairs(files.by_name[workspace.name(path):sub(1, -3) .. "no"] or {}) do
    local home = other:sub(1, -3) .. "da"
    local notes = not files:has(home) and recipe.read_file(other)
    if counts and notes then
      local stamp = read_or_raise(other, gcno.read_notes, notes).stamp
      if stamp == read_or_raise(path, gcno.read_counts, counts) then homes[#homes + 1] = home end
    end
  end
  return homes
end

---Moves counts back beside their notes. `GCOV_PREFIX_STRIP` puts them elsewhere if the build's workspace was not as
---deep as it says, and the workspaces of one machine differ in that.
---@param files wfrun.Workspace
local function gather_strays(files)
  for _, path in ipairs(files.files) do
    if path:find("%.gcda$") and not files:has(path:sub(1, -3) .. "no") then
      local homes = homes_for(files, path)
      if #homes == 1 then assert(os.rename(path, homes[1])) end
    end
  end
end

---@param path string
---@return boolean
local function is_cmakes_own(path)
  for folder in path:gmatch("/CMakeFiles/([^/]*)%f[/]") do
    if not folder:find("%.dir$") then return true end
  end
  return false
end

---What the notes tell before gcovr runs.
---@class wfrun.NotesSurvey
---@field sources { name: string, folders: string[] }[] All that were compiled, whatever gcovr's filters leave out.
---@field is_clangs boolean

---Raises unless all notes and counts are whole.
---@param cell wfrun.CoverageCell
---@param paths string[]
---@return wfrun.NotesSurvey
local function survey_notes(cell, paths)
  local survey, is_listed = { sources = {}, is_clangs = false }, {}
  for _, path in ipairs(paths) do
    local bytes = recipe.read_file(path) or error(path .. " is missing, so its counts cannot be read", 0)
    local notes = read_or_raise(path, gcno.read_notes, bytes)
    local folders = recipe.concat({ notes.folder }, cell.workspace:folders_above(path))
    for _, noted in ipairs(notes.functions) do
      local key = noted.source:find("^/") and noted.source or folders[1] .. "/" .. noted.source
      if not is_listed[key] then table.insert(survey.sources, { name = noted.source, folders = folders }) end
      is_listed[key] = true
    end
    check_counts(path, notes)
    survey.is_clangs = survey.is_clangs or notes.is_clangs
  end
  return survey
end

---The folder from which gcovr gives its paths.
---@param cwd string
---@param args any[]
---@return string
local function root_of(cwd, args)
  local root = ("\n" .. (recipe.read_file("gcovr.cfg") or "")):match("\nroot%s*=%s*([^\r\n]*%S)") or "."
  for index, word in ipairs(args) do
    if word == "-r" or word == "--root" then root = tostring(args[index + 1]) end
    root = tostring(word):match("^%-%-root=(.*)") or root
  end
  return workspace.resolve(cwd, root)
end

---@return boolean
local function has_settings()
  local shared = recipe.read_file("pyproject.toml") or ""
  return (recipe.read_file("gcovr.cfg") or recipe.read_file("gcovr.toml") or shared:find("[tool.gcovr", 1, true)) ~= nil
end

---@param cell wfrun.CoverageCell
---@param survey wfrun.NotesSurvey
---@param args any[]
---@return string json
---@return boolean is_complete gcovr 5 only warns of notes for which gcov fails.
local function run_gcovr(cell, survey, args)
  -- gcovr's options and settings go before this variable.
  local gcov = os.getenv("GCOV") or survey.is_clangs and (os.getenv("LLVM_COV") or "llvm-cov") .. " gcov" or "gcov"
  local output = cell.scratch .. "/gcovr.json"
  local command = recipe.concat({ "gcovr", "--json", output }, WITHOUT_CMAKE_FILES, args)
  recipe.set_repeat_command(command, { env = { GCOV = gcov } })
  local warnings = cell.ctx:sh(command, { env = { GCOV = gcov }, capture = "stderr" }).stderr
  io.write((warnings:gsub("%(INFO%)[^\n]*\n", "")))
  return assert(recipe.read_file(output)), not warnings:find("GCOV produced the following errors", 1, true)
end

---@param cell wfrun.CoverageCell
---@param paths string[] The notes.
---@param args any[] gcovr's.
function M.read(cell, paths, args)
  relocate.notes(cell.ctx)
  gather_strays(cell.workspace)
  local own = {}
  for _, path in ipairs(paths) do
    own[#own + 1] = not is_cmakes_own(path) and path or nil
  end
  local survey = survey_notes(cell, own)
  local text, is_complete = run_gcovr(cell, survey, args)
  local root = root_of(cell.workspace.cwd, args)
  cell.workspace:add_sources(root)
  gcovr_json.read(text, "gcovr's output", function(path)
    return cell.file_for(path, { root })
  end)
  -- The other compiled sources are left out on purpose. Without counts of their own, they say so to the report.
  for _, source in ipairs(is_complete and (#args > 0 or has_settings()) and survey.sources or {}) do
    cell.file_for(source.name, source.folders)
  end
end

return M
