-- Merges the base branch, and hands the result to the caller's jobs as the artifact "source".
local wf = require("wfrun")

---@param ctx wfrun.Context
local function check_bypass(ctx)
  local message = ctx:sh({ "git", "log", "-1", "--format=%B", ctx.github.sha }, { capture = true }).stdout
  ctx:output("can_skip", message:find("[skip coverage]", 1, true) ~= nil)
end

local merge = wf.job("merge", {
  outputs = { can_skip = "${{ steps.bypass.outputs.can_skip }}" },
  steps = {
    wf.checkout({ merge = true }),
    wf.step({ id = "bypass", name = "Check bypass", run = check_bypass }),
    wf.upload({ name = "source", path = { ".", "!.git" }, when = "steps.bypass.outputs.can_skip != 'true'" }),
  },
})

return wf.workflow({
  name = "clone",
  outputs = { can_skip = "${{ jobs.merge.outputs.can_skip }}" },
  jobs = { merge },
})
