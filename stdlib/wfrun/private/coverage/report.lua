-- `coverage.report`: writes the reports of the merged counts, and judges the whole and the changed lines.
local changes = require("wfrun.private.coverage.changes")
local core = require("wfrun.private.core")
local markdown = require("wfrun.private.coverage.markdown")
local recipe = require("wfrun.recipe")
local relocate = require("wfrun.private.relocate")
local render = require("wfrun.private.coverage.render")
local tracefile = require("wfrun.private.coverage.tracefile")
local transfer = require("wfrun.private.coverage.transfer")

local M = {}

-- A host program may have put primitives of its own on ctx under these names.
local base, base_metric = core.methods.base, core.methods.base_metric
local changed_lines, metric = core.methods.changed_lines, core.methods.metric

local FOLDER = "coverage-report"
local PERCENT = { unit = "%", better = "higher" }
local MOST_ANNOTATIONS = 50

-- For `$WFRUN_STEP`: judges the cells' lcov files in the folder $0 again, by the thresholds $1 and $2. The file
-- `judged` has a line "KIND LINE PATH" for each changed line and each file that is counted.
local JUDGE_IN_SHELL = [[cd "$0" && awk -F '[:,]' -v whole="$1" -v changed="$2" '
  function judge(what, ran, all, least) {
    printf "%d of %d %s ran; the threshold is %s%%\n", ran, all, what, least
    return all && 100 * ran / all < least
  }
  FILENAME == "judged" { judged[$0]; if (/^changed/) changes++; next }
  /^SF:/ { path = substr($0, 4) }
  /^DA:/ && ("file 0 " path) in judged { counts["changed " $2 " " path] += $3 }
  END { for (line in counts) { all++; if (counts[line]) { ran++; if (line in judged) changes_ran++ } }
        exit judge("lines", ran, all, whole) + judge("changed lines", changes_ran, changes, changed) > 0 }
' judged *.info]]

---@class wfrun.CoverageChange
---@field base wfrun.Base
---@field files wfrun.ChangedFile[]
---@field all integer
---@field ran integer

---@param globs string[]?
---@return fun(path: string): boolean matches The last glob that fits the path or a folder above it decides.
local function matcher(globs)
  return function(path)
    local matches = false
    for _, glob in ipairs(globs or {}) do
      local negation, rest = tostring(glob):match("^(!?)(.*)")
      if rest ~= "" and core.path_matches((rest:gsub("^%./", "")), path) then matches = negation == "" end
    end
    return matches
  end
end

---@param counts wfrun.Counts
---@param is_excluded fun(path: string): boolean
---@return wfrun.Counts counted The files that have code and are not excluded.
---@return number percent
local function select_counted(counts, is_excluded)
  local counted, all, ran = {}, 0, 0
  for path, file in next, counts do
    local its_all, its_ran = tracefile.totals(file)
    if its_all > 0 and not is_excluded(path) then
      counted[path], all, ran = file, all + its_all, ran + its_ran
    end
  end
  if all == 0 then
    error("the coverage tools counted no lines of this project: build with --coverage, or run pytest with --cov", 0)
  end
  if ran == 0 then
    error(
      "no line was counted as run: run the tests before coverage.collect(), and if another job built them, "
        .. "with ctest.step() or after coverage.prepare()",
      0
    )
  end
  return counted, 100 * ran / all
end

---@param ctx wfrun.Context
---@param counts wfrun.Counts
---@param is_excluded fun(path: string): boolean
---@return wfrun.CoverageChange? change nil without a base.
---@return string? problem Why the base or its changes cannot be found. A first night has none.
local function find_change(ctx, counts, is_excluded)
  local is_found, changed = pcall(changed_lines, ctx)
  if not is_found then return nil, tostring(changed) end
  if not changed then return nil, nil end
  local change = { base = assert(base(ctx)), files = changes.judge(changed, counts, is_excluded), all = 0, ran = 0 }
  for _, file in ipairs(change.files) do
    change.all, change.ran = change.all + #file.lines, change.ran + file.ran
  end
  return change, nil
end

---@param change wfrun.CoverageChange
local function annotate(change)
  local left = MOST_ANNOTATIONS
  for _, file in ipairs(change.files) do
    local path = file.path:gsub("[%%\r\n:,]", function(character)
      return ("%%%02X"):format(character:byte())
    end)
    for _, range in ipairs(file.missed) do
      if left == 0 then return end
      local what = (range[1] == range[2] and "line " or "lines ") .. markdown.lines(range)
      print(("::warning file=%s,line=%d,endLine=%d::No test ran the changed %s"):format(path, range[1], range[2], what))
      left = left - 1
    end
  end
end

---@param folder string
---@param counted wfrun.Counts
---@param change wfrun.CoverageChange?
---@param options table<string, any>
local function set_repeat_command(folder, counted, change, options)
  local judged = {}
  for path in next, counted do
    judged[#judged + 1] = ("file 0 %s\n"):format(path)
  end
  for _, file in ipairs(change and change.files or {}) do
    for _, line in ipairs(file.lines) do
      judged[#judged + 1] = ("changed %d %s\n"):format(line, file.path)
    end
  end
  recipe.write_file(folder .. "/judged", table.concat(judged))
  recipe.set_repeat_command({ "sh", "-c", JUDGE_IN_SHELL, folder, options.threshold or 0, options.diff_threshold or 0 })
end

---@param ctx wfrun.Context
---@param counted wfrun.Counts
---@param sources string
---@param text string The Markdown.
---@param options table<string, any>
local function write_files(ctx, counted, sources, text, options)
  local folder = relocate.real_path(ctx, ".") .. "/" .. FOLDER
  local outputs = { cobertura = folder .. "/cobertura.xml", html = options.html and folder .. "/html" or nil }
  ctx:sh({ "mkdir", "-p", outputs.html or folder })
  recipe.write_file("coverage.md", text)
  recipe.write_file(folder .. "/coverage.md", text)
  recipe.write_file(folder .. "/lcov.info", tracefile.write(counted))
  render.write(ctx, counted, sources, outputs, options.python)
end

---The figure is rounded down, so that it never reads as reaching the threshold.
---@param what string
---@param percent number
---@param threshold number?
---@return string?
local function shortfall(what, percent, threshold)
  if percent >= (threshold or 0) then return nil end
  return ("%s is %.2f%%, below the threshold of %s%%"):format(what, math.floor(percent * 100 + 1e-9) / 100, threshold)
end

---@param percent number
---@param change wfrun.CoverageChange?
---@param problem string?
---@param options table<string, any>
local function judge(percent, change, problem, options)
  local faults = { shortfall("coverage", percent, options.threshold) }
  if problem and options.diff_threshold then faults[#faults + 1] = "the changed lines cannot be judged: " .. problem end
  if change and change.all > 0 then
    faults[#faults + 1] = shortfall("changed-line coverage", 100 * change.ran / change.all, options.diff_threshold)
  end
  if #faults > 0 then error(table.concat(faults, "; "), 0) end
end

---@param ctx wfrun.Context
---@param options table<string, any>
function M.run(ctx, options)
  if recipe.only_tests() then return print("Coverage is not measured, since only some tests ran.") end
  local counts, folder = transfer.download(ctx)
  local is_excluded = matcher(options.exclude)
  local counted, percent = select_counted(counts, is_excluded)
  local change, problem = find_change(ctx, counts, is_excluded)
  local about_changes = "There is no base yet, so only the whole is judged.\n"
  if problem then about_changes = "The changed lines are not known, since the base cannot be found.\n" end
  if change then about_changes = markdown.changed(change) end
  local text = markdown.whole(counted, change and base_metric(ctx, "coverage")) .. "\n" .. about_changes
  io.write(text)
  if problem and not options.diff_threshold then print(problem) end
  ctx:summary(text)
  ctx:output("percent", percent)
  metric(ctx, "coverage", percent, PERCENT)
  if change and change.all > 0 then
    ctx:output("diff_percent", 100 * change.ran / change.all)
    metric(ctx, "changed-line coverage", 100 * change.ran / change.all, { unit = "%" })
    annotate(change)
  end
  write_files(ctx, counted, folder .. "/sources", text, options)
  if not (problem and options.diff_threshold) then set_repeat_command(folder, counted, change, options) end
  judge(percent, change, problem, options)
end

return M
