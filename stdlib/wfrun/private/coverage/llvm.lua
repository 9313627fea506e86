-- Reads the profiles of clang's source-based coverage through llvm-profdata and llvm-cov.
local recipe = require("wfrun.recipe")
local tracefile = require("wfrun.private.coverage.tracefile")

local M = {}

-- A profile does not name its program. Those that never ran are wanted too.
local PROGRAMS = [[find "$@" -type f \( -perm -u+x -o -name '*.so' -o -name '*.so.*' \) ! -path '*/CMakeFiles/*' \
  -exec sh -c 'for f; do if grep -q __llvm_covmap "$f"; then printf "%s\0" "$f"; fi; done' sh {} +]]

---@param cell wfrun.CoverageCell
---@return string[] words The first program, and each other one as an option.
local function programs(cell)
  local words, command = {}, recipe.concat({ "sh", "-c", PROGRAMS, "sh" }, cell.workspace.roots)
  for path in cell.ctx:sh(command, { capture = true }).stdout:gmatch("[^\0]+") do
    local file = assert(io.open(path, "rb"))
    if file:read(4) == "\127ELF" then words[#words + 1] = #words == 0 and path or "-object=" .. path end
    file:close()
  end
  return words
end

---@param cell wfrun.CoverageCell
---@param paths string[] The profiles.
function M.read(cell, paths)
  local ctx, objects = cell.ctx, programs(cell)
  if #objects == 0 then
    print("No program in the workspace was built with -fcoverage-mapping, so its profiles are not read.")
    return
  end
  local inputs = {}
  for index, path in ipairs(paths) do
    local file = assert(io.open(path, "rb"))
    local is_empty = not file:read(0) -- llvm-profdata passes over those
    file:close()
    if is_empty then error(("%s cannot be read: it is empty, so its program did not finish it"):format(path), 0) end
    inputs[index] = "1," .. path .. "\n"
  end
  local list, merged = cell.scratch .. "/profiles", cell.scratch .. "/merged.profdata"
  recipe.write_file(list, table.concat(inputs))
  local merge = { os.getenv("LLVM_PROFDATA") or "llvm-profdata", "merge", "-sparse", "-f", list, "-o", merged }
  recipe.set_repeat_command(merge)
  local result = ctx:sh(merge, { capture = "stderr", check = false })
  if result.code ~= 0 then error("a profile cannot be read, and may be cut short: " .. result.stderr, 0) end
  local export = { os.getenv("LLVM_COV") or "llvm-cov", "export", "-format=lcov", "-instr-profile=" .. merged }
  local output = cell.scratch .. "/llvm.info"
  ctx:sh(recipe.concat({ "sh", "-c", 'exec "$@" > "$0"', output }, export, objects))
  tracefile.read(assert(recipe.read_file(output)), "llvm-cov's output", function(path)
    return cell.file_for(path, { cell.workspace.cwd })
  end)
end

return M
