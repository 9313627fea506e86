local coverage = require("wfrun.coverage")
local wf = require("wfrun")

local wanted = "steps.bypass.outputs.can_skip != 'true'"

local build = wf.job("build", {
  outputs = { can_skip = "${{ steps.bypass.outputs.can_skip }}" },
  steps = {
    wf.checkout(),
    wf.step({
      id = "bypass",
      name = "Check bypass",
      run = function(ctx)
        local asked = ctx:eval("contains(github.event.head_commit.message, '[skip coverage]')")
        ctx:output("can_skip", ctx.inputs.docs_only or asked)
        ctx:output("compiler", ctx:sh({ "gcc", "-dumpfullversion" }, { capture = true }).stdout:match("%S+"))
      end,
    }),
    wf.cache({
      id = "cache",
      name = "Cache the build",
      when = wanted,
      path = "build",
      key = "build-${{ steps.bypass.outputs.compiler }}-${{ hashFiles('Makefile', 'src', 'tests') }}",
    }),
    wf.step({ name = "Build", when = wanted .. " && steps.cache.outputs.cache-hit != 'true'", run = "make coverage" }),
    wf.upload({ name = "build", path = "build", when = wanted, if_no_files_found = "error" }),
  },
})

---@param ctx wfrun.Context
local function run_tests(ctx)
  ctx:each(ctx:shard(ctx:glob("build/*_test")), {}, function(worker, test)
    worker:sh('mkdir -p logs; "$TEST" 2>&1 | tee "logs/${TEST##*/}.log"', { env = { TEST = test } })
  end)
end

local test = wf.job("test", {
  needs = "build",
  when = "needs.build.outputs.can_skip != 'true'",
  shards = 3,
  fail_fast = false,
  steps = {
    wf.checkout(),
    wf.download({ name = "build", path = "build" }),
    coverage.prepare(),
    wf.step({ id = "unit", name = "Test", timeout_minutes = 5, run = run_tests }),
    coverage.collect(),
    wf.upload({ name = "logs-${{ matrix.shard }}", path = "logs", when = "failure()" }),
    wf.step({ name = "Clean up", when = "always()", run = "if [ -e Makefile ]; then make distclean; fi" }),
  },
})

local report = wf.job("coverage", {
  needs = "test",
  steps = {
    coverage.report({ threshold = "${{ inputs.threshold }}" }),
    wf.upload({ name = "coverage", path = "coverage.md", when = "!cancelled()" }),
  },
})

return wf.workflow({
  name = "coverage",
  inputs = {
    docs_only = { type = "boolean", default = false },
    threshold = { type = "number", default = 90 },
  },
  concurrency = { group = "coverage-${{ github.ref }}", cancel_in_progress = true },
  jobs = { build, test, report },
})
