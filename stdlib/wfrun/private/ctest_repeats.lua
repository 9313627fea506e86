-- Finds the flaky tests among those that CTest has repeated. Its report has only each test's last result, and its
-- log has them all.
local recipe = require("wfrun.recipe")

local M = {}

local ELEMENTS = { run = "flakyFailure", notrun = "failure" }
local NO_FAILURES = { Passed = true, Skipped = true, ["Not Run"] = true }
local ENTITIES = { amp = "&", lt = "<", gt = ">", quot = '"', apos = "'" }

---@param line string
---@param names table<string, string>
---@return string? name
---@return string rest Of the line.
local function test_ended_in(line, names)
  local number, rest = line:match("^[%d/ ]*Test +#(%d+): (.*)")
  local name = names[number]
  -- A test's own output may have such lines too. CTest shows at least this much of a name.
  if not name or rest:find(name:sub(1, 30), 1, true) ~= 1 then return nil, line end
  return name, rest:sub(rest:find(name, 1, true) == 1 and #name + 1 or 31)
end

---@param log string The file of `--output-log`.
---@param names table<string, string> The tests, by their numbers.
---@return table<string, string> failures By a test's name, how it first failed.
local function first_failures(log, names)
  local failures, file = {}, io.open(log, "rb")
  if not file then return failures end
  local name -- of the test whose result comes next; under --verbose, that is on a later line
  for line in file:lines() do
    local ended, rest = test_ended_in(line, names)
    name = ended or name
    local result = name and (rest:match("%*%*%*(%a[%a :]*%a)") or rest:match(" (Passed)"))
    if result and not NO_FAILURES[result] then failures[name] = failures[name] or result end
    if result then name = nil end
  end
  file:close()
  return failures
end

---Adds the earlier failures to the report. A test that then passed is flaky. One that then skipped itself has failed.
---@param report string
---@param log string
---@param names table<string, string>
function M.add_to_report(report, log, names)
  local failures, xml = first_failures(log, names), recipe.read_file(report)
  if not xml or not next(failures) then return end
  -- CTest escapes `<` and `>` in all text, so these can only be tags.
  xml = xml:gsub('(<testcase name="([^"]*)"[^>]* status="(%a+)">)', function(tag, name, status)
    local failure = failures[name:gsub("&(%a+);", ENTITIES)]
    if not failure or not ELEMENTS[status] then return nil end
    return ('%s<%s message="%s"/>'):format(tag, ELEMENTS[status], failure)
  end)
  recipe.write_file(report, xml)
end

return M
