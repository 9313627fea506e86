-- Builds once, then tests that build without a card, on one card and on all cards. The vars are in .wfrun.yml.
local wf = require("wfrun")

local store = "${{ vars.SHARED }}/builds/${{ github.sha }}"

-- The container that a job's steps share. Each job loads this file anew, and so has its own.
local box

-- The workspace is /work in every job, since objects that are built for coverage hold their path. That lets ccache
-- reuse them, and the tests find where to write their counts.
local start = wf.step({
  name = "Start the container",
  run = function(ctx)
    local near, far = ctx.runner.tool_cache .. "/ccache", ctx.vars.SHARED .. "/ccache"
    ctx:sh({ "mkdir", "-p", near, far })
    box = ctx:container({
      image = ctx.vars.IMAGE,
      network = "none",
      workdir = "/work",
      mounts = {
        { source = ctx.github.workspace, target = "/work" },
        { source = near, target = "/ccache/near" },
        { source = far, target = "/ccache/far" },
      },
      env = { CCACHE_DIR = "/ccache/near", CCACHE_REMOTE_STORAGE = "file:/ccache/far", CCACHE_STATSLOG = "/tmp/stats" },
    })
  end,
})

local teardown = wf.step({
  name = "Remove the container",
  when = "always()",
  run = function()
    if not box then return end
    box:sh("make clean")
    box:close()
  end,
})

---A step's function that runs a script in the container, and ends with its status.
---@param script string
---@return fun()
local function inside(script)
  return function()
    os.exit(box:sh(script, { check = false }).code)
  end
end

local source = wf.download({ name = "source" })
local start_with_build = { source, wf.download({ name = "build", path = "build", from = store }), start }

local build = wf.job("build", {
  needs = wf.job("clone", { uses = "./ci/clone.lua" }),
  when = "needs.clone.outputs.can_skip != 'true'",
  steps = {
    source,
    start,
    wf.step({
      name = "Build",
      run = function()
        local make = box:sh({ "make", "CC=ccache gcc" }, { check = false })
        box:sh({ "ccache", "--show-log-stats" }, { check = false })
        os.exit(make.code)
      end,
    }),
    wf.step({ name = "Check the size", run = inside('ci/check-size "$MAX_BUILD_KB"') }),
    wf.upload({ name = "build", path = "build", to = store, if_no_files_found = "error" }),
    teardown,
  },
})

local test = wf.job("test", {
  needs = build,
  outputs = { unit_status = "${{ steps.unit.exit_code }}" },
  steps = {
    start_with_build,
    wf.step({ id = "unit", name = "Unit tests", ok_exit_codes = { 9 }, run = inside("ci/unit-tests $COVERAGE_GOAL") }),
    wf.step({
      name = "Warn of low coverage",
      when = "steps.unit.exit_code == 9",
      run = 'echo "::warning::The tests cover less than $COVERAGE_GOAL% of the lines"',
    }),
    wf.upload({ name = "coverage", path = "build/coverage.txt", if_no_files_found = "error" }),
    wf.step({
      name = "Precision tests",
      when = "(success() || failure()) && steps.unit.conclusion != 'skipped'",
      run = inside("build/precision_test"),
    }),
    teardown,
  },
})

---@param id string
---@param count integer|"all"
---@return wfrun.Job
local function card_job(id, count)
  return wf.job(id, {
    needs = build,
    devices = { kind = "card", count = count },
    steps = { start_with_build, wf.step({ name = "Card tests", run = inside("build/card_test") }), teardown },
  })
end

return wf.workflow({
  name = "coverage",
  concurrency = { group = "coverage-${{ github.ref }}", cancel_in_progress = true },
  env = { MAX_BUILD_KB = "${{ vars.MAX_BUILD_KB }}", COVERAGE_GOAL = "${{ vars.COVERAGE_GOAL }}" },
  jobs = { test, card_job("one-card", 1), card_job("all-cards", "all") },
})
