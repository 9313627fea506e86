-- The setup actions' input `cache`: restores a package manager's folders, and saves them in the post stage.
local core = require("wfrun.private.core")
local shell = require("wfrun.private.toolchain.shell")

local M = {}

---@class wfrun.DependencyCache
---@field paths string[]
---@field key string
---@field restore_key? string
---@field if_absent? "fail"|"pass" What saving does if none of the paths exists. By default it warns.

---@param ctx wfrun.Context
---@param patterns string On lines of their own.
---@return string? digest `nil` if no file matches.
function M.hash(ctx, patterns)
  local digest = ctx:eval(("hashFiles('--follow-symbolic-links', '%s')"):format((patterns:gsub("'", "''"))))
  return digest ~= "" and digest or nil
end

---@param patterns string
---@return string
function M.no_match(patterns)
  return ("no file matches %s, so the dependencies cannot be cached. "):format(
    table.concat(shell.lines(patterns), ", ")
  ) .. "Check out the repository first, or set 'cache-dependency-path'"
end

---Gives what a package manager's command prints, and raises if that is nothing.
---@param command string
---@param folder? string
---@return string
function M.ask(command, folder)
  local answer = shell.ask('cd "$1" && ' .. command, folder or ".")
  if answer and answer ~= "" then return answer end
  error(
    ("`%s` failed, so the dependencies cannot be cached. Install that program in an earlier step"):format(command),
    0
  )
end

---@param paths string[]
---@return boolean
local function any_exists(paths)
  return shell.ask('for path; do [ ! -e "$path" ] || exit 0; done; exit 1', table.unpack(paths)) ~= nil
end

---A cache that the step did not ask for leaves the user's own folders alone: they last anyway, and hold other projects'
---packages.
---@param setup wfrun.Setup
---@param paths string[]
---@return boolean
function M.are_the_users(setup, paths)
  if not setup:has_users_home() or not any_exists(paths) then return false end
  print(("not cached, since it outlasts a job on the host: %s"):format(table.concat(paths, ", ")))
  return true
end

---@param ctx wfrun.Context
---@param cache wfrun.DependencyCache
---@return string? matched The key of what was restored.
function M.restore(ctx, cache)
  local matched = ctx:cache_restore({ path = cache.paths, key = cache.key, restore_keys = cache.restore_key })
  if matched ~= cache.key then
    local _, state = core.action()
    local number = (tonumber(state.caches) or 0) + 1
    core.save_state("caches", tostring(number))
    core.save_state("key" .. number, cache.key)
    core.save_state("paths" .. number, table.concat(cache.paths, "\n"))
    core.save_state("if-absent" .. number, cache.if_absent)
  end
  return matched
end

---Saves each cache that M.restore did not find under its own key.
function M.save()
  local _, state = core.action()
  for number = 1, tonumber(state.caches) or 0 do
    local paths, if_absent = shell.lines(state["paths" .. number]), state["if-absent" .. number]
    local absent = ("nothing is cached, since there is no %s"):format(table.concat(paths, " or "))
    if any_exists(paths) then
      core.cache_save({ path = paths, key = state["key" .. number], whole_folders = true })
    elseif if_absent == "fail" and not core.is_offline() then -- offline, nothing could have been downloaded
      error(absent .. ". Remove the input 'cache' if the job installs nothing", 0)
    elseif if_absent ~= "pass" then
      core.warn(absent)
    end
  end
end

return M
