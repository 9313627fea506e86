-- Makes a build from another job work in this one. Each job has a workspace of its own, and a build holds that path
-- in CMake's files, in its programs' search paths for libraries, in gcov's notes, and as the place for gcov's counts.
local gcno = require("wfrun.private.gcno")
local recipe = require("wfrun.recipe")

local M = {}

-- The folder above a workspace's two: _work on the host, work in a sandbox and __w in a container.
local WORK = "/_*w[ork]*/"

-- A search path cannot grow inside its file, so the new one is relative, which is shorter.
local RPATH_SCRIPT = [[
file(STRINGS "${LIST}" programs ENCODING UTF-8)
foreach(program IN LISTS programs)
  set(rpath "")
  set(runpath "")
  file(READ_ELF "${program}" RPATH rpath RUNPATH runpath CAPTURE_ERROR not_elf)
  string(FIND "${rpath}${runpath}" "${OLD}" found)
  if(found GREATER -1)
    get_filename_component(folder "${program}" DIRECTORY)
    file(RELATIVE_PATH up "${folder}" "${NEW}")
    string(REPLACE "${OLD}" "$ORIGIN/${up}" moved "${rpath}${runpath}")
    string(REPLACE ";" ":" moved "${moved}")
    file(RPATH_SET FILE "${program}" NEW_RPATH "${moved}")
  endif()
endforeach()
]]

---@param ctx wfrun.Context
---@param dir string
---@return string path Absolute, and through no link.
local function real_path(ctx, dir)
  return ctx:sh({ "pwd", "-P" }, { cwd = dir, capture = true }).stdout:sub(1, -2)
end

M.real_path = real_path

---@param ctx wfrun.Context
---@param dir string
---@param ... string The tests of `find`.
---@return string[] paths Absolute.
local function find_files(ctx, dir, ...)
  local command = recipe.concat({ "find", real_path(ctx, dir), "-type", "f" }, { ... }, { "-print0" })
  local paths = {}
  for path in ctx:sh(command, { capture = true }).stdout:gmatch("[^\0]+") do
    paths[#paths + 1] = path
  end
  return paths
end

---@param text string
---@return string pattern
local function literal(text)
  return (text:gsub("%p", "%%%0"))
end

---Has the programs that later steps run, and those given the result, write their counts under this workspace. A
---`GCOV_PREFIX` that is set already stands.
---@param ctx wfrun.Context
---@param old string The workspace in which they were built.
---@return table<string, string> env
local function redirect_counts(ctx, old)
  if os.getenv("GCOV_PREFIX") then return {} end
  local env = { GCOV_PREFIX = ctx.github.workspace, GCOV_PREFIX_STRIP = tostring(select(2, old:gsub("/", ""))) }
  for name, value in pairs(env) do
    ctx:setenv(name, value)
  end
  return env
end

---Splits a path in any job's workspace of this repository, since all of those end alike.
---@param ctx wfrun.Context
---@param path string
---@return string? workspace
---@return string? rest Empty, or from a slash on.
function M.split_workspace(ctx, path)
  local name = ctx.github.workspace:match("[^/]+$")
  return path:match("^(.*" .. WORK .. literal(name .. "/" .. name) .. ")(%f[/\0].*)")
end

---Has programs with clang's source-based coverage add to a profile each. By default they overwrite the same one.
---@param ctx wfrun.Context
function M.keep_profiles(ctx)
  if not os.getenv("LLVM_PROFILE_FILE") then
    ctx:setenv("LLVM_PROFILE_FILE", ctx.github.workspace .. "/default_%m.profraw")
  end
end

---Points the notes under the working folder at this workspace's sources.
---@param ctx wfrun.Context
---@return string? old The other workspace that they named, if any did.
function M.notes(ctx)
  local new, old = real_path(ctx, ctx.github.workspace), nil
  local name = ctx.github.workspace:match("[^/]+$")
  local function move(path)
    local workspace, rest = M.split_workspace(ctx, path)
    if not workspace or workspace == new or workspace == ctx.github.workspace then return path end
    old = workspace
    return new .. rest
  end
  for _, path in ipairs(find_files(ctx, ".", "-name", "*.gcno", "-size", "+0")) do
    local notes = assert(recipe.read_file(path))
    if notes:find(name .. "/" .. name, 1, true) then
      local is_whole, moved = pcall(gcno.move_paths, notes, move)
      if not is_whole then error(("%s cannot be read: %s"):format(path, moved), 0) end
      if moved ~= notes then recipe.write_file(path, moved) end
    end
  end
  return old
end

---Has the programs that later steps run write their counts beside the notes under the working folder.
---@param ctx wfrun.Context
function M.counts(ctx)
  -- Clang's notes may hold no absolute path. If theirs was not as deep as this one, `collect` finds the counts.
  redirect_counts(ctx, M.notes(ctx) or real_path(ctx, ctx.github.workspace))
  M.keep_profiles(ctx)
end

---Otherwise a program would not start, or would load the machine's copy of the library that it is to test.
---@param ctx wfrun.Context
---@param dir string
---@param old string
local function move_search_paths(ctx, dir, old)
  local programs = find_files(ctx, dir, "(", "-perm", "-u+x", "-o", "-name", "*.so", "-o", "-name", "*.so.*", ")")
  local list, script = os.tmpname(), os.tmpname()
  recipe.write_file(list, table.concat(programs, "\n"))
  recipe.write_file(script, RPATH_SCRIPT)
  local new = real_path(ctx, ctx.github.workspace)
  ctx:sh({ "cmake", "-DLIST=" .. list, "-DOLD=" .. old, "-DNEW=" .. new, "-P", script }, { capture = true })
end

---Moves a CMake build to this workspace, if another job made it.
---@param ctx wfrun.Context
---@param dir string
---@return table<string, string> env For the commands with which this step runs its programs.
function M.cmake_build(ctx, dir)
  local file, new = dir .. "/CTestTestfile.cmake", ctx.github.workspace
  local tests, name = recipe.read_file(file) or "", new:match("[^/]+$")
  local old = tests:match("\n# Build directory: ([^\n]*" .. WORK .. literal(name .. "/" .. name) .. ")%f[/\n]")
  local settings = recipe.read_file(dir .. "/CMakeCache.txt") or ""
  if settings:find("-fcoverage-mapping", 1, true) then M.keep_profiles(ctx) end
  -- The programs still name their first workspace when a step that has moved the rest is run again.
  local compiled_in = tests:match("\n# wfrun: compiled in ([^\n]*)")
  if old and old ~= new then
    for _, path in ipairs(find_files(ctx, dir, "-name", "*.cmake")) do
      local text, count = assert(recipe.read_file(path)):gsub(literal(old), (new:gsub("%%", "%%%%")))
      if count > 0 then recipe.write_file(path, text) end
    end
    move_search_paths(ctx, dir, old)
    if not compiled_in then
      recipe.write_file(file, ("%s\n# wfrun: compiled in %s\n"):format(recipe.read_file(file), old))
    end
    compiled_in = compiled_in or old
  end
  if not compiled_in or #find_files(ctx, dir, "-name", "*.gcno") == 0 then return {} end
  return redirect_counts(ctx, compiled_in)
end

return M
