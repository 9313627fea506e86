-- Measures which lines the tests run, in all and among those that you have changed: wfrun ci/coverage.lua
-- To browse the report: wfrun artifacts --name coverage --output /tmp/coverage, and open html/index.html there.
local coverage = require("wfrun.coverage")
local wf = require("wfrun")

local cmake = wf.job("cmake", {
  steps = {
    wf.checkout(),
    coverage.instrument(),
    "cmake -S . -B build-ci -DCMAKE_BUILD_TYPE=Debug",
    'cmake --build build-ci --parallel "$(nproc)"',
    require("wfrun.ctest").step({ dir = "build-ci" }),
    coverage.collect(),
  },
})

local make = wf.job("make", {
  steps = {
    wf.checkout(),
    coverage.instrument(),
    "make",
    "make test",
    coverage.collect(),
  },
})

local pytest = wf.job("pytest", {
  -- shards = 4, -- splits the test files by their times
  env = { PYTHONPATH = "${{ github.workspace }}" }, -- the snapshot's code, not an installed copy
  steps = {
    wf.checkout(),
    -- These need pytest-cov. The next job reports and judges, since a shard has only part of the counts.
    require("wfrun.pytest").step({ args = { "--cov=.", "--cov-report=", "--cov-fail-under=0" } }),
    coverage.collect(),
  },
})

local report = wf.job("report", {
  needs = { cmake, make, pytest },
  steps = {
    coverage.report({
      -- threshold = 80, -- the least percentage of all lines
      -- diff_threshold = 90, -- and of those that have changed since the default branch
      -- exclude = { "tests" },
    }),
    wf.upload({ name = "coverage", path = "coverage-report", when = "!cancelled()" }),
  },
})

return wf.workflow({ name = "Coverage", jobs = { report } })
