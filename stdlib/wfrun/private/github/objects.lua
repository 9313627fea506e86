-- The API for git's own objects and refs. A write changes the run's copy.
local commits = require("wfrun.private.github.commits")
local core = require("wfrun.private.core")
local git = require("wfrun.private.github.git")
local http = require("wfrun.private.github.http")
local run = require("wfrun.private.github.run")

local M = {}

local ARRAY, BOOLEAN, OBJECT, STRING = http.ARRAY, http.BOOLEAN, http.OBJECT, http.STRING

-- A larger blob is given only with the raw media type.
local MAX_ENCODED = 8 * 1024 * 1024
local TYPES = { ["100644"] = "blob", ["100755"] = "blob", ["120000"] = "blob", ["040000"] = "tree" }
TYPES["160000"] = "commit"

---@param type string
---@param id string
---@return string
function M.url_of(type, id)
  return ("%s/git/%ss/%s"):format(run.url, type, id)
end

---Checks an id from a request's field.
---@param field string
---@param id any
---@param type string
---@return string id
local function require_object(field, id, type)
  if not git.has(tostring(id), type) then
    http.refuse_field(field, "invalid", ("'%s' is not the id of a %s in this repository"):format(field, type))
  end
  return id
end

-- Blobs.

---Gives a blob's bytes in base64, in lines of 60 characters as GitHub does.
---@param id string
---@return string
function M.encoded(id)
  local text = core.api_to_base64(git.output({ "cat-file", "blob", id }))
  return (text:gsub(("."):rep(60), "%0\n"):gsub("[^\n]$", "%0\n"))
end

---@param text string
---@return string bytes
function M.decoded(text)
  local bytes = http.given(core.api_from_base64((text:gsub("%s", ""))))
  return bytes or http.refuse_field("content", "invalid", "'content' is not valid base64")
end

---@param id string
---@return wfrun.github.Answer
function M.raw(id)
  return { type = "application/vnd.github.raw; charset=utf-8", git = { args = { "cat-file", "blob", id } } }
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_blob(request)
  local id = request.params.sha
  http.found(git.has(id, "blob"))
  if http.accepts(request, "raw") then return M.raw(id) end
  local size = tonumber(git.output({ "cat-file", "-s", id }))
  if size > MAX_ENCODED then
    http.refuse(403, "a blob of more than 8 MiB is given only with Accept: application/vnd.github.raw")
  end
  return http.json({
    sha = id,
    node_id = http.node_id("Blob", id),
    url = M.url_of("blob", id),
    size = size,
    encoding = "base64",
    content = M.encoded(id),
  })
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_blob(request)
  local fields = http.fields(request.body, { content = STRING, encoding = { "utf-8", "base64" } })
  local bytes = fields.content or http.refuse_field("content", "missing_field", "'content' is missing")
  if fields.encoding == "base64" then bytes = M.decoded(bytes) end
  local id = git.write_blob(bytes)
  return http.json({ sha = id, url = M.url_of("blob", id) }, 201)
end

-- Trees.

---@param id string
---@param ... string Options of `git ls-tree`.
---@return table
local function describe_tree(id, ...)
  local args = { ... }
  args[#args + 1] = id
  local entries, is_truncated = git.entries(table.unpack(args))
  local tree = http.map(entries, function(entry)
    local url = entry.type ~= "commit" and M.url_of(entry.type, entry.id) or nil
    return { path = entry.path, mode = entry.mode, type = entry.type, sha = entry.id, size = entry.size, url = url }
  end)
  return { sha = id, url = M.url_of("tree", id), tree = tree, truncated = is_truncated }
end

---Finds the tree or commit that an id or a name means, with an optional `:PATH` after it.
---@param name string
---@return string? id
local function find_tree(name)
  local revision, path = name:match("^([^:]*):?(.*)$")
  local id = git.has(revision, "tree") and revision or git.resolve(revision)
  if not id or path == "" then return id end
  local entry = git.entry(id, path)
  return entry and entry.type == "tree" and entry.id or nil
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_tree(request)
  local id = http.found(find_tree(request.params.tree))
  if request.query.recursive then return http.json(describe_tree(id, "-r", "-t")) end
  return http.json(describe_tree(id))
end

---@param item any An item of the `tree` in a request.
---@return table change For git.write_tree.
local function read_tree_item(item)
  local fields = http.fields(item, { path = STRING, mode = STRING, sha = STRING, content = STRING }, "path")
  if not git.is_path(fields.path) then http.refuse_field("path", "invalid", "'path' is not that of a file") end
  if item.sha == http.null and not fields.content then return { path = fields.path } end
  local type = TYPES[fields.mode] or http.refuse_field("mode", "invalid", "'mode' is not one of git's")
  local id = fields.sha
  if fields.content then
    id = git.write_blob(fields.content)
  elseif type ~= "commit" or not id or not id:find("^%x+$") then -- a submodule's commit is elsewhere
    require_object("sha", id, type)
  end
  return { path = fields.path, mode = fields.mode, type = type, id = id }
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_tree(request)
  local fields = http.fields(request.body, { tree = ARRAY, base_tree = STRING }, "tree")
  local base = fields.base_tree and (find_tree(fields.base_tree) or require_object("base_tree", "", "tree"))
  return http.json(describe_tree(git.write_tree(base, http.map(fields.tree, read_tree_item))), 201)
end

-- Commits and tags.

---@param env table<string, string> Gets git's variables for the person.
---@param role "AUTHOR"|"COMMITTER"
---@param given table? From a request. The bot stands in if there is none.
local function set_person(env, role, given)
  local bot = { name = run.bot.login, email = ("%d+%s@users.noreply.github.com"):format(run.bot.id, run.bot.login) }
  local person = http.fields(given or bot, { name = STRING, email = STRING, date = STRING }, "name email")
  for key, value in next, person do
    env[("GIT_%s_%s"):format(role, key:upper())] = value
  end
end

---@param tree string
---@param parents string[]
---@param fields { message: string, author?: table, committer?: table } From a request.
---@return wfrun.github.Commit
function M.write_commit(tree, parents, fields)
  local args, env = { "commit-tree", tree }, {}
  for _, parent in ipairs(parents) do
    table.move({ "-p", parent }, 1, 2, #args + 1, args)
  end
  set_person(env, "AUTHOR", fields.author or fields.committer)
  set_person(env, "COMMITTER", fields.committer or fields.author)
  return git.commit(git.write(args, { input = fields.message, env = env }))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_commit(request)
  return http.json(commits.describe_object(git.commit(http.found(git.resolve(request.params.sha)))))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_commit(request)
  local known = { message = STRING, tree = STRING, parents = ARRAY, author = OBJECT, committer = OBJECT }
  local fields = http.fields(request.body, known, "message tree")
  local parents = http.map(fields.parents or {}, function(id)
    return require_object("parents", id, "commit")
  end)
  local commit = M.write_commit(require_object("tree", fields.tree, "tree"), parents, fields)
  return http.json(commits.describe_object(commit), 201)
end

---@param id string
---@return table
local function describe_tag(id)
  local text = git.output({ "cat-file", "tag", id })
  local target, type, name = text:match("^object (%x+)\ntype (%a+)\ntag ([^\n]*)")
  local tagger, email, seconds = text:match("^[^\n]*\n[^\n]*\n[^\n]*\ntagger ([^<\n]*) <([^>\n]*)> (%d+)")
  return {
    sha = id,
    node_id = http.node_id("Tag", id),
    url = M.url_of("tag", id),
    tag = name,
    message = text:match("\n\n(.*)") or "",
    tagger = { name = tagger or "", email = email or "", date = git.time(seconds) },
    object = { sha = target, type = type, url = M.url_of(type, target) },
    verification = commits.UNSIGNED,
  }
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_tag(request)
  http.found(git.has(request.params.sha, "tag"))
  return http.json(describe_tag(request.params.sha))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_tag(request)
  local known =
    { tag = STRING, message = STRING, object = STRING, type = { "commit", "tree", "blob" }, tagger = OBJECT }
  local fields, env = http.fields(request.body, known, "tag object type"), {}
  if fields.tag:find("%c") then http.refuse_field("tag", "invalid", "'tag' is not a valid name") end
  require_object("object", fields.object, fields.type)
  set_person(env, "COMMITTER", fields.tagger)
  local tagger = git.output({ "var", "GIT_COMMITTER_IDENT" }, { env = env })
  local head = ("object %s\ntype %s\ntag %s\ntagger %s\n"):format(fields.object, fields.type, fields.tag, tagger)
  return http.json(describe_tag(git.write({ "mktag" }, { input = head .. (fields.message or "") })), 201)
end

-- Refs.

---@param ref wfrun.github.Ref
---@return table
local function describe_ref(ref)
  return {
    ref = ref.name,
    node_id = http.node_id("Ref", ref.id),
    url = run.url .. "/git/" .. http.escape(ref.name),
    object = { sha = ref.id, type = ref.type, url = M.url_of(ref.type, ref.id) },
  }
end

---@param request wfrun.github.Request
---@return wfrun.github.Ref[] refs Those whose names start with the path's `{ref}`.
local function matching_refs(request)
  local start = "refs/" .. (request.params.ref or "")
  return http.map(git.refs(start:match("^.*/")), function(ref)
    return ref.name:sub(1, #start) == start and ref
  end)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_matching_refs(request)
  return http.json(http.map(matching_refs(request), describe_ref))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_ref(request)
  return http.json(describe_ref(http.found(git.ref("refs/" .. request.params.ref))))
end

---The older route, which gives one ref if the name is whole, and otherwise a list.
---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_refs(request)
  local refs = matching_refs(request)
  if http.found(refs[1]).name == "refs/" .. (request.params.ref or "") then return http.json(describe_ref(refs[1])) end
  return http.page(request, refs, describe_ref)
end

---Changes a ref in the run's copy, and stores that as a push, which a rerun that reuses the job repeats.
---@param request wfrun.github.Request
---@param name string
---@param old_id string
---@param id string
function M.change_ref(request, name, old_id, id)
  git.set_ref(name, old_id, id)
  local details = { ref = name }
  if old_id ~= git.NO_OBJECT then details.before = old_id end
  if id ~= git.NO_OBJECT then details.after = id end
  run.store(request, { details = details })
end

---@param id string From a request.
---@return string id
local function require_target(id)
  if not git.has(id, "commit") and not git.has(id, "tag") then http.refuse(422, "Object does not exist") end
  return id
end

---@param request wfrun.github.Request
---@return wfrun.github.Ref
local function require_ref(request)
  return git.ref("refs/" .. request.params.ref) or http.refuse(422, "Reference does not exist")
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create_ref(request)
  local fields = http.fields(request.body, { ref = STRING, sha = STRING }, "ref sha")
  if fields.ref:find("^refs/") and git.ref(fields.ref) then http.refuse(422, "Reference already exists") end
  M.change_ref(request, fields.ref, git.NO_OBJECT, require_target(fields.sha))
  return http.json(describe_ref(http.found(git.ref(fields.ref))), 201)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function update_ref(request)
  local fields, ref = http.fields(request.body, { sha = STRING, force = BOOLEAN }, "sha"), require_ref(request)
  require_target(fields.sha)
  if not fields.force and git.merge_base(ref.id, fields.sha) ~= ref.target then
    http.refuse(422, "Update is not a fast forward")
  end
  M.change_ref(request, ref.name, ref.id, fields.sha)
  return get_ref(request)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function delete_ref(request)
  local ref = require_ref(request)
  M.change_ref(request, ref.name, ref.id, git.NO_OBJECT)
  return http.NO_CONTENT
end

M.CREATE_REF = { "POST /git/refs", create_ref, is_git = true, kind = "push", says = "create {ref} at {sha}" }

-- An object changes nothing until a ref leads to it, so making one is not listed.
---@type wfrun.github.Route[]
M.routes = {
  { "GET /git/blobs/{sha}", get_blob, is_git = true },
  { "GET /git/trees/{tree*}", get_tree, is_git = true },
  { "GET /git/commits/{sha}", get_commit, is_git = true },
  { "GET /git/tags/{sha}", get_tag, is_git = true },
  { "POST /git/blobs", create_blob, is_git = true, kind = "object" },
  { "POST /git/trees", create_tree, is_git = true, kind = "object" },
  { "POST /git/commits", create_commit, is_git = true, kind = "object" },
  { "POST /git/tags", create_tag, is_git = true, kind = "object" },
  { "GET /git/matching-refs", list_matching_refs },
  { "GET /git/matching-refs/{ref*}", list_matching_refs },
  { "GET /git/ref/{ref*}", get_ref, is_git = true },
  { "GET /git/refs", get_refs },
  { "GET /git/refs/{ref*}", get_refs, is_git = true },
  M.CREATE_REF,
  { "PATCH /git/refs/{ref*}", update_ref, is_git = true, kind = "push", says = "move refs/{ref} to {sha}" },
  { "DELETE /git/refs/{ref*}", delete_ref, is_git = true, kind = "push", says = "delete refs/{ref}" },
}

return M
