-- Which of the changed lines are code, and which of those ran.
local core = require("wfrun.private.core")
local workspace = require("wfrun.private.coverage.workspace")

local M = {}

---@class wfrun.ChangedFile
---@field path string
---@field lines integer[] Its changed lines of code, in order.
---@field missed integer[][] The first and last of each series of those that did not run.
---@field ran integer
---@field is_unmeasured boolean No tool knows the file, so its lines of code are a guess.

-- Other extensions are each a language of their own. Headers mostly hold no code, and so are in none.
local LANGUAGES = { c = "C", cc = "C", cpp = "C", cxx = "C", h = false, hh = false, hpp = false, hxx = false }
LANGUAGES.inc, LANGUAGES.def, LANGUAGES.inl = false, false, false
LANGUAGES.jsx, LANGUAGES.mjs, LANGUAGES.cjs = "js", "js", "js"
LANGUAGES.tsx, LANGUAGES.mts, LANGUAGES.cts = "ts", "ts", "ts"

-- What projects commonly leave unmeasured.
local OTHER_FOLDERS = " test tests testing __tests__ spec doc docs example examples bench benchmarks fuzz fuzzing "
local OTHER_NAMES = {
  "^tests?[_.-]",
  "[_.-]tests?%.%w+$",
  "[_.]spec%.%w+$",
  "%.d%.ts$",
  "%.config%.%w+$",
  "^conftest%.py$",
  "^setup%.py$",
  "^noxfile%.py$",
}

---@param path string
---@return string|false|nil
local function language_of(path)
  local extension = workspace.name(path):match(".+%.(.*)")
  if LANGUAGES[extension] == nil then return extension end
  return LANGUAGES[extension]
end

---@param path string
---@return boolean
local function is_product(path)
  for folder in path:gmatch("([^/]+)/") do
    if OTHER_FOLDERS:find(" " .. folder:lower() .. " ", 1, true) then return false end
  end
  for _, pattern in ipairs(OTHER_NAMES) do
    if workspace.name(path):find(pattern) then return false end
  end
  return true
end

---@param comment string
---@return string
local function line_ends(comment)
  return (comment:gsub("[^\n]+", ""))
end

---The lines of a file that no tool has read, each with the count 0: those with more than comments and punctuation.
---@param path string
---@return table<integer, integer>
local function guess_lines(path)
  local text, lines, number = core.read_source(path) or "", {}, 0
  if path:find("%.py$") then
    text = text:gsub('""".-"""', line_ends)
  else
    text = (" " .. text):gsub("%f[%S]/%*.-%*/", line_ends)
  end
  -- A compiled file that only has data is known to no tool either.
  if language_of(path) == "C" and not text:gsub("//[^\n]*", ""):find("%)[%s%w_:<>&*-]*{") then return {} end
  for line in text:gmatch("([^\n]*)\n?") do
    number = number + 1
    if line:find("%w") and not line:find("^%s*#") and not line:find("^%s*//") then lines[number] = 0 end
  end
  return lines
end

---@param path string
---@param ranges integer[][]
---@param lines table<integer, integer>
---@param continues table<integer, integer>
---@return wfrun.ChangedFile
local function judge_file(path, ranges, lines, continues)
  local file, is_changed = { path = path, lines = {}, missed = {}, ran = 0, is_unmeasured = false }, {}
  for _, range in ipairs(ranges) do
    for line = range[1], range[2] do
      is_changed[lines[line] and line or continues[line] or line] = true
    end
  end
  local series
  for line, count in pairs(lines) do
    if is_changed[line] then file.lines[#file.lines + 1] = line end
    if is_changed[line] and count == 0 then
      if not series then file.missed[#file.missed + 1] = { line } end
      series = file.missed[#file.missed]
      series[2] = line
    else
      series, file.ran = nil, file.ran + (is_changed[line] and 1 or 0)
    end
  end
  return file
end

---Gives the changed files that have changed lines of code.
---@param changed table<string, integer[][]> As from `ctx:changed_lines`.
---@param counts wfrun.Counts
---@param is_excluded fun(path: string): boolean
---@return wfrun.ChangedFile[]
function M.judge(changed, counts, is_excluded)
  local is_measured, files = {}, {}
  for path, file in next, counts do
    if next(file.lines) and language_of(path) then is_measured[language_of(path)] = true end
  end
  for path, ranges in pairs(changed) do
    local known, file = counts[path], nil
    if known and not is_excluded(path) then
      file = judge_file(path, ranges, known.lines, known.continues)
    elseif is_measured[language_of(path)] and is_product(path) and not is_excluded(path) then
      file = judge_file(path, ranges, guess_lines(path), {})
      file.is_unmeasured = true
    end
    if file and #file.lines > 0 then files[#files + 1] = file end
  end
  return files
end

return M
