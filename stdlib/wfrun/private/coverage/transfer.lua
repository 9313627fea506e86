-- Takes counts from the cells that collect them to the job that reports. A cell's artifact holds NAME.info, and under
-- sources/ the files that it counts: the reporting job may have no checkout, and some sources are generated.
local gcovr_json = require("wfrun.private.coverage.gcovr_json")
local recipe = require("wfrun.recipe")
local shell = require("wfrun.private.coverage.shell")
local tracefile = require("wfrun.private.coverage.tracefile")
local workspace = require("wfrun.private.coverage.workspace")

local M = {}

---An lcov file without records could not be told from one that is cut, so it gets an empty one.
---@param counts wfrun.Counts
---@return string
local function as_lcov(counts)
  return next(counts) and tracefile.write(counts, true) or "end_of_record\n"
end

---@param ctx wfrun.Context
---@param counts wfrun.Counts
---@param sources table<string, string> The file for each of their paths.
function M.upload(ctx, counts, sources)
  local cell, cells = (ctx.strategy["job-index"] or 0) + 1, ctx.strategy["job-total"] or 1
  local name = ("counts.%s.%s.%d-of-%d"):format(ctx.github.job, ctx.github.action, cell, cells)
  local folder = shell.empty_folder(ctx, name)
  shell.make_folders(ctx, folder .. "/sources", counts)
  for path, file in next, counts do
    if path:find("[\r\n]") then error(("lcov's format cannot hold the name %q"):format(path), 0) end
    local text = next(file.lines) and recipe.read_file(sources[path])
    if text then recipe.write_file(folder .. "/sources/" .. path, text) end
  end
  recipe.write_file(("%s/%s.info"):format(folder, name), as_lcov(counts))
  ctx:upload({ name = name, path = folder, if_no_files_found = "error" })
end

---A shard that is left out would only lower the figure, or drop whole files from it.
---@param names string[]
local function check_whole(names)
  local present = {}
  for _, name in ipairs(names) do
    present[name] = true
  end
  if #names == 0 then error("no job has collected counts: add coverage.collect() after the tests", 0) end
  for _, name in ipairs(names) do
    local job, cells = name:match("^counts%.(.*)%.%d+%-of%-(%d+)$")
    for cell = 1, tonumber(cells) or 0 do
      if not present[("counts.%s.%d-of-%s"):format(job, cell, cells)] then
        error(("the counts of %s's cell %d of %s are missing"):format(job:match("[^.]*"), cell, cells), 0)
      end
    end
  end
end

---Gives the lcov text for the gcovr JSON that release 0.1.0 stored in its place, and writes it beside that.
---@param stem string Both files' path, without the extension.
---@param name string
---@return string
local function migrate(stem, name)
  local text, counts = recipe.read_file(stem .. ".json"), {}
  if not text then error(("the artifact %s holds no counts: run the job that collects them again"):format(name), 0) end
  gcovr_json.read(text, name, function(path)
    return tracefile.file(counts, workspace.resolve("", path):sub(2))
  end)
  text = as_lcov(counts)
  recipe.write_file(stem .. ".info", text)
  return text
end

---Adds up all cells' counts. Raises if any are missing.
---@param ctx wfrun.Context
---@return wfrun.Counts
---@return string folder With the cells' lcov files and `sources`.
function M.download(ctx)
  local folder, counts, has_lines = shell.empty_folder(ctx, "counts"), {}, {}
  local names = ctx:download({ pattern = "counts.*-of-*", path = folder, merge_multiple = true })
  check_whole(names)
  for _, name in ipairs(names) do
    local stem = folder .. "/" .. name
    local text = recipe.read_file(stem .. ".info") or migrate(stem, name)
    tracefile.read(text, name, function(path)
      if workspace.resolve("", path) ~= "/" .. path then
        error(("%s: %s is not in the repository"):format(name, path), 0)
      end
      return tracefile.file(counts, path)
    end)
    local job = not name:find("%-of%-1$") and name:match("^counts%.([^.]*)") -- a single cell has warned itself
    if job then has_lines[job] = has_lines[job] or text:find("\nDA:", 1, true) ~= nil end
  end
  for job, is_measured in pairs(has_lines) do
    if not is_measured then
      print(("::warning::No cell of %s has measured a line, so it adds no coverage"):format(job))
    end
  end
  return counts, folder
end

return M
