-- The files of a job's workspace, and the path in the repository that a coverage tool means by a source's name.
local recipe = require("wfrun.recipe")
local relocate = require("wfrun.private.relocate")

local M = {}

---All paths but the keys of `sources` are absolute.
---@class wfrun.Workspace
---@field ctx wfrun.Context
---@field top string
---@field cwd string The step's folder.
---@field roots string[] `top`, and `cwd` if that is outside.
---@field checkout string The repository's root.
---@field bases string[] Where the paths of the project's files start, the likeliest first.
---@field files string[] Without other people's packages.
---@field by_name table<string, string[]> The same, by the last part of their paths.
---@field sources table<string, string> The file for each path that `locate` has given.
local Workspace = {}
Workspace.__index = Workspace

-- The folders .git are listed with a slash at the end.
local LIST = [[find "$@" \( -name node_modules -o -name site-packages \) -prune \
  -o -name .git -type d -prune -exec printf '%s/\0' {} + -o -type f -print0]]

---@param path string
---@return string
function M.parent(path)
  return path:match("^(.*)/") or ""
end

---@param path string
---@return string
function M.name(path)
  return path:match(".*/(.*)") or path
end

---Gives an absolute path without `.` and `..`.
---@param folder string For a relative path.
---@param path string
---@return string
function M.resolve(folder, path)
  local parts = {}
  for part in (path:sub(1, 1) == "/" and path or folder .. "/" .. path):gmatch("[^/]+") do
    if part == ".." then
      parts[#parts] = nil
    elseif part ~= "." then
      parts[#parts + 1] = part
    end
  end
  return "/" .. table.concat(parts, "/")
end

---Reads a path that is not UTF-8 as Latin-1.
---@param path string
---@return string
function M.as_utf8(path)
  if utf8.len(path) then return path end
  return (path:gsub(".", function(byte)
    return utf8.char(byte:byte())
  end))
end

---@param folder string
---@param path string
---@return string? relative If the path is below the folder.
function M.within(folder, path)
  return path:sub(1, #folder + 1) == folder .. "/" and path:sub(#folder + 2) or nil
end

---A checkout may have a `path`, and other repositories may lie beside it or be fetched by the build.
---@param ctx wfrun.Context
---@param repositories string[]
---@return string?
local function own_checkout(ctx, repositories)
  table.sort(repositories, function(a, b)
    return #a < #b
  end)
  local outermost = repositories[1]
  if #repositories <= 1 or M.within(outermost, repositories[2]) then return outermost end
  for _, folder in ipairs(repositories) do
    local settings = (recipe.read_file(folder .. "/.git/config") or ""):gsub("%.git\n", "\n")
    if settings:find(ctx.github.repository .. "\n", 1, true) then return folder end
  end
  return outermost
end

---@param ctx wfrun.Context
---@return wfrun.Workspace
function M.survey(ctx)
  local top, cwd = relocate.real_path(ctx, ctx.github.workspace), relocate.real_path(ctx, ".")
  local roots = { top, not M.within(top, cwd .. "/") and cwd or nil }
  local files, by_name, repositories = {}, {}, {}
  for path in ctx:sh(recipe.concat({ "sh", "-c", LIST, "sh" }, roots), { capture = true }).stdout:gmatch("[^\0]+") do
    local name = M.name(path)
    if name == "" then
      repositories[#repositories + 1] = path:sub(1, -#"/.git/" - 1)
    else
      files[#files + 1] = path
      by_name[name] = by_name[name] or {}
      table.insert(by_name[name], path)
    end
  end
  table.sort(files)
  local self = { ctx = ctx, top = top, cwd = cwd, roots = roots, files = files, by_name = by_name, sources = {} }
  self.checkout = own_checkout(ctx, repositories) or top
  self.bases = { self.checkout, top, cwd }
  return setmetatable(self, Workspace)
end

---The path from the repository's root. A file beside the checkout has that from the workspace, or the step's folder.
---@param file string
---@return string?
function Workspace:relative(file)
  for _, base in ipairs(self.bases) do
    if M.within(base, file) then return M.within(base, file) end
  end
  return nil
end

---Has the files below a folder count as the project's, even outside the workspace.
---@param folder string
function Workspace:add_sources(folder)
  table.insert(self.bases, folder)
end

---A file's folder and those above it, up to the workspace.
---@param file string
---@return string[]
function Workspace:folders_above(file)
  local folders = { M.parent(file) }
  while M.within(self.top, folders[#folders]) do
    folders[#folders + 1] = M.parent(folders[#folders])
  end
  return folders
end

---@param file string
---@return boolean
function Workspace:has(file)
  for _, other in ipairs(self.by_name[M.name(file)] or {}) do
    if other == file then return true end
  end
  return false
end

---@param a string
---@param b string
---@return integer parts How many the paths have in common at their ends.
local function common_end(a, b)
  local parts, size = 0, 1
  while size <= #a and a:byte(-size) == b:byte(-size) do
    if a:byte(-size) == ("/"):byte() then parts = parts + 1 end
    size = size + 1
  end
  return parts
end

---The one file of the workspace that passes `fits` and whose path ends most like this one.
---@param self wfrun.Workspace
---@param path string
---@param fits fun(file: string): boolean
---@return string?
local function best_match(self, path, fits)
  local best, most = nil, 0
  for _, file in ipairs(self.by_name[M.name(path)] or {}) do
    local parts = common_end(path, file)
    if parts >= most and fits(file) then
      best, most = parts > most and file or nil, parts
    end
  end
  return best
end

---@param text string
---@param ending string
---@return boolean
local function ends_in(text, ending)
  return text:sub(-#ending) == ending
end

---Finds the file for a path that names none in the workspace.
---@param self wfrun.Workspace
---@param path string As the tool has it.
---@param full string
---@return string?
local function find_original(self, path, full)
  local is_readable, text = pcall(recipe.read_file, full)
  return best_match(self, full, function(file)
    if is_readable and text then return recipe.read_file(file) == text end -- a link, or an installed copy
    if path:sub(1, 1) ~= "/" then return ends_in(file, M.resolve("", path)) end -- from a folder that is not known
    return not M.within(self.top, full) and ends_in(full, "/" .. self:relative(file)) -- from another machine
  end)
end

---Gives the repository's path for a source that a tool names, or nil if it is not the project's.
---@param path string
---@param folders string[] Where a relative path may start, the likeliest first.
---@return string?
function Workspace:locate(path, folders)
  if self.by_name[M.name(M.as_utf8(path))] and not utf8.len(path) then -- lcov 1 writes names in Latin-1 if it can
    local relative = self:locate(M.as_utf8(path), folders)
    if relative and self:has(self.sources[relative]) then return relative end
  end
  local _, rest = relocate.split_workspace(self.ctx, path)
  if rest and not M.within(self.top, path) then path = self.top .. rest end
  local file
  for _, folder in ipairs(folders) do
    local full = M.resolve(folder, path)
    file = file or self:has(full) and full or nil
  end
  local likeliest = M.resolve(folders[1], path)
  file = file or find_original(self, path, likeliest) or likeliest
  local relative = self:relative(file)
  if relative then self.sources[relative] = file end
  return relative
end

return M
