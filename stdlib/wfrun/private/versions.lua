-- Versions, and ranges of them as npm's semver reads them.
local M = {}

---@class wfrun.Version
---@field [integer] integer Up to three numbers.
---@field pre? string What marks a version before a release, in one spelling: "rc1", "ea".

local SHORT = { alpha = "a", beta = "b" }

---@param text string
---@return wfrun.Version? version Without the numbers that are left out or are wildcards.
function M.parse(text)
  local numbers, rest = text:gsub("%+.*", ""):match("^v?([%d.xX*]*)(.*)$")
  local version, open = {}, false
  for piece in numbers:gmatch("[^.]+") do
    if not piece:find("^%d+$") and not piece:find("^[xX*]$") then return nil end
    open = open or not tonumber(piece)
    if not open then version[#version + 1] = tonumber(piece) end
  end
  local word, number = rest:match("^%-?(%a+)%.?(%d*)$")
  if numbers == "" or rest ~= "" and not word then return nil end
  version.pre = word and (SHORT[word] or word) .. number
  return version
end

---@param a wfrun.Version
---@param b wfrun.Version
---@param places integer How many numbers count.
---@return integer
local function compare(a, b, places)
  for i = 1, places do
    if (a[i] or 0) ~= (b[i] or 0) then return (a[i] or 0) < (b[i] or 0) and -1 or 1 end
  end
  return 0
end

---@param a wfrun.Version
---@param b wfrun.Version
---@return boolean
function M.is_newer(a, b)
  local order = compare(a, b, 4)
  return order > 0 or order == 0 and b.pre ~= nil and (a.pre == nil or a.pre > b.pre)
end

---@param bound wfrun.Version
---@return integer places Up to the first number that is not 0.
local function significant(bound)
  local places = 1
  while places < #bound and bound[places] == 0 do
    places = places + 1
  end
  return math.min(places, #bound)
end

---@type table<string, fun(order: integer, version: wfrun.Version, bound: wfrun.Version): boolean>
local OPERATORS = {
  [""] = function(order, version, bound)
    return order == 0 and (not bound.pre or bound.pre == version.pre)
  end,
  [">"] = function(order)
    return order > 0
  end,
  [">="] = function(order)
    return order >= 0
  end,
  ["<"] = function(order)
    return order < 0
  end,
  ["<="] = function(order)
    return order <= 0
  end,
  ["^"] = function(order, version, bound)
    return order >= 0 and compare(version, bound, significant(bound)) == 0
  end,
  ["~"] = function(order, version, bound)
    return order >= 0 and compare(version, bound, math.min(#bound, 2)) == 0
  end,
}
OPERATORS["="], OPERATORS["=="] = OPERATORS[""], OPERATORS[""]
OPERATORS["~="], OPERATORS["~>"] = OPERATORS["~"], OPERATORS["~"]

---@param text string
---@return { test: function, bound: wfrun.Version }[]?
local function parse_terms(text)
  local terms = {}
  for word in text:gsub("(%S+)%s+%-%s+(%S+)", ">=%1 <=%2"):gsub("([<>=~^])%s+", "%1"):gmatch("%S+") do
    local operator, rest = word:match("^([<>=~^]*)(.*)$")
    local bound = M.parse(rest)
    if not OPERATORS[operator] or not bound then return nil end
    terms[#terms + 1] = { test = OPERATORS[operator], bound = bound }
  end
  return terms[1] and terms
end

---A version before a release is in a range only if the range names one, or with `early`.
---@param text string
---@param early? boolean
---@return (fun(version: wfrun.Version): boolean)? holds `nil` if the text is no range.
function M.range(text, early)
  local choices = {}
  for choice in text:gmatch("[^|]+") do
    local terms = parse_terms(choice)
    if not terms then return nil end
    choices[#choices + 1] = terms
  end
  return function(version)
    for _, terms in ipairs(choices) do
      local holds, allowed = true, early or not version.pre
      for _, term in ipairs(terms) do
        holds = holds and term.test(compare(version, term.bound, #term.bound), version, term.bound)
        allowed = allowed or term.bound.pre ~= nil and compare(version, term.bound, 3) == 0
      end
      if holds and allowed then return true end
    end
    return false
  end
end

return M
