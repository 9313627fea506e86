-- Files and programs as the job's own commands see them, with their user and permissions.
local core = require("wfrun.private.core")

local M = {}

---Runs a script with arguments, and gives its trimmed output if it succeeds.
---@param script string
---@param ... string
---@return string?
function M.ask(script, ...)
  local output = core.ask({ "/bin/sh", "-c", script, "sh", ... })
  return output and (output:match("^%s*(.*%S)") or "")
end

---@param condition string An option of `test`, such as "-d".
---@param path string
---@return boolean
function M.test(condition, path)
  return M.ask('test "$1" "$2"', condition, path) ~= nil
end

---@param path string
---@return string? text `nil` if there is no such file.
function M.read(path)
  return core.ask({ "/bin/sh", "-c", '[ -f "$1" ] && exec cat <"$1"', "sh", path })
end

---Makes the file's folder too.
---@param ctx wfrun.Context
---@param path string
---@param text string
function M.write(ctx, path, text)
  local script = 'mkdir -p "$(dirname "$1")" && cat >"$1"'
  if ctx:sh({ "/bin/sh", "-c", script, "sh", path }, { stdin = text, check = false }).code ~= 0 then
    error(("%s cannot be written"):format(path), 0)
  end
end

---@param text string?
---@return string[] lines Trimmed, and without the empty ones.
function M.lines(text)
  local lines = {}
  for line in (text or ""):gmatch("[^\r\n]+") do
    lines[#lines + 1] = line:match("^%s*(.*%S)")
  end
  return lines
end

return M
