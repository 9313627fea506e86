-- Builds and tests a snapshot of the working tree: wfrun ci/cmake.lua
local wf = require("wfrun")

-- Not "build": the snapshot may hold your own, whose cache names another source folder.
local dir = "build-ci"

local build = wf.job("build", {
  steps = {
    wf.checkout(),
    wf.step({ name = "Configure", run = "cmake -S . -B " .. dir }),
    wf.step({ name = "Build", run = "cmake --build " .. dir .. ' --parallel "$(nproc)"' }),
    require("wfrun.ctest").step({ dir = dir }),
  },
})

return wf.workflow({ name = "CMake", jobs = { build } })
