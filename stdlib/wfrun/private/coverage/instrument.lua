-- `coverage.instrument`: stands in for the compilers on the PATH. A build's own files often overwrite CFLAGS.
local transfer = require("wfrun.private.coverage.transfer")

local M = {}

-- The compiler gets the PATH without the stand-ins, where ccache would find them again. A probe is left as it is:
-- its notes would name a source that is gone.
local STAND_IN = [[
#!/bin/sh
rest=:$PATH: own=:${0%/*}:
rest=${rest%%"$own"*}:${rest#*"$own"} rest=${rest#:}
PATH=${rest%:}
for word; do
  case $word in - | /dev/null | -E | -M | -MM | conftest*) exec "${0##*/}" "$@" ;; esac
done
exec "${0##*/}" "$@" --coverage
]]

local INSTALL = [[
cat > "$0/stand-in" && chmod +x "$0/stand-in" || exit
for name; do
  if command -v -- "$name" > /dev/null; then ln -f "$0/stand-in" "$0/$name" || exit; fi
done]]

---@param ctx wfrun.Context
---@param options table<string, any>
function M.run(ctx, options)
  local folder = transfer.empty_folder(ctx, "coverage-bin")
  ctx:sh({ "sh", "-c", INSTALL, folder, table.unpack(options.compilers) }, { stdin = STAND_IN })
  local path = assert(os.getenv("PATH"))
  if not path:find(folder .. ":", 1, true) then ctx:setenv("PATH", folder .. ":" .. path) end
end

return M
