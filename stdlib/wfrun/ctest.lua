-- Runs this shard's part of a CTest suite.
local recipe = require("wfrun.private.recipe")

local M = {}

---@class wfrun.CtestSpec: wfrun.RecipeKeys
---@field dir? string
---@field filter? wfrun.Lines
---@field args? wfrun.Lines
---@field workers? integer|string

---@param ctx wfrun.Context
---@param options table<string, any>
local function run(ctx, options)
  local dir, names, numbers = options.dir or "build", {}, {}
  local listing = ctx:sh(recipe.words({ "ctest", "-N" }, options.args, options.filter), { cwd = dir, capture = true })
  for number, name in listing.stdout:gmatch("\n +Test +#(%d+): ([^\n]*)") do
    names[#names + 1] = name:gsub(" %(Disabled%)$", "")
    numbers[names[#names]] = number
  end
  if #names == 0 then error("ctest: there are no tests in " .. dir, 0) end
  local chosen = { "0,0,0" }
  for _, name in ipairs(ctx:shard(names)) do
    chosen[#chosen + 1] = numbers[name]
  end
  if #chosen == 1 then return end

  -- By number, since a pattern of many names is too long for CTest. A filter would change how it counts.
  local selection = os.tmpname()
  recipe.write(selection, table.concat(chosen, ",") .. "\n")
  local report = ("%s/%s.1.xml"):format(ctx:sh({ "pwd", "-P" }, { capture = true }).stdout:sub(1, -2), options.report)
  local command = { "ctest", "--output-on-failure", "-I", selection, "--output-junit", report }
  local words = recipe.words(command, options.workers and { "-j", options.workers }, options.args)
  local code = ctx:sh(words, { cwd = dir, check = false }).code
  if code ~= 0 then error(("ctest exited with status %d"):format(code), 0) end
end

---@type fun(spec?: wfrun.CtestSpec): wfrun.Step
M.step = recipe.define({
  what = "ctest.step",
  name = "CTest",
  reports = true,
  kinds = { dir = "string", filter = "list", args = "list", workers = "number" },
}, run)

return M
