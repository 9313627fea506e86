-- Reads as much of TOML as it takes to find a version in it: tables and strings.
local M = {}

---@class wfrun.TomlReader
---@field text string
---@field at integer
local Reader = {}
Reader.__index = Reader

---@param pattern string
---@return string? capture Or the whole match. The reader moves past it.
function Reader:take(pattern)
  local _, last, capture = self.text:find("^" .. pattern, self.at)
  if not last then return nil end
  local whole = self.text:sub(self.at, last)
  self.at = last + 1
  return capture or whole
end

---@param pattern string
---@return string text What it has matched.
function Reader:expect(pattern)
  local text = self:take(pattern)
  if text then return text end
  error(("line %d is not TOML"):format(select(2, self.text:sub(1, self.at - 1):gsub("\n", "")) + 1), 0)
end

function Reader:skip_blanks()
  while self:take("%s+") or self:take("#[^\n]*") do
  end
end

---@return string? text Its escapes are left as they are.
function Reader:string()
  local quote = self:take('"""') or self:take("'''") or self:take("[\"']")
  if not quote then return nil end
  local first = self.at
  while not self:take(quote) do
    if not (quote:find('"') and self:take("\\.")) then self:expect(".") end
  end
  if #quote == 3 then self:take(quote:sub(1, 1) .. "*") end
  return self.text:sub(first, self.at - #quote - 1)
end

---Reads a dotted key.
---@param inside table
---@return table holder The table that its last part is in.
---@return string name
function Reader:key(inside)
  self:take("[ \t]*")
  local name = self:string() or self:expect("[%w_-]+")
  self:take("[ \t]*")
  if not self:take("%.") then return inside, name end
  if type(inside[name]) ~= "table" then inside[name] = {} end
  return self:key(inside[name])
end

---@param inside table
function Reader:pair(inside)
  local holder, name = self:key(inside)
  self:expect("=[ \t]*")
  holder[name] = self:value()
end

---@return string|table|boolean value `true` for anything but a string or table.
function Reader:value()
  local opening = self:take("[%[{]")
  if not opening then return self:string() or self:expect("[^\n,#%]}]+") ~= nil end
  local items = {}
  self:skip_blanks()
  while not self:take("[%]}]") do
    if opening == "{" then
      self:pair(items)
    else
      items[#items + 1] = self:value()
    end
    self:skip_blanks()
    self:take(",")
    self:skip_blanks()
  end
  return items
end

---Raises if the text is not TOML. An array of tables reads as one table.
---@param text string
---@return table
function M.parse(text)
  local reader, root = setmetatable({ text = text:gsub("^\u{FEFF}", ""), at = 1 }, Reader), {}
  local current = root
  reader:skip_blanks()
  while reader.at <= #reader.text do
    if reader:take("%[%[?") then
      local holder, name = reader:key(root)
      if type(holder[name]) ~= "table" then holder[name] = {} end
      current = holder[name]
      reader:expect("%]%]?")
    else
      reader:pair(current)
    end
    reader:skip_blanks()
  end
  return root
end

return M
