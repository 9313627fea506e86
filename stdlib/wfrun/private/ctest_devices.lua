-- Binds each of CTest's tests to a device. CTest hands the devices out as resources, so that fixtures, locks and
-- dependencies work as ever. It only tells a test which one it has, so each test is started through a script that
-- sets the vendor's variables.
local quoted = require("wfrun.private.shell_word").quoted
local recipe = require("wfrun.recipe")

local M = {}

-- Goes first in the build's CTestTestfile.cmake, and does nothing outside this step.
local HOOK = 'if(DEFINED ENV{WFRUN_CTEST_DEVICES})\n  include("$ENV{WFRUN_CTEST_DEVICES}/bind.cmake")\nendif()\n'

-- Arguments go by reference, since a list would lose the empty ones and split those with a semicolon.
local BIND_CMAKE = [[
include_guard(GLOBAL)
function(add_test name)
  set(call "_add_test(\"\${name}\"")
  if(NOT "${ARGV1}" STREQUAL "NOT_AVAILABLE")
    string(APPEND call " /bin/sh \"\$ENV{WFRUN_CTEST_DEVICES}/bind.sh\"")
  endif()
  math(EXPR last "${ARGC} - 1")
  foreach(index RANGE 1 ${last})
    string(APPEND call " \"\${ARGV${index}}\"")
  endforeach()
  cmake_language(EVAL CODE "${call})")
  set_tests_properties("${name}" PROPERTIES RESOURCE_GROUPS "wfrun:1")
endfunction()
]]

-- As in CTest, a program is looked for in the test's folder first. A missing one must fail also under WILL_FAIL.
local BIND_SH = [[
unset WFRUN_CTEST_DEVICES
case $CTEST_RESOURCE_GROUP_0_WFRUN in
%s
esac
program=$1
shift
can_run() { [ -f "$1" ] && [ -x "$1" ]; }
refuse() { echo "cannot run $program" >&2; kill -KILL $$; }
case $program in
  */*) can_run "$program" || refuse ;;
  *) if can_run "$program"; then program=./$program; else command -v -- "$program" > /dev/null || refuse; fi ;;
esac
exec "$program" "$@"
]]

---@param lease wfrun.Lease
---@return string
local function launcher(lease)
  local cases = {}
  for index, env in ipairs(lease.device_env) do
    local assignments = {}
    for name, value in pairs(env) do
      assignments[#assignments + 1] = quoted(name .. "=" .. value)
    end
    cases[index] = ("  id:%d,*) export %s ;;"):format(index, table.concat(assignments, " "))
  end
  return BIND_SH:format(table.concat(cases, "\n"))
end

---@param lease wfrun.Lease
---@param slots integer
---@return string
local function resource_spec(lease, slots)
  local devices = {}
  for index = 1, #lease.ids do
    devices[index] = { id = tostring(index), slots = slots }
  end
  return require("wfrun.json").encode({ version = { major = 1, minor = 0 }, ["local"] = { { wfrun = devices } } })
end

---Prepares a run of CTest in `dir` in which at most `slots` tests use each device at once.
---@param dir string
---@param folder string For its own files. It must exist.
---@param lease wfrun.Lease
---@param slots integer
---@return string[] arguments
---@return table<string, string> env
function M.bind(dir, folder, lease, slots)
  local file = dir .. "/CTestTestfile.cmake"
  local tests = recipe.read_file(file) or error(("ctest: 'devices' needs %s"):format(file), 0)
  if not tests:find(HOOK, 1, true) then recipe.write_file(file, HOOK .. tests) end
  recipe.write_file(folder .. "/bind.cmake", BIND_CMAKE)
  recipe.write_file(folder .. "/bind.sh", launcher(lease))
  recipe.write_file(folder .. "/resources.json", resource_spec(lease, slots))
  return { "--resource-spec-file", folder .. "/resources.json" }, { WFRUN_CTEST_DEVICES = folder }
end

return M
