-- actions/checkout.
local core = require("wfrun.private.core")
local inputs = require("wfrun.private.inputs")
local release = require("wfrun.private.release")

---@type table<string, wfrun.InputDefinition>
local INPUTS = {
  repository = {},
  ref = {},
  path = {},
  clean = { type = "boolean", lenient = true },
  submodules = { choices = { "true", "false", "recursive" }, lenient = true },
  lfs = { type = "boolean", lenient = true },
  ["fetch-depth"] = { type = "number" },
  ["fetch-tags"] = { type = "boolean", lenient = true },
  ["sparse-checkout"] = { type = "lines" },
  ["sparse-checkout-cone-mode"] = { type = "boolean", lenient = true },
  merge = { or_boolean = true },
  ["merge-repository"] = {},
  token = {},
  ["ssh-key"] = {},
  ["ssh-known-hosts"] = {},
  ["ssh-strict"] = { type = "boolean", lenient = true },
  ["ssh-user"] = {},
  ["github-server-url"] = {},
  ["allow-unsafe-pr-checkout"] = { type = "boolean", lenient = true },
  -- These make no difference to a checkout that copies its objects from this machine and holds no credentials.
  filter = {},
  ["persist-credentials"] = { or_boolean = true },
  ["show-progress"] = { or_boolean = true },
  ["set-safe-directory"] = { or_boolean = true },
}

-- For each major version, the release that began to refuse a fork's pull request.
local GUARDED_SINCE = { [2] = "2.8", [3] = "3.7", [4] = "4.4", [5] = "5.1", [6] = "6.1" }

---@param ctx wfrun.Context
local function main(ctx)
  local given = inputs.read(INPUTS)
  given.submodules = given.submodules == "recursive" and "recursive" or given.submodules == "true"
  given.fetch_depth = given.fetch_depth and math.max(math.floor(given.fetch_depth), 0)
  for _, key in ipairs({ "filter", "persist_credentials", "show_progress", "set_safe_directory" }) do
    given[key] = nil
  end
  local version = release.of(core.action_pin())
  given.old_tags = not release.is_at_least(version, "6.0.2")
  if version and not release.is_at_least(version, GUARDED_SINCE[version[1]] or "7") then
    given.allow_unsafe_pr_checkout = true
  end
  local commit, ref = ctx:checkout(given)
  ctx:output("commit", commit)
  ctx:output("ref", ref and (given.ref or ref))
end

return inputs.action(INPUTS, { "commit", "ref" }, { main = main })
