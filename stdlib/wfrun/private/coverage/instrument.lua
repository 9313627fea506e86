-- `coverage.instrument`: stands in for the compilers on the PATH. A build's own files often overwrite CFLAGS.
local quoted = require("wfrun.private.shell_word").quoted
local recipe = require("wfrun.recipe")
local shell = require("wfrun.private.coverage.shell")

local M = {}

-- Follows the variables `compiler` and `own`. The compiler gets the PATH without the stand-ins, where ccache would find
-- them again. A probe is left as it is: its notes would name a source that is gone.
local STAND_IN = [[
case $PATH in *"$own:"*) PATH=${PATH%%"$own:"*}${PATH#*"$own:"} ;; esac
for word; do
  case $word in - | /dev/null | -E | -M | -MM | conftest*) exec "$compiler" "$@" ;; esac
done
exec "$compiler" "$@" --coverage
]]

---@param ctx wfrun.Context
---@param options table<string, any>
function M.run(ctx, options)
  local folder, made = shell.empty_folder(ctx, "coverage-bin"), {}
  for _, name in ipairs(options.compilers) do
    local compiler = shell.find_program(ctx, name)
    if compiler then
      made[#made + 1] = folder .. "/" .. name
      local start = ("#!/bin/sh\ncompiler=%s own=%s\n"):format(quoted(compiler), quoted(folder))
      recipe.write_file(made[#made], start .. STAND_IN)
    end
  end
  if #made == 0 then error("there is no compiler on the PATH: " .. table.concat(options.compilers, ", "), 0) end
  ctx:sh(recipe.concat({ "chmod", "+x" }, made))
  local path = assert(os.getenv("PATH"))
  if not path:find(folder .. ":", 1, true) then ctx:setenv("PATH", folder .. ":" .. path) end
end

return M
