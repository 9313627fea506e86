-- wfrun's own line coverage under its quick tests and those of the cluster: `make coverage`.
local coverage = require("wfrun.coverage")
local wf = require("wfrun")

return wf.workflow({
  name = "wfrun's coverage",
  inputs = { threshold = { type = "number", default = 90 } },
  jobs = {
    wf.job("coverage", {
      timeout_minutes = 60,
      env = { GCOV_ERROR_FILE = "/dev/null" }, -- the tests that become another user cannot write their counts
      steps = {
        wf.checkout(),
        wf.step({
          name = "Build",
          run = 'make -j"$(nproc)" CFLAGS=-O0 INSTRUMENT="--coverage -fprofile-update=atomic" all build/unit-tests',
        }),
        wf.step({ name = "Test", run = { "tests/tools/run-tests", "--build", "build" } }),
        wf.step({ name = "Test on a cluster", run = { "tests/tools/run-tests", "--servers", "slurm/" } }),
        coverage.collect({ args = { "--filter", "core/", "--filter", "lua/" } }),
        coverage.report({ threshold = "${{ inputs.threshold }}" }),
        wf.upload({ name = "coverage", path = "coverage-report", when = "!cancelled()" }),
      },
    }),
  },
})
