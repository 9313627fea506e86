-- Quoting for the scripts that recipes write.
local M = {}

---Makes a text one word of a script.
---@param text string
---@return string
function M.quoted(text)
  return "'" .. text:gsub("'", [['\'']]) .. "'"
end

return M
