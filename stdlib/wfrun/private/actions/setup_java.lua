-- actions/setup-java.
local core = require("wfrun.private.core")
local toolchain = require("wfrun.private.toolchain")
local versions = require("wfrun.private.versions")

---@param found wfrun.Installed
---@return string
local function home_of(found)
  return found.root or (found.real:match("(.*)/[^/]*/"):gsub("/jre$", ""))
end

---@param found wfrun.Installed
---@param given table<string, string>
---@return boolean
local function is_distribution(found, given)
  local name = (given.distribution or ""):lower():match("%a*")
  return (found.said .. " " .. found.real):lower():find(name, 1, true) ~= nil
end

---Java 8 and earlier call themselves 1.8.0_392.
---@param text string
---@return string
local function modern(text)
  return (text:gsub("^1%.(%d)", "%1"):gsub("_", "."))
end

---@param wanted string
---@param given table<string, string>
---@return (fun(found: wfrun.Installed): boolean)?
local function range(wanted, given)
  local holds = versions.range(modern(wanted))
  local package = given["java-package"] or "jdk"
  -- These are more than another build of the same thing.
  local special = package:find("+", 1, true) or (given.distribution or ""):find("graal")
  if not holds or given["jdk-file"] or given.jdkfile then return nil end
  return function(found)
    if not holds(found.version) or special and not (found.root and is_distribution(found, given)) then return false end
    local is_complete = '[ -x "$0/bin/javac" ] || [ ! -e "$0/release" ]'
    return package:find("^jre") ~= nil or core.ask({ "/bin/sh", "-c", is_complete, home_of(found) }) ~= nil
  end
end

---@param name string
---@param text string
---@return string?
local function read_file(name, text)
  local entry = name == ".tool-versions" and toolchain.tool_versions(text, "java")
    or name == ".sdkmanrc" and ("\n" .. text):match("\njava%s*=%s*(%S+)")
    or text
  return entry:match("^%s*(%d[%d._]*)") or entry:match("%-(%d[%d._]*)")
end

---@param ctx wfrun.Context
---@param found wfrun.Installed
---@param given table<string, string>
local function activate(ctx, found, given)
  local home = home_of(found)
  if not is_distribution(found, given) then
    core.warn(("Java %s at %s stands in for the distribution '%s'"):format(found.text, home, given.distribution))
  end
  ctx:setenv(("JAVA_HOME_%d_%s"):format(found.version[1], ctx.runner.arch), home)
  ctx:output("distribution", given.distribution)
  ctx:output("version", found.text)
  ctx:output("path", home)
  if given["set-default"] == "false" then return end
  ctx:setenv("JAVA_HOME", home)
  core.add_path(found.real:find("/bin/java$") and home .. "/bin" or found.folder)
end

return toolchain.action({
  title = "Java",
  key = "java",
  programs = "java",
  cache = "Java_*",
  places = '"${JAVA_HOME:-/nonexistent}/bin" /usr/lib/jvm/*/bin /opt/java/*/bin "$HOME"/.sdkman/candidates/java/*/bin',
  flag = "-version",
  version_in = function(said)
    local text = said:match('version "([^"]+)"')
    return text and modern(text)
  end,
  read_file = read_file,
  range = range,
  prefers = is_distribution,
  moving = {
    latest = function()
      return true
    end,
  },
  activate = activate,
  unasked = function()
    error("the input 'java-version' or 'java-version-file' is required", 0)
  end,
  inputs = "distribution java-package jdk-file jdkFile set-default overwrite-settings job-status cache-dependency-path "
    .. "cache-jdk cache-path cache-read-only verify-signature verify-signature-public-key show-download-progress "
    .. "problem-matcher",
  unhonoured = "cache check-latest force-download server-id server-username server-password server-username-env-var "
    .. "server-password-env-var settings-path gpg-private-key gpg-passphrase gpg-passphrase-env-var mvn-toolchain-id "
    .. "mvn-toolchain-vendor mvn-server-credentials mvn-repositories mvn-repositories-include-central "
    .. "mvn-repositories-prioritize-central",
  outputs = { "distribution", "version", "path", "cache-hit", "cache-primary-key" },
})
