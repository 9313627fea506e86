-- `io`, `os`, `print` and the loading of files, made to act on the step rather than on wfrun's process.
local core = require("wfrun.private.core")

local M = {}

---@type table<file*, "file"|"pipe">
local opened = setmetatable({}, { __mode = "k" })
local log, nothing = core.log, assert(core.open("/dev/null"))
local input, output = io.input, io.output

---@param kind "file"|"pipe"
---@param file file*?
---@param ... any
---@return file*?
---@return any ...
local function track(kind, file, ...)
  if file then opened[file] = kind end
  return file, ...
end

---@param name string
---@param mode? string
---@return file*
local function must_open(name, mode)
  local file, problem = track("file", core.open(name, mode))
  return file or error(problem, 3)
end

---@return boolean
local function has_open_pipe()
  for file, kind in next, opened do
    if kind == "pipe" and io.type(file) == "file" then return true end
  end
  return false
end

local function reset_defaults()
  output(log)
  if io.type(nothing) == "file" then input(nothing) end
end

---What the end of a Lua program would do: pipes that were dropped are waited for, and files are flushed.
function M.settle()
  reset_defaults()
  if has_open_pipe() then collectgarbage() end
  for file in next, opened do
    core.settle(file)
  end
end

local function install_io()
  local lines = io.lines
  reset_defaults()
  for name, replacement in
    next,
    {
      stdin = nothing,
      stdout = log,
      stderr = log,
      open = function(name, mode)
        return track("file", core.open(name, mode))
      end,
      popen = function(command, mode)
        return track("pipe", core.popen(command, mode))
      end,
      tmpfile = function()
        local name = core.tmpname()
        local file = must_open(name, "w+")
        core.remove(name)
        return file
      end,
      input = function(file)
        return input(type(file) == "string" and must_open(file) or file)
      end,
      output = function(file)
        return output(type(file) == "string" and must_open(file, "w") or file)
      end,
      lines = function(name, ...)
        if name == nil then return lines(nil, ...) end
        local file = must_open(name)
        local read = file:lines(...)
        local function close_at_end(first, ...)
          if first == nil then file:close() end
          return first, ...
        end
        return function()
          return close_at_end(read())
        end, nil, nil, file
      end,
    }
  do
    rawset(io, name, replacement)
  end
end

local function install_os()
  for _, name in ipairs({ "getenv", "remove", "rename", "tmpname", "exit" }) do
    rawset(os, name, core[name])
  end
  rawset(os, "execute", function(command)
    if command == nil then return true end
    return core.execute(command)
  end)
  rawset(os, "setlocale", function(locale)
    return (locale == nil or locale == "C" or locale == "") and "C" or nil
  end)
end

---@param name string
---@param _ string? The mode: only text is ever loaded.
---@param ... table The environment, if one is given.
---@return function?
---@return string? problem
local function load_file(name, _, ...)
  local file, problem = core.open(name)
  if not file then return nil, "cannot open " .. problem end
  local text = file:read("a")
  file:close()
  local chunk, fault = core.compile(text or "", name)
  if chunk and select("#", ...) > 0 then debug.setupvalue(chunk, 1, (...)) end
  return chunk, fault
end

---Modules come from the run's source, so that each job gets the same text.
---@param name string
---@return function|string
---@return string?
local function search_source(name)
  local tried = {}
  for template in package.path:gmatch("[^;]+") do
    local path = template:gsub("%?", (name:gsub("%.", "/"):gsub("%%", "%%%%")))
    local own = path:sub(1, 1) ~= "/" and core.context("job") and load_file(path) -- in the step's directory
    if own then return own, path end
    local text, label = core.read_source(path)
    if text then
      local chunk, problem = core.compile(text, label)
      return chunk or error(problem, 0), label
    end
    if #tried < 3 then tried[#tried + 1] = ("no file '%s'"):format(path) end
  end
  return table.concat(tried, "\n\t")
end

---Lets `require` look beside the workflow file first, and then in the repository's root.
---@param folder string
---@param root string
function M.search_in(folder, root)
  package.path = ("%s/?.lua;%s/?/init.lua;%s/?.lua;%s/?/init.lua;"):format(folder, folder, root, root) .. package.path
end

function M.install()
  install_io()
  install_os()
  package.path = package.path:gsub("%./[^;]*;?", "")
  package.cpath = package.cpath:gsub("%./[^;]*;?", "")
  local search_c = package.searchers[3]
  package.searchers = {
    package.searchers[1],
    search_source,
    function(name)
      local loader, path = search_c(name)
      if type(loader) == "function" then return loader, path end
    end,
  }
  rawset(_G, "loadfile", load_file)
  rawset(_G, "dofile", function(name)
    local chunk, problem = load_file(name)
    return (chunk or error(problem, 0))()
  end)
  rawset(_G, "print", function(...)
    local words = table.pack(...)
    for i = 1, words.n do
      words[i] = tostring(words[i])
    end
    log:write(table.concat(words, "\t", 1, words.n), "\n")
  end)
  rawset(_G, "warn", function(...)
    local message = table.concat({ ... })
    if message:sub(1, 1) ~= "@" then core.warn(message) end
  end)
end

return M
