-- actions/checkout.
local inputs = require("wfrun.private.inputs")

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
  -- These make no difference to a checkout that copies its objects from this machine and holds no credentials.
  filter = {},
  ["persist-credentials"] = { or_boolean = true },
  ["show-progress"] = { or_boolean = true },
  ["set-safe-directory"] = { or_boolean = true },
  ["allow-unsafe-pr-checkout"] = { or_boolean = true },
}

---@param ctx wfrun.Context
local function main(ctx)
  local given = inputs.read(INPUTS)
  given.submodules = given.submodules == "recursive" and "recursive" or given.submodules == "true"
  given.fetch_depth = given.fetch_depth and math.max(math.floor(given.fetch_depth), 0)
  for _, key in ipairs({
    "filter",
    "persist_credentials",
    "show_progress",
    "set_safe_directory",
    "allow_unsafe_pr_checkout",
  }) do
    given[key] = nil
  end
  local commit, ref = ctx:checkout(given)
  ctx:output("commit", commit)
  ctx:output("ref", ref and (given.ref or ref))
end

return inputs.action(INPUTS, { "commit", "ref" }, { main = main })
