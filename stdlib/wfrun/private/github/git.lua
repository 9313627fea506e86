-- Reads and changes the run's copy, through the git program.
--
-- A name from a request is looked up among the refs here, so git is only ever given ids, full names of refs and
-- paths after `--`. The copy borrows the user's objects, among them those of their stash. So an id from a request
-- counts only if a ref leads to it, or if it is the run's own.
local core = require("wfrun.private.core")
local http = require("wfrun.private.github.http")
local run = require("wfrun.private.github.run")

local M = {}

---@class wfrun.github.GitCommand
---@field args string[]
---@field input? string
---@field env? table<string, string>
---@field find? string Has git stopped once it prints this, instead of having its output kept.

---@class wfrun.github.GitResult
---@field output string
---@field is_cut boolean It printed what was to be found, or more than 16 MiB.
---@field failure? string

---@class wfrun.github.Ref
---@field name string
---@field id string
---@field type string
---@field target string The id behind an annotated tag, or else `id`.

---@class wfrun.github.Person
---@field name string
---@field email string
---@field date string

---@class wfrun.github.Commit
---@field id string
---@field tree string
---@field parents string[]
---@field author wfrun.github.Person
---@field committer wfrun.github.Person
---@field message string

---@class wfrun.github.Entry
---@field mode string
---@field type string
---@field id string
---@field size? integer
---@field path string

---@class wfrun.github.Change
---@field status string One of git's letters.
---@field path string
---@field old_path? string
---@field old_id string
---@field id string
---@field additions integer
---@field deletions integer

M.NO_OBJECT = ("0"):rep(40)
M.EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

---The ids that are known to be the repository's.
---@type table<string, true>
local known = { [run.facts.sha] = true, [M.EMPTY_TREE] = true }

---Runs git, and gives its output. A failure is ours, and not the caller's.
---@param args string[]
---@param options? { input?: string, env?: table<string, string> }
---@return string
function M.output(args, options)
  local result = core.api_git(http.merged(options or {}, { args = args }))
  if result.failure then error(result.failure, 0) end
  if result.is_cut then error("git's answer is larger than the limit of 16 MiB", 0) end
  return result.output
end

---Runs git, and gives its first word; nil if it fails.
---@param args string[]
---@return string?
local function try(args)
  local result = core.api_git({ args = args })
  return not result.failure and result.output:match("%S*") or nil
end

---Lists the refs that have one of these names, or are below one.
---@param ... string Names that start with `refs/`, and options of `git for-each-ref`.
---@return wfrun.github.Ref[]
function M.refs(...)
  local refs = {}
  local format = "--format=%(refname) %(objectname) %(objecttype) %(*objectname)"
  for name, id, type, target in M.output({ "for-each-ref", format, ... }):gmatch("(%S+) (%x+) (%a+) (%x*)\n") do
    refs[#refs + 1] = { name = name, id = id, type = type, target = target ~= "" and target or id }
    known[id] = true
  end
  return refs
end

---Finds the first of these refs that exists.
---@param ... string Full names.
---@return wfrun.github.Ref?
function M.ref(...)
  local by_name = {}
  for _, ref in ipairs(M.refs(...)) do
    by_name[ref.name] = ref
  end
  for _, name in ipairs({ ... }) do
    if by_name[name] then return by_name[name] end
  end
  return nil
end

---Says whether text from a request is the whole id of one of the repository's objects of this type.
---@param id string
---@param type string
---@return boolean
function M.has(id, type)
  if #id ~= 40 or id:find("[^0-9a-f]") or try({ "cat-file", "-t", id }) ~= type then return false end
  if not known[id] then
    local args = { "rev-list", "--all", run.facts.sha }
    if type ~= "commit" then table.move({ "--objects", "--in-commit-order", "--no-object-names" }, 1, 3, 4, args) end
    known[id] = core.api_git({ args = args, find = id }).is_cut or nil
  end
  return known[id] == true
end

---@return string
function M.default_branch()
  return run.event.repository.default_branch
end

---Finds the commit that a branch, a tag, a ref or an id means. An id may be short, and steps such as `~2` may follow.
---@param revision string? The default branch if absent or empty.
---@return string? id
function M.resolve(revision)
  local name, steps = (revision or ""):match("^([^~^]*)(.*)$")
  if #name > 1024 or #steps > 100 or steps:find("[^~^%d]") then return nil end
  if name == "" or name == "HEAD" then name = "refs/heads/" .. M.default_branch() end
  local is_id = #name >= 4 and #name <= 40 and not name:find("%X")
  local ref
  if not is_id or #name < 40 then
    ref = M.ref("refs/" .. name:gsub("^refs/", ""), "refs/tags/" .. name, "refs/heads/" .. name)
  end
  if not ref and not is_id then return nil end
  local id = try({ "rev-parse", "--verify", "--quiet", (ref and ref.id or name) .. "^{commit}" })
  if not id or not (ref or M.has(id, "commit")) then return nil end
  if steps ~= "" then id = try({ "rev-parse", "--verify", "--quiet", id .. steps }) end
  if id then known[id] = true end
  return id
end

---@param seconds string? Since 1970, as an object has them.
---@return string
function M.time(seconds)
  return http.time(math.min(tonumber(seconds) or 0, 2 ^ 37) * 1000)
end

---Lists commits, as `git log` chooses them by these arguments.
---@param ... string
---@return wfrun.github.Commit[]
function M.log(...)
  local format = "--format=%H%x00%T%x00%P%x00%an%x00%ae%x00%at%x00%cn%x00%ce%x00%ct%x00%B"
  local commits, field = {}, M.output({ "log", "-z", format, ... }):gmatch("([^\0]*)\0")
  for id in field do
    local commit = { id = id, tree = field(), parents = {} }
    for parent in field():gmatch("%x+") do
      commit.parents[#commit.parents + 1] = parent
    end
    commit.author = { name = field(), email = field(), date = M.time(field()) }
    commit.committer = { name = field(), email = field(), date = M.time(field()) }
    commit.message = field():match("^.*[^\n]") or ""
    commits[#commits + 1] = commit
    known[id], known[commit.tree] = true, true
  end
  return commits
end

---@param id string
---@return wfrun.github.Commit
function M.commit(id)
  return M.log("-1", id)[1]
end

---Counts commits, as `git rev-list` chooses them by these arguments.
---@param ... string
---@return integer
function M.count(...)
  return math.floor(assert(tonumber(M.output({ "rev-list", "--count", ... }))))
end

---@param first string
---@param second string
---@return string? id
function M.merge_base(first, second)
  return try({ "merge-base", first, second })
end

---Lists a tree's entries, and says whether there were too many to list them all.
---@param ... string The arguments of `git ls-tree`.
---@return wfrun.github.Entry[]
---@return boolean is_truncated
function M.entries(...)
  local result, entries = core.api_git({ args = { "ls-tree", "-z", "--long", ... } }), {}
  if result.failure then error(result.failure, 0) end
  for mode, type, id, size, path in result.output:gmatch("(%d+) (%a+) (%x+) +(%S+)\t([^\0]*)\0") do
    if #entries == 100000 then return entries, true end
    entries[#entries + 1] = { mode = mode, type = type, id = id, size = tonumber(size), path = path }
    if type ~= "commit" then known[id] = true end
  end
  return entries, result.is_cut
end

---Says whether a path from a request could be that of a file in a repository.
---@param path string
---@return boolean
function M.is_path(path)
  local whole = "/" .. path:lower() .. "/"
  return #path <= 4096 and not (whole:find("/%.?%.?/") or whole:find("/%.git/") or whole:find("\0"))
end

---Finds what a commit or a tree has at a path from a request.
---@param id string
---@param path string
---@return wfrun.github.Entry?
function M.entry(id, path)
  return M.is_path(path) and M.entries(id, "--", path)[1] or nil
end

---Lists the files that differ between two commits or trees, with renames found as GitHub finds them.
---@param base string
---@param head string
---@return wfrun.github.Change[]
function M.changes(base, head)
  local output = M.output({ "diff-tree", "-r", "-z", "-M", "--raw", "--numstat", base, head })
  local changes, counted, field = {}, 0, output:gmatch("([^\0]*)\0")
  for line in field do
    local old_id, id, status = line:match("^:%d+ %d+ (%x+) (%x+) (%a)")
    if status then
      local change = { status = status, old_id = old_id, id = id }
      if status == "R" then change.old_path = field() end
      change.path = field()
      changes[#changes + 1] = change
    else
      counted = counted + 1
      local change, additions, deletions = changes[counted], line:match("^(%S+)\t(%S+)\t")
      change.additions, change.deletions = tonumber(additions) or 0, tonumber(deletions) or 0
      if change.old_path then -- its two names follow
        field()
        field()
      end
    end
  end
  return changes
end

---Gives the hunks of each changed file, by "OLD_ID..ID". Those past the first 16 MiB are missing.
---@param base string
---@param head string
---@return table<string, string>
function M.patches(base, head)
  local result = core.api_git({ args = { "diff-tree", "-r", "-p", "-M", "--full-index", base, head } })
  local text, patches, start = result.output, {}, 1
  while start <= #text do
    local stop = text:find("\ndiff --git ", start, true)
    if not stop and result.is_cut then break end
    stop = stop or #text
    local section = text:sub(start, stop - 1)
    local ids, hunks = section:match("\nindex (%x+%.%.%x+)"), section:find("\n@@ ", 1, true)
    if ids and hunks then patches[ids] = section:sub(hunks + 1) end
    start = stop + 1
  end
  return patches
end

---Runs a command that writes an object, and gives its id.
---@param args string[]
---@param options { input: string, env?: table<string, string> }
---@return string id
function M.write(args, options)
  local result = core.api_git(http.merged(options, { args = args }))
  if result.failure then http.refuse(422, result.failure) end
  local id = result.output:match("%x+")
  known[id] = true
  return id
end

---@param bytes string
---@return string id
function M.write_blob(bytes)
  return M.write({ "hash-object", "-w", "--stdin" }, { input = bytes })
end

---Makes a tree from another and some changes. An entry without an `id` removes its path.
---@param base string? A tree or a commit.
---@param changes { path: string, mode?: string, type?: string, id?: string }[] Their paths must pass `is_path`.
---@return string id
function M.write_tree(base, changes)
  local entries, below = {}, {}
  for _, entry in ipairs(base and M.entries(base) or {}) do
    entries[entry.path] = entry
  end
  for _, change in ipairs(changes) do
    local folder, rest = change.path:match("^([^/]*)/(.*)$")
    if folder then
      below[folder] = below[folder] or {}
      table.insert(below[folder], http.merged(change, { path = rest }))
    else
      entries[change.path] = change.id and change
    end
  end
  for folder, inner in pairs(below) do
    local old = entries[folder]
    local id = M.write_tree(old and old.type == "tree" and old.id or nil, inner)
    entries[folder] = id ~= M.EMPTY_TREE and { mode = "040000", type = "tree", id = id } or nil
  end
  local lines = {}
  for name, entry in next, entries do
    lines[#lines + 1] = ("%s %s %s\t%s"):format(entry.mode, entry.type, entry.id, name) .. "\0"
  end
  return M.write({ "mktree", "-z" }, { input = table.concat(lines) })
end

---Makes, moves or deletes a branch or a tag, unless it has changed meanwhile.
---@param name string A full name from a request.
---@param old_id string NO_OBJECT for a ref that is new.
---@param id string NO_OBJECT to delete it.
function M.set_ref(name, old_id, id)
  if not name:find("^refs/[^/]+/") or #name > 1024 or name:find("%c") or not try({ "check-ref-format", name }) then
    http.refuse(422, "Reference name is not valid")
  end
  if name:find("^refs/pull/") then http.refuse(422, "refs/pull/* is read-only") end
  local failure = core.api_git({ args = { "update-ref", "--no-deref", name, id, old_id } }).failure
  if failure then http.refuse(422, "Reference update failed: " .. failure) end
end

return M
