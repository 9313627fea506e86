-- The engine's ways into a Lua state. Each returns true and a value, or false and a wfrun.Failure.
local context = require("wfrun.private.context")
local core = require("wfrun.private.core")
local language = require("wfrun.private.language")
local system = require("wfrun.private.system")

language.install()
system.install()

local M = {}

local getinfo = debug.getinfo
local MAX_FRAMES = 15

---@class wfrun.Failure
---@field message string With its place, if that is known.
---@field cause string Without it.
---@field file? string
---@field line? integer
---@field traceback string The user's frames; empty if they would only repeat the message's place.

---@return debuginfo[]
local function user_frames()
  local frames = {}
  for level = 2, 200 do
    local frame = getinfo(level, "Sln")
    if not frame or #frames == MAX_FRAMES then break end
    if frame.source:find("^@") and not frame.source:find("^@stdlib/") then frames[#frames + 1] = frame end
  end
  return frames
end

---@param problem any
---@return string
local function text_of(problem)
  if type(problem) == "string" or type(problem) == "number" then return tostring(problem) end
  if type(problem) == "table" and type(rawget(problem, "message")) == "string" then return problem.message end
  local meta = debug.getmetatable(problem)
  return meta and meta.__tostring and tostring(problem) or ("an error was raised with a %s value"):format(type(problem))
end

---@param problem any
---@return wfrun.Failure
local function describe(problem)
  local frames, text = user_frames(), text_of(problem):gsub("^stdlib/[^:]*:%d+: ", "")
  local file, line, cause = text:match("^([^\n:]+%.lua):(%d+): (.*)$")
  if not file and frames[1] then
    file, line = frames[1].source:sub(2), frames[1].currentline
  end
  local lines = { "traceback:" }
  for _, frame in ipairs(frames) do
    local path = frame.source:sub(2)
    file = file == frame.short_src and path or file -- Lua cuts a long name short
    lines[#lines + 1] = ("  %s:%d%s"):format(path, frame.currentline, frame.name and ": in " .. frame.name or "")
  end
  cause = cause or text
  return {
    message = file and ("%s:%d: %s"):format(file, line, cause) or cause,
    cause = cause,
    file = file,
    line = tonumber(line),
    traceback = (#frames > 1 or #frames == 1 and core.is_stopping()) and table.concat(lines, "\n") or "",
  }
end

---@param body fun(): any
---@return boolean succeeded
---@return any
local function protect(body)
  local succeeded, result = language.xpcall(body, describe)
  system.settle()
  if succeeded or type(result) == "table" then return succeeded, result end
  return false, { message = result, cause = result, traceback = "" } -- out of memory, or out of stack
end

---@param path string
---@param root string
---@return boolean
---@return any
function M.load_workflow(path, root)
  return protect(function()
    system.search_in(path:match("(.*)/"), root)
    local chunk, problem = core.compile(assert(core.read_source(path)))
    local workflow = (chunk or error(problem, 0))()
    local shapes = require("wfrun.private.shapes")
    if shapes.is_workflow(workflow) then return shapes.flatten_steps(workflow) end
    error("the file must end with `return wf.workflow({ ... })`", 0)
  end)
end

---@param name string
---@return boolean
---@return any
function M.load_action(name)
  return protect(function()
    return require("wfrun.private.builtin_actions").find(name)
  end)
end

---@param body fun(ctx: wfrun.Context): any
---@return boolean
---@return any
function M.call(body)
  context.begin_step()
  return protect(function()
    local answer = body(context.ctx)
    return answer
  end)
end

---@return boolean
---@return any
function M.call_deferred()
  return M.call(context.take_deferred())
end

---@param request wfrun.github.Request
---@return boolean
---@return any
function M.answer(request)
  return protect(function()
    return require("wfrun.private.github.api").answer(request)
  end)
end

return M
