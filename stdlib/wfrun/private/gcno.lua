-- The layout of gcov's files: the notes (.gcno) that gcc and clang write, and the counts (.gcda) that a program adds.
-- gcov has no option to change their paths, and reads on past a cut. What the records count is left to gcov.
--
-- A file is a header and then records of a tag, a length and a body. A string is a length and text that ends in a
-- NUL. Lengths count bytes from the format of gcc 12 on, and before that words of four bytes, with padding.
local M = {}

local NOTES, COUNTS = 0x67636e6f, 0x67636461
local FUNCTION, BLOCKS, ARCS, LINES = 0x01000000, 0x01410000, 0x01430000, 0x01450000

---@param version integer Four characters: "B22*" is 12.2, and "408*" is 4.8.
---@return integer
local function major_of(version)
  local first, second = string.pack(">I4", version):byte(1, 2)
  if first < ("A"):byte() then return first - ("0"):byte() end
  return (first - ("A"):byte()) * 10 + second - ("0"):byte()
end

---@param text string
---@param unit integer The bytes that a length counts as one.
---@return string
local function with_length(text, unit)
  text = text .. ("\0"):rep(-#text % unit)
  return string.pack("I4", math.floor(#text / unit)) .. text
end

---Makes a function that passes each string in a record's body that is an absolute path through `move`. Nearly every
---record names one of a few paths, so it remembers them.
---@param unit integer
---@param move fun(path: string): string
---@return fun(body: string): string
local function string_mover(unit, move)
  local before, after = {}, {}
  return function(body)
    local start = body:find("/", 5, true)
    while start do
      local path, from = body:match("^[^\0]*", start), start + 1
      before[path] = before[path] or with_length(path .. "\0", unit)
      local old = before[path]
      if body:sub(start - 4, start + #old - 5) == old then
        after[path] = after[path] or with_length(move(path) .. "\0", unit)
        body, from = body:sub(1, start - 5) .. after[path] .. body:sub(start + #old - 4), start + #after[path]
      end
      start = body:find("/", from, true)
    end
    return body
  end
end

---@class wfrun.GcovHeader
---@field major integer The gcc whose format this is.
---@field unit integer The bytes that a length counts as one.
---@field stamp integer The same in notes and in the counts of their program.
---@field size integer
---@field folder? string Where the compiler ran.

---@param bytes string
---@param at integer
---@param unit integer
---@return string text
---@return integer after
local function string_at(bytes, at, unit)
  local size = string.unpack("I4", bytes, at) * unit
  return bytes:sub(at + 4, at + 3 + size):match("^[^\0]*"), at + 4 + size
end

---@param bytes string
---@param expected integer NOTES or COUNTS.
---@return wfrun.GcovHeader
local function read_header(bytes, expected)
  if #bytes < 12 then error("it is cut short", 0) end
  local magic, version, stamp, at = string.unpack("I4I4I4", bytes)
  if magic ~= expected then error("it is not one of gcov's files", 0) end
  local major = major_of(version)
  local header = { major = major, unit = major >= 12 and 1 or 4, stamp = stamp }
  if major >= 12 then at = at + 4 end -- a checksum
  if magic == NOTES and major >= 9 then
    if at + 3 > #bytes then error("it is cut short", 0) end
    header.folder, at = string_at(bytes, at, header.unit)
  end
  if magic == NOTES and major >= 8 then at = at + 4 end -- a flag
  header.size = at - 1
  if header.size > #bytes then error("it is cut short", 0) end
  return header
end

---Iterates over the records: each one's tag, and the positions of its first and last byte.
---@param bytes string
---@param header wfrun.GcovHeader
---@return fun(): integer?, integer, integer
local function records(bytes, header)
  local at = header.size + 1
  return function()
    local first = at
    if first > #bytes then return nil, first, first end
    if first + 3 == #bytes and bytes:sub(first) == "\0\0\0\0" then -- gcc's end of the counts
      at = first + 4
      return 0, first, #bytes
    end
    if first + 7 > #bytes then error("it is cut short", 0) end
    local tag, length = string.unpack("I4i4", bytes, first)
    at = first + 8 + math.max(length, 0) * header.unit -- a negative length stands for counts of 0
    if at - 1 > #bytes then error("it is cut short", 0) end
    return tag, first, at - 1
  end
end

---Gives the notes with each absolute path as `move` has it. Raises if they are cut short or are no notes.
---@param notes string
---@param move fun(path: string): string
---@return string
function M.move_paths(notes, move)
  local header = read_header(notes, NOTES)
  local move_strings = string_mover(header.unit, move)
  local parts, copied = { move_strings(notes:sub(1, header.size)) }, header.size
  for tag, first, last in records(notes, header) do
    if tag == FUNCTION or tag == LINES then
      local body = with_length(move_strings(notes:sub(first + 8, last)), header.unit)
      parts[#parts + 1], copied = notes:sub(copied + 1, first + 3) .. body, last
    end
  end
  return table.concat(parts) .. notes:sub(copied + 1)
end

---@class wfrun.GcovNotes: wfrun.GcovHeader
---@field functions { id: integer, source: string }[]
---@field is_clangs boolean Only clang ends its notes with an empty record.

---Lists the functions in the notes. Raises if they are cut short or are no notes.
---@param notes string
---@return wfrun.GcovNotes
function M.read_notes(notes)
  local read = read_header(notes, NOTES) --[[@as wfrun.GcovNotes]]
  local functions, last_tag = {}, nil
  for tag, first in records(notes, read) do
    if tag == FUNCTION then
      local _, after_name = string_at(notes, first + 20, read.unit) -- past its id and two checksums
      local source = string_at(notes, after_name + (read.major >= 8 and 4 or 0), read.unit)
      functions[#functions + 1] = { id = string.unpack("I4", notes, first + 8), source = source }
    end
    last_tag = tag
  end
  if last_tag == FUNCTION or last_tag == BLOCKS or last_tag == ARCS then error("it is cut short", 0) end -- lines follow
  read.functions, read.is_clangs = functions, last_tag == 0
  return read
end

---Gives the stamp of the counts and the ids of their functions. Raises if they are cut short or are no counts.
---@param counts string
---@return integer stamp
---@return integer[] ids
function M.read_counts(counts)
  local header, ids, last_tag = read_header(counts, COUNTS), {}, nil
  for tag, first, last in records(counts, header) do
    if tag == FUNCTION and last >= first + 11 then ids[#ids + 1] = string.unpack("I4", counts, first + 8) end
    last_tag = tag
  end
  if last_tag ~= 0 then error("it is cut short", 0) end
  return header.stamp, ids
end

return M
