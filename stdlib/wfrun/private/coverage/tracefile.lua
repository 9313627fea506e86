-- Counts by source file, and lcov's text for them: the form in which every tool's counts go from job to job.
local M = {}

---@class wfrun.FileCounts
---@field lines table<integer, integer> How often each line of code ran. Empty for a file that its tool leaves out.
---@field branches table<integer, table<string, integer>> By line, and then by lcov's "BLOCK,BRANCH".
---@field functions table<string, { line: integer, count: integer }>
---@field continues table<integer, integer> For a later line of a statement, the line that has the count.

---@alias wfrun.Counts table<string, wfrun.FileCounts>

-- So that no sum overflows.
local MOST = 1e15
-- The HTML report has a row for each line up to the last.
local MOST_LINES = 1e7

---Gives the counts of a file, and adds it if it is new.
---@param counts wfrun.Counts
---@param path string
---@return wfrun.FileCounts
function M.file(counts, path)
  counts[path] = counts[path] or { lines = {}, branches = {}, functions = {}, continues = {} }
  return counts[path]
end

---@param old integer?
---@param count number
---@return integer
local function sum(old, count)
  return math.floor(math.min((old or 0) + math.max(count, 0), MOST))
end

---@param file wfrun.FileCounts
---@param line integer
---@param count number
function M.add_line(file, line, count)
  if line > 0 then file.lines[line] = sum(file.lines[line], count) end
end

---@param file wfrun.FileCounts
---@param line integer
---@param branch string
---@param count number
function M.add_branch(file, line, branch, count)
  file.branches[line] = file.branches[line] or {}
  file.branches[line][branch] = sum(file.branches[line][branch], count)
end

---@param file wfrun.FileCounts
---@param name string
---@param line integer? Unless an earlier call has given it.
---@param count number
function M.add_function(file, name, line, count)
  local known = file.functions[name] or { line = 0, count = 0 }
  file.functions[name] = { line = line or known.line, count = sum(known.count, count) }
end

---@param text string?
---@return integer?
local function to_line(text)
  local number = tonumber(text)
  return number and number <= MOST_LINES and math.tointeger(number) or nil
end

-- Each reads the text after its tag's colon, and gives whether that is well formed. Totals and other tags are not read.
---@type table<string, fun(file: wfrun.FileCounts, text: string, function_lines: table<string, integer>): boolean>
local READERS = {
  DA = function(file, text)
    local first, second = text:match("^(%d+),([^,]+)")
    local line, count = to_line(first), tonumber(second)
    if line and count then M.add_line(file, line, count) end
    return line ~= nil and count ~= nil
  end,
  BRDA = function(file, text)
    local first, branch, count = text:match("^(%d+),(.*),([^,]*)$")
    local line = to_line(first)
    if line then M.add_branch(file, line, branch, tonumber(count) or 0) end
    return line ~= nil
  end,
  FN = function(file, text)
    local line, name = text:match("^(%d+),(.*)")
    if line then M.add_function(file, name:match("^%d+,(.+)") or name, to_line(line), 0) end
    return line ~= nil
  end,
  FNDA = function(file, text)
    local count, name = text:match("^([^,]*),(.*)")
    if count then M.add_function(file, name, nil, tonumber(count) or 0) end
    return count ~= nil
  end,
  FNL = function(_, text, function_lines)
    local index, line = text:match("^(%d+),(%d+)")
    if index then function_lines[index] = to_line(line) end
    return index ~= nil
  end,
  FNA = function(file, text, function_lines)
    local index, count, name = text:match("^(%d+),([^,]*),(.*)")
    if index then M.add_function(file, name, function_lines[index], tonumber(count) or 0) end
    return index ~= nil
  end,
  -- wfrun's own, and a comment to lcov.
  ["#continues"] = function(file, text)
    local line, first = text:match("^(%d+),(%d+)$")
    if to_line(line) then file.continues[to_line(line)] = to_line(first) end
    return true
  end,
}

---Adds up an lcov file. Raises if it is cut short or malformed.
---@param text string
---@param name string For messages.
---@param file_for fun(path: string): wfrun.FileCounts? Where the counts of a source go, if anywhere.
function M.read(text, name, file_for)
  local number, file, is_whole, function_lines = 0, nil, false, {}
  for line in text:gsub("^\239\187\191", ""):gmatch("([^\r\n]*)\r?\n?") do
    number = number + 1
    local tag, rest = line:match("^%s*(#?[%a_]+):?(.*)")
    local is_sound = true
    if tag == "SF" or tag == "KF" then
      is_sound = not file and rest ~= ""
      file, function_lines = is_sound and file_for(rest) or M.file({}, rest), {}
    elseif tag == "end_of_record" then
      file = nil
    elseif READERS[tag] then
      is_sound = file ~= nil and READERS[tag](file, rest, function_lines)
    end
    if not is_sound then error(("%s:%d: the lcov file is cut short or malformed"):format(name, number), 0) end
    if line:find("^%s*[^#%s]") then is_whole = tag == "end_of_record" end
  end
  if not is_whole then error(("%s: the lcov file is cut short: it does not end in end_of_record"):format(name), 0) end
end

---The numbers of a file's lines of code, and of those that ran.
---@param file wfrun.FileCounts
---@return integer all
---@return integer ran
function M.totals(file)
  local all, ran = 0, 0
  for _, count in next, file.lines do
    all, ran = all + 1, ran + math.min(count, 1)
  end
  return all, ran
end

---@param counts wfrun.Counts
---@return boolean
function M.has_lines(counts)
  for _, file in next, counts do
    if next(file.lines) then return true end
  end
  return false
end

---@param out string[]
---@param file wfrun.FileCounts
local function write_functions(out, file)
  local counts, ran = {}, 0
  for name, known in pairs(file.functions) do
    if known.line > 0 then
      out[#out + 1] = ("FN:%d,%s"):format(known.line, name)
      counts[#counts + 1], ran = ("FNDA:%d,%s"):format(known.count, name), ran + math.min(known.count, 1)
    end
  end
  if #counts > 0 then out[#out + 1] = ("%s\nFNF:%d\nFNH:%d"):format(table.concat(counts, "\n"), #counts, ran) end
end

---@param out string[]
---@param file wfrun.FileCounts
local function write_branches(out, file)
  local all, ran = 0, 0
  for line, branches in pairs(file.branches) do
    for branch, count in pairs(branches) do
      out[#out + 1] = ("BRDA:%d,%s,%d"):format(line, branch, count)
      all, ran = all + 1, ran + math.min(count, 1)
    end
  end
  if all > 0 then out[#out + 1] = ("BRF:%d\nBRH:%d"):format(all, ran) end
end

---Gives the counts as an lcov file.
---@param counts wfrun.Counts
---@param with_comments? boolean Also `continues`, which only wfrun reads.
---@return string
function M.write(counts, with_comments)
  local records = {}
  for path, file in pairs(counts) do
    local out = { "TN:", "SF:" .. path }
    write_functions(out, file)
    write_branches(out, file)
    for line, count in pairs(file.lines) do
      out[#out + 1] = ("DA:%d,%d"):format(line, count)
    end
    for line, first in pairs(with_comments and file.continues or {}) do
      out[#out + 1] = ("#continues:%d,%d"):format(line, first)
    end
    out[#out + 1] = ("LF:%d\nLH:%d\nend_of_record\n"):format(M.totals(file))
    records[#records + 1] = table.concat(out, "\n")
  end
  return table.concat(records)
end

return M
