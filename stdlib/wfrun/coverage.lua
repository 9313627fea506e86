-- Line coverage: each cell collects its counts, and one job merges and judges them. The work is in private/coverage.
local recipe = require("wfrun.recipe")

local M = {}

---What `coverage.instrument` takes.
---@class wfrun.InstrumentSpec: wfrun.RecipeKeys
---@field compilers? wfrun.Lines The names to stand in for on `PATH`.

---What `coverage.collect` takes.
---@class wfrun.CollectSpec: wfrun.RecipeKeys
---@field args? wfrun.Lines gcovr's.
---@field files? wfrun.Lines Globs: the coverage files to read. By default those that the job made below its folder.
---@field python? wfrun.Lines The command for a Python that has coverage.py. By default one on `PATH`.

---What `coverage.report` takes.
---@class wfrun.CoverageSpec: wfrun.RecipeKeys
---@field threshold? number|string The least percentage of lines.
---@field diff_threshold? number|string The least percentage of the lines that have changed since the base.
---@field exclude? wfrun.Lines Globs from the repository's root: files and folders that count for neither.
---@field html? boolean|string `false` saves the time for the HTML report.
---@field python? wfrun.Lines The command for a Python whose coverage.py writes the reports, in place of gcovr.

---Each job loads the workflow anew, and most need none of this code.
---@param module string
---@return fun(ctx: wfrun.Context, options: table<string, any>)
local function run_of(module)
  return function(ctx, options)
    require("wfrun.private.coverage." .. module).run(ctx, options)
  end
end

---Has the job's later steps compile and link C and C++ with `--coverage`, whatever flags the build sets.
---@type fun(spec?: wfrun.InstrumentSpec): wfrun.Step
M.instrument = recipe.define({
  name = "coverage.instrument",
  step_name = "Instrument the compilers",
  options = { compilers = { type = "list", default = { "cc", "c++", "gcc", "g++", "clang", "clang++" } } },
  run = run_of("instrument"),
})

---Has programs that another job built write their counts in this workspace. `ctest.step` does that itself.
---@type fun(spec?: wfrun.RecipeKeys): wfrun.Step
M.prepare = recipe.define({
  name = "coverage.prepare",
  step_name = "Prepare coverage",
  run = require("wfrun.private.relocate").counts,
})

---Uploads this cell's counts: those of gcov, llvm-cov and coverage.py, and any lcov file.
---@type fun(spec?: wfrun.CollectSpec): wfrun.Step
M.collect = recipe.define({
  name = "coverage.collect",
  step_name = "Collect coverage",
  options = { args = "list", files = "list", python = "list" },
  run = run_of("collect"),
})

---Merges and judges the counts, writes `coverage.md` and `coverage-report`, and sets `percent` and `diff_percent`.
---@type fun(spec?: wfrun.CoverageSpec): wfrun.Step
M.report = recipe.define({
  name = "coverage.report",
  step_name = "Report coverage",
  options = {
    threshold = "number",
    diff_threshold = "number",
    exclude = "list",
    html = { type = "boolean", default = true },
    python = "list",
  },
  run = run_of("report"),
})

return M
