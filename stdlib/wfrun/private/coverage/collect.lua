-- `coverage.collect`: finds a cell's coverage files, has each kind read by its tool, and uploads the counts.
local core = require("wfrun.private.core")
local gcov = require("wfrun.private.coverage.gcov")
local llvm = require("wfrun.private.coverage.llvm")
local python = require("wfrun.private.coverage.python")
local recipe = require("wfrun.recipe")
local shell = require("wfrun.private.coverage.shell")
local tracefile = require("wfrun.private.coverage.tracefile")
local transfer = require("wfrun.private.coverage.transfer")
local workspace = require("wfrun.private.coverage.workspace")

local M = {}

---What the readers of each kind of file work with.
---@class wfrun.CoverageCell
---@field ctx wfrun.Context
---@field workspace wfrun.Workspace
---@field scratch string An empty folder.
---@field file_for fun(path: string, folders: string[]): wfrun.FileCounts? As `Workspace:locate`, but gives the counts.

---@alias wfrun.CoverageFiles table<"gcov"|"llvm"|"python"|"lcov"|"unwanted", string[]> The last are gcov's.

local BY_EXTENSION = { gcno = "gcov", gcda = "gcov", profraw = "llvm", profdata = "llvm", lcov = "lcov" }
local BY_NAME = { [".coverage"] = "python", ["lcov.info"] = "lcov", ["coverage.info"] = "lcov" }
local SQLITE = "SQLite format 3"

---@param path string
---@param size integer
---@return string
local function start_of(path, size)
  local file = assert(io.open(path, "rb"))
  local start = file:read(size) or ""
  file:close()
  return start
end

---@param path string
---@return boolean
local function is_database(path)
  local start = start_of(path, #SQLITE)
  return start == SQLITE:sub(1, #start)
end

---True also of a file that is cut within its first tag. lcov 2 may start with comments.
---@param path string
---@return boolean
local function is_lcov(path)
  local start = "\n" .. start_of(path, 4096):gsub("^\239\187\191", "")
  local tag = start:match("\n([^#%s]%S?%S?)")
  if not tag then return start == "\n" end
  return tag == ("TN:"):sub(1, #tag) or tag == ("SF:"):sub(1, #tag)
end

---Tells the coverage files among a workspace's by their names, and where those are used for more, by their starts.
---@param path string
---@param data_name string That of coverage.py's data file.
---@return string? kind
local function kind_of(path, data_name)
  local name = workspace.name(path)
  local extension = name:match(".*%.(.*)")
  if extension == "profdata" then return nil end -- made from the profiles
  if (name .. "."):sub(1, #data_name + 1) == data_name .. "." and not name:find("%-journal$") and is_database(path) then
    return "python"
  end
  if extension == "info" and is_lcov(path) then return "lcov" end
  return BY_EXTENSION[extension] or BY_NAME[name]
end

---A file that came with the source is a fixture, or is left from a run by hand.
---@param files wfrun.Workspace
---@param path string
---@return boolean
local function is_from_source(files, path)
  local relative = workspace.within(files.checkout, path)
  local text = relative and core.read_source(relative)
  return text ~= nil and text == recipe.read_file(path)
end

---@param files wfrun.Workspace
---@return wfrun.CoverageFiles
local function search(files)
  local found = { gcov = {}, llvm = {}, python = {}, lcov = {}, unwanted = {} }
  local data_name = workspace.name(os.getenv("COVERAGE_FILE") or ".coverage")
  for _, path in ipairs(files.files) do
    local kind = workspace.within(files.cwd, path) and kind_of(path, data_name)
    if kind and is_from_source(files, path) then
      print(("Passed over %s: it came with the source, and 'files' does not name it."):format(files:relative(path)))
      if kind == "gcov" then table.insert(found.unwanted, path) end
    elseif kind and not path:find("%.gcda$") then
      table.insert(found[kind], path)
    end
  end
  return found
end

---@param files wfrun.Workspace
---@param patterns string[]
---@return wfrun.CoverageFiles
local function named(files, patterns)
  local ctx, found = files.ctx, { gcov = {}, llvm = {}, python = {}, lcov = {}, unwanted = {} }
  -- A shard may have had no tests.
  for _, pattern in ipairs(ctx.matrix.num_shards and {} or patterns) do
    if not pattern:find("^!") and #ctx:glob(pattern) == 0 then error("no coverage file matches " .. pattern, 0) end
  end
  local is_named = {}
  for _, path in ipairs(ctx:glob(patterns)) do
    local kind = BY_EXTENSION[path:match(".*%.(.*)")] or BY_NAME[workspace.name(path)]
    kind = kind or is_database(path) and "python" or "lcov"
    local full = workspace.resolve(files.cwd, kind == "gcov" and path:sub(1, -3) .. "no" or path)
    if not is_named[full] then table.insert(found[kind], full) end
    is_named[full] = true
  end
  for _, path in ipairs(#found.gcov > 0 and files.files or {}) do
    local stem = path:match("(.*)%.gcno$") or path:match("(.*)%.gcda$")
    if stem and not is_named[stem .. ".gcno"] then table.insert(found.unwanted, path) end
  end
  return found
end

---gcovr makes its own search, and has no option to pass over a file.
---@param cell wfrun.CoverageCell
---@param found wfrun.CoverageFiles
---@param args any[]
local function read_gcov(cell, found, args)
  for _, path in ipairs(found.unwanted) do
    assert(os.rename(path, path .. ".hidden"))
  end
  local is_read, problem = pcall(gcov.read, cell, found.gcov, args)
  for _, path in ipairs(found.unwanted) do
    assert(os.rename(path .. ".hidden", path))
  end
  if not is_read then error(problem, 0) end
end

---An lcov file beside a tool's own counts was mostly made from them, so it adds only the sources that they lack.
---@param cell wfrun.CoverageCell
---@param paths string[]
---@param counts wfrun.Counts
local function read_lcov(cell, paths, counts)
  local is_known = {}
  for _, file in next, counts do
    is_known[file] = true
  end
  for _, path in ipairs(paths) do
    local folders = recipe.concat(cell.workspace:folders_above(path), { cell.workspace.cwd })
    if not workspace.within(cell.workspace.top, path) then folders = { cell.workspace.cwd } end
    tracefile.read(assert(recipe.read_file(path)), cell.workspace:relative(path) or path, function(source)
      local file = cell.file_for(source, folders)
      return not is_known[file] and file or nil
    end)
  end
end

---@param ctx wfrun.Context
---@param options table<string, any>
function M.run(ctx, options)
  if recipe.only_tests() then return print("Coverage is not measured, since only some tests ran.") end
  local files, counts = workspace.survey(ctx), {}
  ---@type wfrun.CoverageCell
  local cell = {
    ctx = ctx,
    workspace = files,
    scratch = shell.empty_folder(ctx, "coverage-" .. ctx.github.action),
    file_for = function(path, folders)
      local relative = files:locate(path, folders)
      return relative and tracefile.file(counts, relative)
    end,
  }
  local found = options.files and named(files, options.files) or search(files)
  for _, path in ipairs(recipe.concat(found.python, found.lcov)) do
    core.note_report(path) -- a warm run knows only their usual names
  end
  local is_empty = #found.llvm + #found.python + #found.lcov == 0
  -- gcovr also finds notes behind links, and where its arguments or settings point.
  if #found.gcov > 0 or options.args or is_empty and not options.files and shell.find_program(ctx, "gcovr") then
    read_gcov(cell, found, options.args or {})
  end
  if #found.llvm > 0 then llvm.read(cell, found.llvm) end
  if #found.python > 0 then python.read(cell, found.python, options.python) end
  read_lcov(cell, found.lcov, counts)
  if not tracefile.has_lines(counts) then
    -- A shard may have had no tests. The report warns if none has counts.
    print(
      ((ctx.matrix.num_shards or 1) > 1 and "" or "::warning::")
        .. "This job has measured no lines, so it adds no coverage"
    )
  end
  transfer.upload(ctx, counts, files.sources)
end

return M
