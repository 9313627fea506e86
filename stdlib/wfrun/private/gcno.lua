-- Changes the paths in a .gcno file, the notes that gcc and clang write for gcov. gcov has no option for that.
--
-- The file is a header and then records of a tag, a length and a body. A string is a length and text that ends in a
-- NUL. Lengths count bytes from the format of gcc 12 on, and before that words of four bytes, with padding.
local M = {}

local MAGIC = 0x67636e6f
local FUNCTION, LINES = 0x01000000, 0x01450000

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

---Passes each string in `body` that is an absolute path through `move`.
---@param body string
---@param unit integer
---@param move fun(path: string): string
---@return string
local function move_strings(body, unit, move)
  local parts, copied = {}, 1
  local start = body:find("/", 5, true)
  while start do
    local path = body:match("^[^\0]*", start)
    local old = with_length(path .. "\0", unit)
    if body:sub(start - 4, start + #old - 5) == old then
      parts[#parts + 1] = body:sub(copied, start - 5) .. with_length(move(path) .. "\0", unit)
      copied = start - 4 + #old
    end
    start = body:find("/", math.max(start + 1, copied + 4), true)
  end
  return table.concat(parts) .. body:sub(copied)
end

---Gives the notes with each absolute path as `move` has it. Raises if they are cut short or are no notes.
---@param notes string
---@param move fun(path: string): string
---@return string
function M.move_paths(notes, move)
  local magic, version = string.unpack("I4I4", notes)
  if magic ~= MAGIC then error("it does not hold gcov's notes", 0) end
  local major = major_of(version)
  local unit = major >= 12 and 1 or 4
  local at = 13 -- past the magic number, the version and the stamp
  if major >= 12 then at = at + 4 end -- a checksum
  if major >= 9 then at = at + 4 + string.unpack("I4", notes, at) * unit end -- the compiler's working folder
  if major >= 8 then at = at + 4 end -- a flag
  local parts = { move_strings(notes:sub(1, at - 1), unit, move) }
  while at <= #notes do
    local tag, length = string.unpack("I4I4", notes, at)
    local body = notes:sub(at + 8, at + 7 + length * unit)
    if #body < length * unit then error("it is cut short", 0) end
    at = at + 8 + #body
    if tag == FUNCTION or tag == LINES then body = move_strings(body, unit, move) end
    parts[#parts + 1] = string.pack("I4", tag) .. with_length(body, unit)
  end
  return table.concat(parts)
end

return M
