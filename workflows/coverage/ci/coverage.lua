local coverage = require("wfrun.coverage")
local wf = require("wfrun")

local wanted = "!inputs.docs_only && !contains(github.event.head_commit.message, '[skip coverage]')"
local key = "build-${{ hashFiles('compiler', 'Makefile', 'src', 'tests') }}"

local build = wf.job("build", {
  steps = {
    wf.checkout(),
    "gcc -dumpfullversion > compiler",
    wf.cache({ id = "cache", when = wanted, path = "build", key = key }),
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
  needs = build,
  when = wanted,
  shards = 3,
  fail_fast = false,
  steps = {
    wf.checkout(),
    wf.download({ name = "build", path = "build" }),
    coverage.prepare(),
    wf.step({ name = "Test", timeout_minutes = 5, run = run_tests }),
    coverage.collect(),
    wf.upload({ name = "logs-${{ matrix.shard }}", path = "logs", when = "failure()" }),
    wf.step({ name = "Clean up", when = "always()", run = "if [ -e Makefile ]; then make distclean; fi" }),
  },
})

local report = wf.job("coverage", {
  needs = test,
  steps = {
    coverage.report({ threshold = "${{ inputs.threshold }}", diff_threshold = 80 }),
    wf.upload({ name = "coverage", path = "coverage-report", when = "!cancelled()" }),
  },
})

return wf.workflow({
  name = "coverage",
  inputs = { docs_only = { type = "boolean", default = false }, threshold = { type = "number", default = 90 } },
  concurrency = { group = "coverage-${{ github.ref }}", cancel_in_progress = true },
  jobs = { report },
})
