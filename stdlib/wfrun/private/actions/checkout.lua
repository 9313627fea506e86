-- actions/checkout.
local core = require("wfrun.private.core")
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
  -- These concern only the transfer, and there is none.
  token = {},
  filter = {},
  ["ssh-key"] = {},
  ["ssh-known-hosts"] = {},
  ["ssh-strict"] = {},
  ["ssh-user"] = {},
  ["persist-credentials"] = {},
  ["show-progress"] = {},
  ["set-safe-directory"] = {},
  ["github-server-url"] = {},
  ["allow-unsafe-pr-checkout"] = {},
}

---@param ctx wfrun.Context
local function main(ctx)
  local given = inputs.read(INPUTS)
  if given.lfs then core.warn("'lfs' is not honoured: files in Git LFS are checked out as pointers") end
  local commit, ref = ctx:checkout({
    repository = given.repository,
    ref = given.ref,
    path = given.path,
    clean = given.clean,
    submodules = given.submodules == "recursive" and "recursive" or given.submodules == "true",
    fetch_depth = given.fetch_depth and math.max(math.floor(given.fetch_depth), 0),
    fetch_tags = given.fetch_tags,
    sparse_checkout = given.sparse_checkout,
    sparse_checkout_cone_mode = given.sparse_checkout_cone_mode,
  })
  ctx:output("commit", commit)
  ctx:output("ref", ref and (given.ref or ref))
end

return inputs.action(INPUTS, { "commit", "ref" }, { main = main })
