-- Runs this shard's part of a CTest suite.
local recipe = require("wfrun.recipe")

local M = {}

---What `ctest.step` takes.
---@class wfrun.CtestSpec: wfrun.RecipeKeys
---@field dir? string `build` by default.
---@field filter? wfrun.Lines CTest's arguments that select tests.
---@field args? wfrun.Lines Its other arguments.
---@field workers? integer|string Tests at once.

local SELECTS = { "^%-[RELI]", "^%-%-tests%-", "^%-%-exclude%-", "^%-%-label%-", "^%-%-rerun%-failed" }

---@param ctx wfrun.Context
---@param dir string
---@param env table<string, string>
---@param words any[]
---@return string[] names
---@return table<string, string> numbers
local function list(ctx, dir, env, words)
  local names, numbers = {}, {}
  local listing = ctx:sh(recipe.concat({ "ctest", "-N" }, words), { cwd = dir, env = env, capture = true })
  for number, name in listing.stdout:gmatch("\n +Test +#(%d+): ([^\n]*)") do
    names[#names + 1] = name:gsub(" %(Disabled%)$", "")
    numbers[names[#names]] = numbers[names[#names]] and numbers[names[#names]] .. "," .. number or number
  end
  return names, numbers
end

---@param ctx wfrun.Context
---@param options table<string, any>
local function run(ctx, options)
  for _, word in ipairs(options.args or {}) do
    for _, pattern in ipairs(SELECTS) do
      if tostring(word):find(pattern) then
        error(("ctest: %s selects tests, so it belongs in 'filter'"):format(word), 0)
      end
    end
  end
  local dir = options.dir or "build"
  local env = recipe.relocate_cmake_build(ctx, dir)
  -- A filter may change how CTest numbers the tests, so the numbers come from a listing without it.
  local names, numbers = list(ctx, dir, env, options.args or {})
  names = options.filter and list(ctx, dir, env, recipe.concat(options.args, options.filter)) or names
  if #names == 0 then error("ctest: there are no tests in " .. dir, 0) end
  local chosen = { "0,0,0" }
  for _, name in ipairs(ctx:shard(names)) do
    chosen[#chosen + 1] = numbers[name]
  end
  if #chosen == 1 then return end

  -- By number, since a pattern of many names is too long for CTest.
  local selection = ("%s/ctest-%s"):format(ctx.runner.temp, ctx.github.action)
  recipe.write_file(selection, table.concat(chosen, ",") .. "\n")
  local report = ("%s/%s"):format(
    ctx:sh({ "pwd", "-P" }, { capture = true }).stdout:sub(1, -2),
    recipe.report_path(ctx)
  )
  local command = { "ctest", "--output-on-failure", "-I", selection, "--output-junit", report }
  local words = recipe.concat(command, options.workers and { "-j", options.workers }, options.args)
  recipe.set_repeat_command(words, { cwd = dir, env = env })
  local code = ctx:sh(words, { cwd = dir, env = env, check = false }).code
  if code ~= 0 then error(("ctest exited with status %d"):format(code), 0) end
end

---Runs this shard's part of a CTest suite. Needs CTest 3.21.
---@type fun(spec?: wfrun.CtestSpec): wfrun.Step
M.step = recipe.define({
  name = "ctest.step",
  step_name = "CTest",
  junit = true,
  options = { dir = "string", filter = "list", args = "list", workers = "number" },
  run = run,
})

return M
