-- Which release of a real action a step means.
local core = require("wfrun.private.core")
local release_commits = require("wfrun.private.release_commits")
local versions = require("wfrun.private.versions")

local M = {}

---@class wfrun.Pin
---@field ref string
---@field line? string Where `uses` is written. This and the next two are only for a commit.
---@field package_json? string The stored action's package.json.
---@field manifest? string Its action.yml.

---@param ref string
---@return boolean
function M.is_commit(ref)
  return #ref == 40 and not ref:find("%X")
end

---Reads `# v5.5.0`, and the forms that pinning tools write, such as `# tag=v5.5.0` and `# ratchet:OWNER/REPO@v5`.
---@param pin wfrun.Pin
---@return wfrun.Version?
local function from_comment(pin)
  local after = (pin.line or ""):match(pin.ref .. "(.*)") or ""
  local comment = after:match("#(.*)") or after:match("%-%-(.*)") or ""
  local text = comment:match("%f[%w]v(%d[%d.]*)") or comment:match("^%s*(%d+%.[%d.]+)")
  return text and versions.parse(text)
end

---The actions raise package.json's version only now and then, so just its major is taken. That too lagged behind in
---some releases of v2, and in those of v3, which alone ran on node16.
---@param pin wfrun.Pin
---@return integer?
local function stored_major(pin)
  local package = pin.package_json and core.from_json(pin.package_json)
  local major = type(package) == "table" and tonumber(tostring(package.version):match("^%d+"))
  if not major then return nil end
  return math.max(major, (pin.manifest or ""):find("using:%s*[\"']?node16") and 3 or 2) --[[@as integer]]
end

---@param pin wfrun.Pin
---@return wfrun.Version? release As many numbers as are known. `nil` for a branch, or a commit of which nothing is.
function M.of(pin)
  if not M.is_commit(pin.ref) then
    local text = pin.ref:gsub("^refs/tags/", ""):gsub("^releases/", ""):match("^v(%d[%d.]*)")
    return text and versions.parse(text)
  end
  local commented, major = from_comment(pin), stored_major(pin)
  if major and not (commented and commented[1] == major) then return { major } end
  return commented
end

---Gives the release that the running step uses, without opening a connection.
---@param repository string The real action's.
---@return wfrun.Version? release `nil` stands for the latest.
function M.of_step(repository)
  local pin = core.action_pin()
  local start = M.is_commit(pin.ref) and pin.ref:sub(1, 10):lower()
  local listed = start and release_commits[repository]:match("(%S+)=" .. start)
  return listed and versions.parse(listed) or M.of(pin)
end

---@param release wfrun.Version? A number that it leaves out stands for the latest.
---@param first string
---@return boolean
function M.is_at_least(release, first)
  for i, number in ipairs(assert(versions.parse(first))) do
    if not release or not release[i] then return true end
    if release[i] ~= number then return release[i] > number end
  end
  return true
end

return M
