-- Spares gcovr the repeats in notes without counts, of which a shard has many. A header's functions, or an included
-- source's, are in the notes of each object that has them. Where the same records are read from other notes, those
-- without counts add nothing, so gcov gets a copy that lacks them.
local gcno = require("wfrun.private.gcno")
local recipe = require("wfrun.recipe")
local shell = require("wfrun.private.coverage.shell")

local M = {}

-- Beyond this many bytes of records, no more are remembered.
local MOST_REMEMBERED = 64 * 1024 * 1024

-- Stands in for gcov. gcovr names the notes first, by their absolute path, and then their folder.
local GCOV = [[
copies=${0%/*}/notes copy= last=
for word; do
  shift
  case $word in *.gcno) if [ -e "$copies$word" ]; then copy=$copies$word word=$copy; fi ;; esac
  if [ -n "$copy" ] && [ "$last" = --object-directory ]; then word=${copy%/*}; fi
  set -- "$@" "$word"
  last=$word
done
exec "$@"
]]

---@class wfrun.UnrunNotes
---@field folder string
---@field paths string[] The notes without counts.
---@field is_read table<string, boolean> The records of a source's functions that gcovr gets anyway.
---@field size integer Of those.
local Unrun = {}
Unrun.__index = Unrun

---@param folder string For the copies.
---@return wfrun.UnrunNotes
function M.new(folder)
  return setmetatable({ folder = folder, paths = {}, is_read = {}, size = 0 }, Unrun)
end

---Gives the records of each source's functions, without their ids, after what tells where that source is.
---@param path string
---@param bytes string
---@param notes wfrun.GcovNotes
---@return table<string, string>
local function records_by_source(path, bytes, notes)
  local records = {}
  for _, noted in ipairs(notes.functions) do
    records[noted.source] = records[noted.source] or { noted.source:find("^/") and "" or notes.folder or path }
    table.insert(records[noted.source], bytes:sub(noted.first + 12, noted.last))
  end
  for source, parts in next, records do
    records[source] = table.concat(parts, "\0")
  end
  return records
end

---@param self wfrun.UnrunNotes
---@param records table<string, string>
local function remember(self, records)
  for _, text in next, records do
    if not self.is_read[text] and self.size < MOST_REMEMBERED then
      self.is_read[text], self.size = true, self.size + #text
    end
  end
end

---@param path string
---@param bytes string
---@param notes wfrun.GcovNotes
---@param is_counted table<integer, true>? The ids of the functions in its counts, if it has any.
function Unrun:add(path, bytes, notes, is_counted)
  if not is_counted then return table.insert(self.paths, path) end
  local records = records_by_source(path, bytes, notes)
  for _, noted in ipairs(notes.functions) do
    if not is_counted[noted.id] then records[noted.source] = nil end -- gcov passes over such a function
  end
  remember(self, records)
end

---@param self wfrun.UnrunNotes
---@param path string
---@return string? copy nil if nothing in the notes is a repeat.
local function without_repeats(self, path)
  local bytes = assert(recipe.read_file(path))
  local notes = gcno.read_notes(bytes)
  local records, parts, copied = records_by_source(path, bytes, notes), {}, 1
  for _, noted in ipairs(notes.functions) do
    if self.is_read[records[noted.source]] then
      parts[#parts + 1], copied = bytes:sub(copied, noted.first - 1), noted.last + 1
    end
  end
  remember(self, records)
  return #parts > 0 and table.concat(parts) .. bytes:sub(copied) or nil
end

---Writes the copies.
---@param ctx wfrun.Context
---@param gcov string The command, as gcovr takes it.
---@return string command One that reads the copies in place of their notes.
function Unrun:shorten(ctx, gcov)
  local copies = {}
  for _, path in ipairs(self.paths) do
    copies[path:sub(2)] = without_repeats(self, path)
  end
  if not next(copies) then return gcov end
  shell.make_folders(ctx, self.folder .. "/notes", copies)
  for path, copy in next, copies do
    recipe.write_file(self.folder .. "/notes/" .. path, copy)
  end
  recipe.write_file(self.folder .. "/gcov", GCOV)
  return ("sh %s %s"):format(shell.quoted(self.folder .. "/gcov"), gcov)
end

return M
