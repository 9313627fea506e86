-- The API for a repository's files. A write makes a commit in the run's copy.
local commits = require("wfrun.private.github.commits")
local core = require("wfrun.private.core")
local git = require("wfrun.private.github.git")
local http = require("wfrun.private.github.http")
local objects = require("wfrun.private.github.objects")
local run = require("wfrun.private.github.run")

local M = {}

local null, OBJECT, STRING = http.null, http.OBJECT, http.STRING

-- GitHub gives a larger file only with the raw media type, and lists no more entries of a folder.
local MAX_ENCODED, MAX_ENTRIES = 1024 * 1024, 1000
local TYPES = { ["040000"] = "dir", ["120000"] = "symlink", ["160000"] = "submodule" }

---@param entry wfrun.github.Entry
---@param ref string
---@return table
local function describe(entry, ref)
  local path, escaped_ref = http.escape(entry.path), http.escape(ref)
  local url = ("%s/contents/%s?ref=%s"):format(run.url, path, escaped_ref)
  local html_url = ("%s/%s/%s/%s"):format(run.html_url, entry.type == "blob" and "blob" or "tree", escaped_ref, path)
  local git_url = entry.type == "commit" and null or objects.url_of(entry.type, entry.id)
  return {
    type = TYPES[entry.mode] or "file",
    name = entry.path:match("^.*/(.*)") or entry.path,
    path = entry.path,
    sha = entry.id,
    size = entry.size or 0,
    url = url,
    html_url = html_url,
    git_url = git_url,
    download_url = entry.type == "blob" and ("%s/raw/%s/%s"):format(run.html_url, escaped_ref, path) or null,
    _links = { self = url, git = git_url, html = html_url },
  }
end

---Gives the plain file of the repository that a link leads to, if it does.
---@param commit string
---@param link wfrun.github.Entry
---@param target string
---@return wfrun.github.Entry?
local function follow(commit, link, target)
  local parts = {}
  for part in (link.path .. "/../" .. target):gmatch("[^/]+") do
    if part == ".." then
      if not table.remove(parts) then return nil end
    elseif part ~= "." then
      parts[#parts + 1] = part
    end
  end
  local entry = not target:find("^/") and git.entry(commit, table.concat(parts, "/"))
  return entry and not TYPES[entry.mode] and entry or nil
end

---@param commit string
---@param path string
---@return string
local function submodule_url(commit, path)
  local listed =
    core.api_git({ args = { "config", "-z", "--list", "--no-includes", "--blob", commit .. ":.gitmodules" } })
  local settings, name = {}, nil
  for key, value in listed.output:gmatch("([^\n\0]*)\n([^\0]*)\0") do
    settings[key] = value
    if value == path then name = key:match("^(.*)%.path$") or name end
  end
  return name and settings[name .. ".url"] or ""
end

---Answers with a file, a link or a submodule.
---@param request wfrun.github.Request
---@param commit string
---@param entry wfrun.github.Entry
---@param ref string
---@return wfrun.github.Answer
local function answer_with_file(request, commit, entry, ref)
  if entry.type == "commit" then
    return http.json(http.merged(describe(entry, ref), { submodule_git_url = submodule_url(commit, entry.path) }))
  end
  local file, target = entry, nil ---@type wfrun.github.Entry?, string?
  if TYPES[entry.mode] == "symlink" then
    target = git.output({ "cat-file", "blob", entry.id })
    file = follow(commit, entry, target)
  end
  if http.accepts(request, "raw") then return objects.raw((file or entry).id) end
  if not file then return http.json(http.merged(describe(entry, ref), { target = target })) end
  local content = { encoding = "none", content = "" }
  if file.size <= MAX_ENCODED then content = { encoding = "base64", content = objects.encoded(file.id) } end
  return http.json(http.merged(describe(file, ref), content))
end

---@param request wfrun.github.Request
---@return string commit
---@return string ref
---@return wfrun.github.Entry entry What the path's `{path}` names there.
local function locate(request)
  local ref, path = request.query.ref or "", request.params.path
  if ref == "" then ref = git.default_branch() end
  local commit = git.resolve(ref) or http.refuse(404, "No commit found for the ref " .. ref)
  if path then return commit, ref, http.found(git.entry(commit, path)) end
  return commit, ref, { mode = "040000", type = "tree", id = git.commit(commit).tree, path = "" }
end

---@param folder wfrun.github.Entry
---@return wfrun.github.Entry[] entries With their paths from the root.
local function entries_in(folder)
  local entries = git.entries(folder.id)
  for _, entry in ipairs(entries) do
    if folder.path ~= "" then entry.path = folder.path .. "/" .. entry.path end
  end
  return entries
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_contents(request)
  local commit, ref, entry = locate(request)
  if entry.type ~= "tree" then return answer_with_file(request, commit, entry, ref) end
  local entries = http.map(table.move(entries_in(entry), 1, MAX_ENTRIES, 1, {}), function(inner)
    return describe(inner, ref)
  end)
  if not http.accepts(request, "object") then return http.json(entries) end
  return http.json(http.merged(describe(entry, ref), { entries = entries }))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_readme(request)
  local commit, ref, folder = locate(request)
  local readme
  for _, entry in ipairs(folder.type == "tree" and entries_in(folder) or {}) do
    local ending = entry.type == "blob" and ("/" .. entry.path):lower():match("/readme(%.?%w*)$")
    if ending == ".md" or ending and not readme then readme = entry end
  end
  return answer_with_file(request, commit, http.found(readme), ref)
end

---Commits a file's new content, or its removal.
---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function write_file(request)
  local known = { message = STRING, content = STRING, sha = STRING, branch = STRING }
  local fields = http.fields(request.body, http.merged(known, { author = OBJECT, committer = OBJECT }), "message")
  local path, branch = request.params.path, fields.branch or git.default_branch()
  if not git.is_path(path) then http.refuse_field("path", "invalid", "'path' is not that of a file") end
  local ref = git.ref("refs/heads/" .. branch:gsub("^refs/heads/", ""))
    or http.refuse(404, ("Branch %s not found"):format(branch))
  local old = git.entry(ref.id, path)
  if old and not fields.sha then http.refuse(422, 'Invalid request.\n\n"sha" wasn\'t supplied.') end
  if old and (old.id ~= fields.sha or old.type ~= "blob") then
    http.refuse(409, ("%s does not match %s"):format(path, fields.sha))
  end

  local change = { path = path, type = "blob", mode = old and old.mode or "100644" }
  if request.method == "DELETE" then
    http.found(old)
  else
    local content = fields.content or http.refuse_field("content", "missing_field", "'content' is missing")
    change.id = git.write_blob(objects.decoded(content))
  end
  local commit = objects.write_commit(git.write_tree(ref.id, { change }), { ref.id }, fields)
  objects.change_ref(request, ref.name, ref.id, commit.id)
  local entry = git.entry(commit.id, path)
  local json = { content = entry and describe(entry, branch) or null, commit = commits.describe_object(commit) }
  return http.json(json, old and 200 or 201)
end

---@param format string
---@param type string
---@return fun(request: wfrun.github.Request): wfrun.github.Answer
local function archiver(format, type)
  return function(request)
    local id = http.found(git.resolve(request.params.ref))
    local folder = ("%s-%s/"):format(run.github.repository:gsub("/", "-"), id:sub(1, 7))
    return { type = type, git = { args = { "archive", "--format=" .. format, "--prefix=" .. folder, id } } }
  end
end

local get_tarball, get_zipball = archiver("tar.gz", "application/x-gzip"), archiver("zip", "application/zip")

---@type wfrun.github.Route[]
M.routes = {
  { "GET /contents", get_contents },
  { "GET /contents/{path*}", get_contents },
  { "GET /readme", get_readme },
  { "GET /readme/{path*}", get_readme },
  { "PUT /contents/{path*}", write_file, is_git = true, kind = "push", says = "commit {path}: {message}" },
  { "DELETE /contents/{path*}", write_file, is_git = true, kind = "push", says = "remove {path}: {message}" },
  { "GET /tarball", get_tarball },
  { "GET /tarball/{ref*}", get_tarball },
  { "GET /zipball", get_zipball },
  { "GET /zipball/{ref*}", get_zipball },
}

return M
