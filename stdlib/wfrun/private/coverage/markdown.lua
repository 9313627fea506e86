-- The coverage report's text, for the log, the summary and coverage.md.
local tracefile = require("wfrun.private.coverage.tracefile")

local M = {}

---Only all lines are 100.0%, and only none 0.0%.
---@param ran integer
---@param all integer
---@return string
local function percent(ran, all)
  local figure = 100 * ran / all
  if ran > 0 and ran < all then figure = math.max(0.1, math.min(figure, 99.9)) end
  return ("%.1f%%"):format(figure)
end

---An underscore inside a word is no emphasis.
---@param path string
---@return string
local function escaped(path)
  local text = path:gsub("%c", "?"):gsub("[\\|<*`[&~$]", "\\%0")
  return (
    text:gsub("()(_+)()", function(first, run, after)
      if text:sub(first - 1, first - 1):find("%w") and text:sub(after, after):find("%w") then return run end
      return ("\\_"):rep(#run)
    end)
  )
end

---The table of all files.
---@param counts wfrun.Counts
---@param base_percent number? The whole at the base.
---@return string
function M.whole(counts, base_percent)
  local rows, all, ran = { "| File | Lines | Covered |", "| --- | --- | --- |" }, 0, 0
  for path, file in pairs(counts) do
    local its_all, its_ran = tracefile.totals(file)
    rows[#rows + 1] = ("| %s | %d | %s |"):format(escaped(path), its_all, percent(its_ran, its_all))
    all, ran = all + its_all, ran + its_ran
  end
  rows[#rows + 1] = ("| All | %d | %s |\n"):format(all, percent(ran, all))
  if base_percent then
    local change = 100 * ran / all - base_percent
    local trend = ("%s by %.2f points from"):format(change > 0 and "Up" or "Down", math.abs(change))
    rows[#rows + 1] = ("%s %.1f%% at the base.\n"):format(
      math.abs(change) < 0.005 and "As before:" or trend,
      base_percent
    )
  end
  return table.concat(rows, "\n")
end

---Gives lines as "3" or "3-7".
---@param range integer[]
---@return string
function M.lines(range)
  if range[1] == range[2] then return tostring(range[1]) end
  return ("%d-%d"):format(range[1], range[2])
end

---The table of the changed files.
---@param change wfrun.CoverageChange
---@return string
function M.changed(change)
  local since = ("since %s (%s)"):format(change.base.commit:sub(1, 7), change.base.kind)
  if change.all == 0 then return ("No line of code has changed %s.\n"):format(since) end
  local rows =
    { ("Lines changed %s:\n"):format(since), "| File | Changed | Covered | Not run |", "| --- | --- | --- | --- |" }
  for _, file in ipairs(change.files) do
    local missed = {}
    for index, range in ipairs(file.missed) do
      missed[index] = M.lines(range)
    end
    local lines = table.concat(missed, ", ") .. (file.is_unmeasured and " (no test built or loaded this file)" or "")
    rows[#rows + 1] = ("| %s | %d | %s | %s |"):format(
      escaped(file.path),
      #file.lines,
      percent(file.ran, #file.lines),
      lines
    )
  end
  rows[#rows + 1] = ("| All changed | %d | %s | |\n"):format(change.all, percent(change.ran, change.all))
  return table.concat(rows, "\n")
end

return M
