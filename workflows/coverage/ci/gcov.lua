-- Merges what `gcov --stdout` printed in several jobs.
local M = {}

---@alias Counts table<string, table<integer, boolean>> By file and line: whether the line ran.

---@param paths string[]
---@return Counts
function M.merge(paths)
  local files = {}
  for _, path in ipairs(paths) do
    local lines = {}
    for text in io.lines(path) do
      local count, number, rest = text:match("^%s*(%S-):%s*(%d+):(.*)")
      local source = number == "0" and rest:match("^Source:(.*)")
      if source then
        files[source] = files[source] or {}
        lines = files[source]
      elseif count and count ~= "-" then
        lines[tonumber(number)] = lines[tonumber(number)] or count:find("^%d") ~= nil
      end
    end
  end
  return files
end

---@param files Counts
---@return number percent
---@return string markdown A table with a row for each file.
function M.report(files)
  local rows = { "| File | Lines | Covered |", "| --- | --- | --- |" }
  local all_ran, all_lines = 0, 0
  for name, lines in pairs(files) do
    local ran, total = 0, 0
    for _, did_run in pairs(lines) do
      ran, total = ran + (did_run and 1 or 0), total + 1
    end
    rows[#rows + 1] = ("| %s | %d | %.1f%% |"):format(name, total, 100 * ran / math.max(total, 1))
    all_ran, all_lines = all_ran + ran, all_lines + total
  end
  assert(all_lines > 0, "gcov counted no lines")
  local percent = 100 * all_ran / all_lines
  rows[#rows + 1] = ("| All | %d | %.1f%% |\n"):format(all_lines, percent)
  return percent, table.concat(rows, "\n")
end

---Shows the report, writes it to coverage.md, and fails below the threshold.
---@param ctx wfrun.Context
---@param paths string[]
---@param threshold number
function M.enforce(ctx, paths, threshold)
  local percent, markdown = M.report(M.merge(paths))
  io.write(markdown)
  ctx:summary(markdown)
  local file = assert(io.open("coverage.md", "w"))
  file:write(markdown)
  file:close()
  if percent < threshold then
    error(("coverage is %.1f%%, below the threshold of %s%%"):format(percent, threshold), 0)
  end
end

return M
