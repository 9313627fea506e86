-- Line coverage through gcovr: each shard collects its counts, and one job merges them.
local recipe = require("wfrun.private.recipe")
local relocate = require("wfrun.private.relocate")

local M = {}

---What `coverage.collect` takes.
---@class wfrun.CollectSpec: wfrun.RecipeKeys
---@field args? wfrun.Lines gcovr's.

---What `coverage.report` takes.
---@class wfrun.CoverageSpec: wfrun.RecipeKeys
---@field threshold? number|string The least percentage of lines.

-- CMake compiles programs of its own to probe the compiler. A target's objects are in CMakeFiles/TARGET.dir.
local WITHOUT_CMAKE_FILES =
  { "--exclude", "(.*/)?CMakeFiles/", "--exclude-directories", [[(.*/)?CMakeFiles/(?![^/]*\.dir(/|$))]] }

---@param ctx wfrun.Context
---@param options table<string, any>
local function collect(ctx, options)
  local cell, cells = (ctx.strategy["job-index"] or 0) + 1, ctx.strategy["job-total"] or 1
  local name = ("counts.%s.%s.%d-of-%d"):format(ctx.github.job, ctx.github.action, cell, cells)
  local file = ("%s/%s.json"):format(ctx.runner.temp, name)
  relocate.notes(ctx)
  local command = recipe.words({ "gcovr", "--json", file }, WITHOUT_CMAKE_FILES, options.args)
  recipe.repeat_with(command)
  ctx:sh(command)
  ctx:upload({ name = name, path = file, if_no_files_found = "error" })
end

---A shard that is left out would only lower the figure, or drop whole files from it.
---@param names string[]
local function check_whole(names)
  local present = {}
  for _, name in ipairs(names) do
    present[name] = true
  end
  if #names == 0 then error("no job has collected counts: add coverage.collect() after the tests", 0) end
  for _, name in ipairs(names) do
    local job, cells = name:match("^counts%.(.*)%.%d+%-of%-(%d+)$")
    for cell = 1, tonumber(cells) or 0 do
      if not present[("counts.%s.%d-of-%s"):format(job, cell, cells)] then
        error(("the counts of %s's cell %d of %s are missing"):format(job:match("[^.]*"), cell, cells), 0)
      end
    end
  end
end

---@param csv string
---@return number percent
---@return string markdown
local function tabulate(csv)
  local rows, all, ran = { "| File | Lines | Covered |", "| --- | --- | --- |" }, 0, 0
  for line in csv:gmatch("\n([^\r\n]+)") do
    local file, total, covered = line:match('^"(.*)",(%d+),(%d+),')
    if not file then
      file, total, covered = line:match("^([^,]*),(%d+),(%d+),")
    end
    if not file then error("gcovr wrote a row that cannot be read: " .. line, 0) end
    total, covered = tonumber(total), tonumber(covered)
    all, ran = all + total, ran + covered
    if total > 0 then
      rows[#rows + 1] = ("| %s | %d | %.1f%% |"):format(file:gsub("[\\|<*`[]", "\\%0"), total, 100 * covered / total)
    end
  end
  if all == 0 then error("gcovr counted no lines: build with --coverage", 0) end
  if ran == 0 then
    error(
      "no line was counted as run: run the tests before coverage.collect(), and if another job built them, "
        .. "with ctest.step() or after coverage.prepare()",
      0
    )
  end
  rows[#rows + 1] = ("| All | %d | %.1f%% |\n"):format(all, 100 * ran / all)
  return 100 * ran / all, table.concat(rows, "\n")
end

-- For `$WFRUN_STEP`: prints the table of the command in "$@", and judges it by the threshold in $0. gcovr's own check
-- rounds the figure first. Columns are counted from the right, as a file's name may hold commas.
local JUDGE_IN_SHELL = [["$@" | awk -F, -v least="$0" '{ print } NR == 1 { others = NF - 1 }
  NR > 1 && NF > others { all += $(NF - others + 1); ran += $(NF - others + 2) }
  END { printf "%d of %d lines ran; the threshold is %s%%\n", ran, all, least
        exit !(ran && 100 * ran >= least * all) }']]

---@param ctx wfrun.Context
---@param options table<string, any>
local function report(ctx, options)
  local folder = ctx.runner.temp .. "/counts"
  local names = ctx:download({ pattern = "counts.*-of-*", path = folder, merge_multiple = true })
  check_whole(names)
  local command = { "gcovr", "--csv" }
  for _, name in ipairs(names) do
    command = recipe.words(command, { "--add-tracefile", ("%s/%s.json"):format(folder, name) })
  end
  recipe.repeat_with(recipe.words({ "sh", "-c", JUDGE_IN_SHELL, options.threshold or 0 }, command))
  local percent, markdown = tabulate(ctx:sh(command, { capture = true }).stdout)
  io.write(markdown)
  ctx:summary(markdown)
  ctx:output("percent", percent)
  recipe.write("coverage.md", markdown)
  if percent < (options.threshold or 0) then
    error(
      ("coverage is %.2f%%, below the threshold of %s%%"):format(math.floor(percent * 100) / 100, options.threshold),
      0
    )
  end
end

---Has programs that another job built write their counts in this workspace. `ctest.step` does that itself.
---@type fun(spec?: wfrun.RecipeKeys): wfrun.Step
M.prepare = recipe.define({ what = "coverage.prepare", name = "Prepare coverage", kinds = {} }, relocate.counts)

---Uploads this cell's counts.
---@type fun(spec?: wfrun.CollectSpec): wfrun.Step
M.collect = recipe.define({ what = "coverage.collect", name = "Collect coverage", kinds = { args = "list" } }, collect)

---Merges the counts, fails if a cell's are missing or no line ran, writes `coverage.md` and sets the output `percent`.
---@type fun(spec?: wfrun.CoverageSpec): wfrun.Step
M.report =
  recipe.define({ what = "coverage.report", name = "Report coverage", kinds = { threshold = "number" } }, report)

return M
