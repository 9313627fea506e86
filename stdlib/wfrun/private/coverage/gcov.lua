-- Reads the counts of `--coverage` builds through gcovr.
local gcno = require("wfrun.private.gcno")
local json = require("wfrun.json")
local recipe = require("wfrun.recipe")
local relocate = require("wfrun.private.relocate")
local tracefile = require("wfrun.private.coverage.tracefile")
local unrun_notes = require("wfrun.private.coverage.unrun_notes")
local workspace = require("wfrun.private.coverage.workspace")

local M = {}

-- CMake compiles programs of its own to probe the compiler. A target's objects are in CMakeFiles/TARGET.dir.
local WITHOUT_CMAKE_FILES =
  { "--exclude", "(.*/)?CMakeFiles/", "--exclude-directories", [[(.*/)?CMakeFiles/(?![^/]*\.dir(/|$))]] }

local CHOOSES_SOURCES = { ["-e"] = true, ["--exclude"] = true, ["-f"] = true, ["--filter"] = true }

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
---@return boolean has_counts
local function check_counts(path, notes)
  local counts_path = path:sub(1, -3) .. "da"
  local bytes = recipe.read_file(counts_path)
  if not bytes then return false end
  local stamp, ids = read_or_raise(counts_path, gcno.read_counts, bytes)
  local is_noted = {}
  for _, noted in ipairs(notes.functions) do
    is_noted[noted.id] = true
  end
  for _, id in ipairs(stamp == notes.stamp and ids or {}) do
    if not is_noted[id] then error(("%s cannot be read: it is cut short"):format(path), 0) end
  end
  return true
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
---@field unrun wfrun.UnrunNotes
---@field sources { name: string, folders: string[] }[] All that were compiled, whatever gcovr's filters leave out.
---@field is_clangs boolean

---Raises unless all notes and counts are whole.
---@param cell wfrun.CoverageCell
---@param paths string[]
---@return wfrun.NotesSurvey
local function survey_notes(cell, paths)
  local survey, is_listed = { unrun = unrun_notes.new(cell.scratch), sources = {}, is_clangs = false }, {}
  for _, path in ipairs(paths) do
    local bytes = recipe.read_file(path) or error(path .. " is missing, so its counts cannot be read", 0)
    local notes = read_or_raise(path, gcno.read_notes, bytes)
    local folders = recipe.concat({ notes.folder }, cell.workspace:folders_above(path))
    for _, noted in ipairs(notes.functions) do
      local key = noted.source:find("^/") and noted.source or folders[1] .. "/" .. noted.source
      if not is_listed[key] then table.insert(survey.sources, { name = noted.source, folders = folders }) end
      is_listed[key] = true
    end
    survey.unrun:add(path, bytes, notes, check_counts(path, notes))
    survey.is_clangs = survey.is_clangs or notes.is_clangs
  end
  return survey
end

---Escapes the brackets in a JSON text's strings, so that patterns can find its parts. The whole may be too large to
---decode at once.
---@param text string
---@return string
local function with_plain_strings(text)
  local function escape(character)
    return ("\\u%04x"):format(character:byte())
  end
  return (
    text:gsub('\\([\\"])', escape):gsub('"[^"]*"', function(quoted)
      return (quoted:gsub("[][{}]", escape))
    end)
  )
end

---@param object string
---@param key string
---@return fun(): string?
local function objects_in(object, key)
  return (object:match('"' .. key .. '":%s*(%b[])') or ""):gmatch("%b{}")
end

---@param file wfrun.FileCounts
---@param object string One of the `files` in gcovr's JSON.
local function add_file(file, object)
  for text in objects_in(object, "lines") do
    local line = json.decode(text)
    if not line["gcovr/noncode"] and not line["gcovr/excluded"] then
      tracefile.add_line(file, line.line_number, line.count)
      for index, branch in ipairs(line.branches or {}) do
        tracefile.add_branch(file, line.line_number, "0," .. index - 1, branch.count)
      end
    end
  end
  for text in objects_in(object, "functions") do
    local found = json.decode(text)
    local name = found.demangled_name or found.name
    if type(name) == "string" and not found["gcovr/excluded"] then
      tracefile.add_function(file, name, found.lineno, found.execution_count or 0)
    end
  end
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

---Tells whether gcovr is sure to read all notes, as it is with arguments that only choose among the sources.
---@param args any[]
---@return boolean
local function reads_all_notes(args)
  for index = 1, #args, 2 do
    if not CHOOSES_SOURCES[args[index]] then return false end
  end
  return not has_settings()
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
  if reads_all_notes(args) then gcov = survey.unrun:shorten(cell.ctx, gcov) end
  local warnings = cell.ctx:sh(command, { env = { GCOV = gcov }, capture = "stderr" }).stderr
  io.write((warnings:gsub("%(INFO%)[^\n]*\n", "")))
  return assert(recipe.read_file(output)), not warnings:find("GCOV produced the following errors", 1, true)
end

---@param cell wfrun.CoverageCell
---@param paths string[] The notes.
---@param args any[] gcovr's.
function M.read(cell, paths, args)
  relocate.notes(cell.ctx)
  local own = {}
  for _, path in ipairs(paths) do
    own[#own + 1] = not is_cmakes_own(path) and path or nil
  end
  local survey = survey_notes(cell, own)
  local text, is_complete = run_gcovr(cell, survey, args)
  local folders = { root_of(cell.workspace.cwd, args) }
  for object in objects_in(with_plain_strings(text), "files") do
    local file = cell.file_for(json.decode(object:match('"file":%s*("[^"]*")')), folders)
    if file then add_file(file, object) end
  end
  -- The other compiled sources are left out on purpose. Without counts of their own, they say so to the report.
  for _, source in ipairs(is_complete and (#args > 0 or has_settings()) and survey.sources or {}) do
    cell.file_for(source.name, source.folders)
  end
end

return M
