-- The API's releases and their assets. Publishing a release makes its tag in the run's copy.
local core = require("wfrun.private.core")
local git = require("wfrun.private.github.git")
local http = require("wfrun.private.github.http")
local objects = require("wfrun.private.github.objects")
local run = require("wfrun.private.github.run")

local M = {}

local null, BOOLEAN, STRING = http.null, http.BOOLEAN, http.STRING

local RELEASE_FIELDS = {
  tag_name = STRING,
  target_commitish = STRING,
  name = STRING,
  body = STRING,
  draft = BOOLEAN,
  prerelease = BOOLEAN,
  make_latest = http.ANY,
}

---Finds a release, which may be the event's, with what held writes have changed in it.
---@param id integer
---@return table? release
local function find(id)
  local given, changed = http.given(run.event.release), run.find("release", id)
  if given and given.id == id then return http.merged(given, changed or {}) end
  return changed
end

---@return table[] releases Newest first.
local function all_releases()
  local releases = http.map(http.reversed(run.list("release")), function(release)
    return release.id and release
  end)
  local given = http.given(run.event.release)
  releases[#releases + 1] = given and find(given.id)
  return releases
end

-- Assets.

---@param asset table
---@return table
local function describe_asset(asset)
  local tag = (find(asset.release) or {}).tag_name or ""
  return {
    id = asset.id,
    node_id = http.node_id("ReleaseAsset", asset.id),
    url = ("%s/releases/assets/%d"):format(run.url, asset.id),
    browser_download_url = ("%s/releases/download/%s"):format(run.html_url, http.escape(tag .. "/" .. asset.name)),
    name = asset.name,
    label = asset.label or null,
    state = "uploaded",
    content_type = asset.content_type or "application/octet-stream",
    size = asset.size,
    digest = "sha256:" .. asset.sha256,
    download_count = 0,
    uploader = run.bot,
    created_at = asset.created_at,
    updated_at = asset.updated_at,
  }
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function upload_asset(request)
  local release = http.found(find(request.params.id))
  local fields = http.fields(request.query, { name = STRING, label = STRING }, "name")
  -- GitHub turns other characters into dots.
  fields.name = fields.name:gsub("[^%w%-_.+@]+", "."):gsub("^%.", ""):gsub("%.$", "")
  if run.list("asset", { release = release.id, name = fields.name })[1] then
    http.refuse_field("name", "already_exists", "the release has an asset of that name")
  end
  core.api_keep_upload()
  return http.json(describe_asset(run.create(request, fields, request.upload, { release = release.id })), 201)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list_assets(request)
  return http.page(request, run.list("asset", { release = http.found(find(request.params.id)).id }), describe_asset)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_asset(request)
  local asset = run.record_for(request)
  if not request.accept:find("application/octet-stream", 1, true) then return http.json(describe_asset(asset)) end
  return { type = "application/octet-stream", asset = asset.sha256 }
end

-- Releases.

---@param release table
---@return table
local function describe(release)
  local url, tag = ("%s/releases/%d"):format(run.url, release.id), http.escape(release.tag_name or "")
  local defaults = {
    node_id = http.node_id("Release", release.id),
    author = run.bot,
    name = null,
    body = null,
    draft = false,
    prerelease = false,
    target_commitish = git.default_branch(),
    created_at = http.time(run.start.time),
  }
  local described = http.merged(defaults, release, {
    url = url,
    assets_url = url .. "/assets",
    upload_url = url .. "/assets{?name,label}",
    html_url = run.html_url .. "/releases/tag/" .. tag,
    tarball_url = release.draft and null or run.url .. "/tarball/" .. tag,
    zipball_url = release.draft and null or run.url .. "/zipball/" .. tag,
    assets = http.map(run.list("asset", { release = release.id }), describe_asset),
  })
  described.published_at = release.draft and null or release.published_at or described.created_at
  described.make_latest = nil
  return described
end

---@param tag string
---@return table? release
local function published_with_tag(tag)
  for _, release in ipairs(all_releases()) do
    if release.tag_name == tag and not release.draft then return release end
  end
  return nil
end

---@param target string?
---@return string id
local function resolve_target(target)
  return git.resolve(target) or http.refuse_field("target_commitish", "invalid", "'target_commitish' is no commit")
end

---Checks what a release is about to be, and makes its tag if it is published and has none.
---@param request wfrun.github.Request
---@param release table
local function prepare(request, release)
  if release.draft then return end
  local other, name = published_with_tag(release.tag_name), "refs/tags/" .. release.tag_name
  if other and other.id ~= release.id then
    http.refuse_field("tag_name", "already_exists", "there is a release with that tag")
  end
  if git.ref(name) then return end
  local params = { ref = name, sha = resolve_target(release.target_commitish) }
  objects.change_ref(
    http.merged(request, { route = objects.CREATE_REF, params = params }),
    name,
    git.NO_OBJECT,
    params.sha
  )
end

---Makes a release's notes. GitHub's list the merged pull requests, of which the run knows none.
---@param tag string
---@param target string?
---@param previous string?
---@return string
local function notes(tag, target, previous)
  local id = git.resolve("refs/tags/" .. tag) or resolve_target(target)
  for _, ref in ipairs(previous and {} or git.refs("--merged=" .. id, "--sort=-version:refname", "refs/tags")) do
    if ref.name ~= "refs/tags/" .. tag then previous = previous or ref.name:sub(#"refs/tags/" + 1) end
  end
  local page = previous and ("compare/%s...%s"):format(previous, tag) or "commits/" .. tag
  return ("**Full Changelog**: %s/%s"):format(run.html_url, http.escape(page))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function generate_notes(request)
  local known = { tag_name = STRING, target_commitish = STRING, previous_tag_name = STRING }
  local fields = http.fields(request.body, known, "tag_name")
  local body = notes(fields.tag_name, fields.target_commitish, fields.previous_tag_name)
  return http.json({ name = fields.tag_name, body = body })
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function create(request)
  local fields = http.fields(request.body, RELEASE_FIELDS, "tag_name")
  if request.body.generate_release_notes == true then
    fields.body = (fields.body and fields.body .. "\n\n" or "") .. notes(fields.tag_name, fields.target_commitish)
    fields.name = fields.name or fields.tag_name
  end
  prepare(request, fields)
  return http.json(describe(run.create(request, fields)), 201)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function update(request)
  local id, fields = request.params.id, http.fields(request.body, RELEASE_FIELDS)
  local release = http.merged(http.found(find(id)), fields)
  prepare(request, release)
  request.params.tag_name = release.tag_name
  run.update(request, id, fields)
  return http.json(describe(assert(find(id))))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function list(request)
  return http.page(request, all_releases(), describe)
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get(request)
  return http.json(describe(http.found(find(request.params.id))))
end

---@param request wfrun.github.Request
---@return wfrun.github.Answer
local function get_by_tag(request)
  return http.json(describe(http.found(published_with_tag(request.params.tag))))
end

---@return wfrun.github.Answer
local function get_latest()
  for _, release in ipairs(all_releases()) do
    local is_eligible = not release.draft and not release.prerelease and tostring(release.make_latest) ~= "false"
    if is_eligible then return http.json(describe(release)) end
  end
  return { status = 404, message = "Not Found" }
end

---@type wfrun.github.Route[]
M.routes = {
  { "GET /releases", list, kind = "release" },
  { "GET /releases/latest", get_latest, kind = "release" },
  { "GET /releases/tags/{tag*}", get_by_tag, kind = "release" },
  { "GET /releases/{id}", get, kind = "release" },
  { "POST /releases/generate-notes", generate_notes, kind = "release" },
  { "POST /releases", create, kind = "release", says = "create the release {tag_name}" },
  { "PATCH /releases/{id}", update, kind = "release", says = "edit the release {tag_name}" },
  { "DELETE /releases/{id}", run.delete, kind = "release", says = "delete release {id}" },

  { "GET /releases/{id}/assets", list_assets, kind = "asset" },
  { "GET /releases/assets/{id}", get_asset, kind = "asset" },
  { "POST /releases/{id}/assets", upload_asset, kind = "asset", says = "upload the release asset {name}" },
  {
    "PATCH /releases/assets/{id}",
    run.updater(describe_asset, { name = STRING, label = STRING }),
    kind = "asset",
    says = "edit release asset {id}",
  },
  { "DELETE /releases/assets/{id}", run.delete, kind = "asset", says = "delete release asset {id}" },
}

return M
