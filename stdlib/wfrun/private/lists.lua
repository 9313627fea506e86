-- Lists as workflows write them: they may nest, and hold `false` for what is left out.
local M = {}

local MAX_DEPTH = 100

---The positions that a table uses, in order. Unlike `ipairs` and `#`, it sees past a `nil`.
---@param value table
---@return integer[]? positions `nil` if it has any other key.
local function positions_in(value)
  local positions = {}
  for key in pairs(value) do
    if math.type(key) ~= "integer" or key < 1 then return nil end
    positions[#positions + 1] = key
  end
  return positions
end

---@param value any
---@return boolean
function M.is_list(value)
  return type(value) == "table" and positions_in(value) ~= nil
end

---Calls `visit` for each item of a list and of the lists in it, but not for `false`.
---@param list table
---@param path string What the list is called in a message.
---@param visit fun(item: any)
---@param fault fun(message: string) Is told of each hole.
---@param is_list? fun(value: any): boolean Tells an inner list from an item.
function M.walk(list, path, visit, fault, is_list)
  local open = {}
  local function walk(inner, inner_path, depth)
    if open[inner] or depth > MAX_DEPTH then
      return fault(path .. " is nested deeper than 100 levels, or holds itself")
    end
    open[inner] = true
    local expected = 1
    for _, position in ipairs(positions_in(inner) or {}) do
      local item = inner[position]
      if position ~= expected then
        fault(("%s[%d] is nil, which leaves a hole in the list"):format(inner_path, expected))
      end
      expected = position + 1
      if (is_list or M.is_list)(item) then
        walk(item, ("%s[%d]"):format(inner_path, position), depth + 1)
      elseif item then
        visit(item)
      end
    end
    open[inner] = nil
  end
  walk(list, path, 1)
end

return M
