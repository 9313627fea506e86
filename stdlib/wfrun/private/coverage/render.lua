-- Has gcovr, or else coverage.py, write the merged counts as Cobertura and HTML.
local python = require("wfrun.private.coverage.python")
local recipe = require("wfrun.recipe")
local scripts = require("wfrun.private.coverage.python_scripts")
local shell = require("wfrun.private.coverage.shell")
local tracefile = require("wfrun.private.coverage.tracefile")
local workspace = require("wfrun.private.coverage.workspace")

local M = {}

-- gcovr takes a higher count for a fault of gcov's.
local MOST = 0xffffffff
local FUNCTION = "function %s called %d returned 100%% blocks executed 100%%\n"

---Gives a file's counts as gcov prints them. Every gcovr reads that, whereas its JSON changes from release to release.
---Each line's text is a stand-in, so that gcovr excludes nothing a second time.
---@param source string
---@param file wfrun.FileCounts
---@return string
local function as_gcov_text(source, file)
  local out, functions_at = { "-:0:Source:" .. source }, {}
  for name, found in pairs(file.functions) do
    -- gcovr would take these for the compiler's own, and drop their lines.
    if not name:find("^__") and not name:find("^_GLOBAL__") then
      functions_at[found.line] = (functions_at[found.line] or "") .. FUNCTION:format(name, math.min(found.count, MOST))
    end
  end
  for line, count in pairs(file.lines) do
    local shown = count > 0 and math.min(count, MOST) or "#####"
    out[#out + 1] = ("%s%s:%d:code"):format(functions_at[line] or "", shown, line)
    local number = 0
    for _, taken in pairs(file.branches[line] or {}) do
      out[#out + 1], number = ("branch %d taken %d"):format(number, math.min(taken, MOST)), number + 1
    end
  end
  return table.concat(out, "\n") .. "\n"
end

---@param ctx wfrun.Context
---@param counts wfrun.Counts
---@param sources string
---@param outputs wfrun.CoverageOutputs
local function with_gcovr(ctx, counts, sources, outputs)
  local folder, number = shell.empty_folder(ctx, "counts-for-gcovr"), 0
  for path, file in next, counts do
    number = number + 1
    recipe.write_file(("%s/%d.gcov"):format(folder, number), as_gcov_text(sources .. "/" .. path, file))
  end
  local html = outputs.html and { "--html-details", outputs.html .. "/index.html", "--html-title", "Coverage" }
  local command = { "gcovr", "--use-gcov-files", "--source-encoding", "UTF-8", "--xml", outputs.cobertura }
  ctx:sh(recipe.concat(command, html, { "--", folder }), { cwd = sources, capture = "both" })
end

---XML holds neither stray bytes nor control characters, and gcovr drops a space at the end.
---@param path string
---@return string
local function shown_name(path)
  return (workspace.as_utf8(path):gsub("%c", "?"):gsub(" $", "?"))
end

---Both tools fail on some names, and on a source that is missing, as one that an lcov file names may be.
---@param ctx wfrun.Context
---@param counts wfrun.Counts
---@param sources string
---@return wfrun.Counts shown By the names that their sources now have.
local function prepare_sources(ctx, counts, sources)
  local shown = {}
  for path, file in next, counts do
    shown[shown_name(path)] = file
  end
  shell.make_folders(ctx, sources, shown)
  for path, file in next, counts do
    local text, last = recipe.read_file(sources .. "/" .. path) or "", 0
    for line in next, file.lines do
      last = math.max(last, line)
    end
    local lacking = last - select(2, text:gsub("[^\n]*\n?", ""))
    local filling = ("\n(no source)"):rep(lacking > 0 and lacking + 1 or 0):sub(text == "" and 2 or 1)
    if filling ~= "" or not shown[path] then recipe.write_file(sources .. "/" .. shown_name(path), text .. filling) end
  end
  return shown
end

---Absolute paths.
---@class wfrun.CoverageOutputs
---@field cobertura string
---@field html? string A folder.

---@param ctx wfrun.Context
---@param counts wfrun.Counts
---@param sources string The folder that has them.
---@param outputs wfrun.CoverageOutputs
---@param interpreter string[]? A Python that has coverage.py.
function M.write(ctx, counts, sources, outputs, interpreter)
  counts = prepare_sources(ctx, counts, sources)
  if not interpreter and shell.find_program(ctx, "gcovr") then
    with_gcovr(ctx, counts, sources, outputs)
  else
    interpreter = interpreter or python.find(ctx)
    if not interpreter then error("the HTML and Cobertura reports need gcovr or coverage.py in this job", 0) end
    local script, lcov = ctx.runner.temp .. "/render-coverage.py", ctx.runner.temp .. "/render-coverage.info"
    recipe.write_file(lcov, tracefile.write(counts))
    recipe.write_file(script, scripts.RENDER)
    local words = { script, sources, lcov, outputs.html or "", outputs.cobertura }
    ctx:sh(recipe.concat(interpreter, words), { capture = "both" })
  end
  -- Readers of the report have the sources in their checkout.
  local xml = assert(recipe.read_file(outputs.cobertura))
  recipe.write_file(outputs.cobertura, (xml:gsub("<source>[^<]*</source>", "<source>.</source>")))
end

return M
