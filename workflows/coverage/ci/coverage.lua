local gcov = require("gcov")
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

---Runs all of this shard's tests, even after one has failed.
---@param ctx wfrun.Context
local function run_tests(ctx)
  -- The programs would write their counts into the folder where they were built, which is as deep as this one.
  local env = { GCOV_PREFIX = ctx.github.workspace, GCOV_PREFIX_STRIP = select(2, ctx.github.workspace:gsub("/", "")) }
  local failed = {}
  for _, test in ipairs(ctx:shard(ctx:glob("build/*_test"))) do
    env.TEST = test
    local result = ctx:sh('mkdir -p logs; "$TEST" 2>&1 | tee "logs/${TEST##*/}.log"', { env = env, check = false })
    print(result.code == 0 and "ok" or "FAILED", test)
    if result.code ~= 0 then failed[#failed + 1] = test end
  end
  if #failed > 0 then error("failed: " .. table.concat(failed, ", "), 0) end
end

-- The fresh checkout is newer than the build, of which gcov would warn.
local count_lines = 'touch build/*.gcno; gcov --stdout -o build src/*.c > "shard-$SHARD_NUMBER.gcov"'

local test = wf.job("test", {
  needs = "build",
  when = "needs.build.outputs.can_skip != 'true'",
  shards = 3,
  fail_fast = false,
  steps = {
    wf.checkout(),
    wf.download({ name = "build", path = "build" }),
    wf.step({ id = "unit", name = "Test", timeout_minutes = 5, run = run_tests }),
    wf.step({ name = "Count lines", run = count_lines }),
    wf.upload({ name = "counts-${{ matrix.shard }}", path = "*.gcov", if_no_files_found = "error" }),
    wf.upload({ name = "logs-${{ matrix.shard }}", path = "logs", when = "failure()" }),
    wf.step({ name = "Clean up", when = "always()", run = "if [ -e Makefile ]; then make distclean; fi" }),
  },
})

local coverage = wf.job("coverage", {
  needs = "test",
  steps = {
    wf.download({ pattern = "counts-*", merge_multiple = true }),
    wf.step({
      name = "Apply the threshold",
      run = function(ctx)
        gcov.enforce(ctx, ctx:glob("*.gcov"), ctx.inputs.threshold)
      end,
    }),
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
  jobs = { build, test, coverage },
})
