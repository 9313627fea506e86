-- actions/setup-java.
local core = require("wfrun.private.core")
local dependency_cache = require("wfrun.private.toolchain.dependency_cache")
local java_cache = require("wfrun.private.toolchain.java_cache")
local maven = require("wfrun.private.toolchain.maven")
local shell = require("wfrun.private.toolchain.shell")
local toolchain = require("wfrun.private.toolchain")
local versions = require("wfrun.private.versions")

---@class wfrun.WantedJava: wfrun.Wanted
---@field distribution string
---@field toolchain_id? string

-- By the input's value: what the real action calls it in its output and, with `_` for a space, in the tool cache.
local DISTRIBUTIONS = {
  adopt = "Adopt-Hotspot",
  ["adopt-hotspot"] = "Adopt-Hotspot",
  ["adopt-openj9"] = "Adopt-OpenJ9",
  corretto = "Corretto",
  dragonwell = "Dragonwell",
  graalvm = "GraalVM",
  ["graalvm-community"] = "GraalVM Community",
  jdkfile = "jdkfile",
  jetbrains = "JetBrains",
  kona = "Kona",
  liberica = "Liberica",
  microsoft = "Microsoft",
  oracle = "Oracle",
  sapmachine = "SapMachine",
  semeru = "IBM_Semeru",
  temurin = "Temurin-Hotspot",
  zulu = "Zulu",
}
-- What SDKMAN! and asdf call a distribution, where that is not its own name.
local VENDORS = {
  adoptopenjdk = "temurin",
  albba = "dragonwell",
  amzn = "corretto",
  graal = "graalvm",
  graalce = "graalvm",
  ibm = "semeru",
  jbr = "jetbrains",
  librca = "liberica",
  ms = "microsoft",
  ["oracle-graalvm"] = "graalvm",
  sapmchn = "sapmachine",
  sem = "semeru",
  tem = "temurin",
}

---@param vendor string?
---@return string? distribution
local function distribution_of(vendor)
  for _, name in ipairs(vendor and { vendor:match("^%a+%-%a+") or vendor, vendor:match("^%a+") } or {}) do
    if VENDORS[name] or DISTRIBUTIONS[name] then return VENDORS[name] or name end
  end
  return nil
end

---@param setup wfrun.Setup
---@param text string
---@param path string
---@return string version
---@return string? distribution
local function read_file(setup, text, path)
  local name, lines = path:match("[^/]*$"), "\n" .. text
  local version, vendor
  if name == ".tool-versions" and setup:since("4.2") then
    local entry = lines:match("\njava%s+(%S+)") or ""
    vendor, version = ("-" .. entry):match("^%-?(.-)%-v?(%d.*)$")
    vendor = setup:since("5.6") and vendor or nil
  elseif name == ".sdkmanrc" and setup:since("5.1") then
    version, vendor = lines:match("\njava%s*=%s*([^-%s]+)%-?(%w*)")
    vendor = setup:since("5.5") and vendor or nil
  else
    version = lines:match("[%s-](%d%S*)")
  end
  if not version then error(("%s names no version of Java"):format(path), 0) end
  version = version:gsub("^1%.", "")
  if not versions.range(version) then version = version:match("^%d+%.?%d*%.?%d*"):gsub("%.$", "") end
  local distribution = distribution_of(vendor and vendor:lower()) or setup.given.distribution
  return distribution == "corretto" and version:match("%d+") or version, distribution
end

---@param found wfrun.Installed
---@return string
local function home_of(found)
  return found.root or (found.real:match("(.*)/[^/]*/"):gsub("/jre$", ""))
end

---@param found wfrun.Installed
---@return string version With its build, such as 21.0.4+7.
local function full_version(found)
  if found.cached_as then return (found.cached_as:gsub("%-ea%.", "+"):gsub("%-ea$", ""):gsub("%-", "+", 1)) end
  local build = found.said:match("%(build [^+)]*%+(%d+)") or found.said:match("%(build [^)]*%-b0*(%d+)")
  return ("%d.%d.%d"):format(found.version[1], found.version[2] or 0, found.version[3] or 0)
    .. (build and "+" .. build or "")
end

---@param found wfrun.Installed
---@param distribution string
---@return boolean
local function is_distribution(found, distribution)
  if not found.root then return (found.said .. " " .. found.real):lower():find(distribution:match("%a*")) ~= nil end
  local name = DISTRIBUTIONS[distribution]:gsub("^Adopt%-Hotspot$", "Adopt"):gsub(" ", "_")
  return found.root:match("/Java_([^/]*)_[^/_]*/[^/]*/[^/]*$") == name
end

---@param setup wfrun.Setup
---@param text string
---@param distribution string
---@return wfrun.WantedJava
local function want(setup, text, distribution)
  local holds = versions.range((text:gsub("%-ea%.%d+$", "-ea")))
  if not holds and text ~= "latest" then
    error(("'%s' is not a version of Java, or a range of them"):format(text), 0)
  end
  local package, build = setup.given["java-package"] or "jdk", text:match("%+(.*)$")
  -- These are more than another build of the same thing.
  local is_special = package:find("+", 1, true) or distribution:find("graal") or distribution == "jdkfile"
  local function prefers(found)
    return is_distribution(found, distribution)
      and (not found.root or found.root:match("_([^/_]*)/[^/]*/[^/]*$") == package)
  end
  local function fits(found)
    if holds and not holds(found.version) or build and full_version(found):match("%+(.*)") ~= build then
      return false
    end
    if is_special then return found.root and prefers(found) end
    return package == "jre" or shell.ask('[ -x "$1/bin/javac" ] || [ ! -e "$1/release" ]', home_of(found)) ~= nil
  end
  return { text = text, distribution = distribution, moves = not holds, fits = fits, prefers = prefers }
end

---@param setup wfrun.Setup
---@param distribution string?
---@return string
local function check_distribution(setup, distribution)
  if not distribution and not setup:since("2") then return "zulu" end
  if not distribution then error("the input 'distribution' is required. A usual one is temurin", 0) end
  if setup:flag("verify-signature", false) and distribution ~= "temurin" and distribution ~= "microsoft" then
    error(("'verify-signature' works for temurin and microsoft, but not for %s"):format(distribution), 0)
  end
  if DISTRIBUTIONS[distribution] then return distribution end
  local names = {}
  for name in pairs(DISTRIBUTIONS) do
    names[#names + 1] = name
  end
  error(("there is no distribution '%s'%s"):format(distribution, core.nearest(distribution, names)), 0)
end

---@param setup wfrun.Setup
---@return wfrun.Wanted[]
local function wanted(setup)
  local version, text, path = setup:version_or_file()
  local distribution = setup.given.distribution ---@type string?
  if text then
    version, distribution = read_file(setup, text, assert(path))
  end
  if not version then error("the input 'java-version' or 'java-version-file' is required", 0) end
  distribution = check_distribution(setup, distribution)
  if distribution == "jdkfile" and not setup.in_job then error("only the job has the file", 0) end
  local list, ids, all = shell.lines(version), shell.lines(setup.given["mvn-toolchain-id"]), {}
  if ids[1] and #ids ~= #list then core.warn("'mvn-toolchain-id' is not used: it needs one line for each version") end
  for i, line in ipairs(list) do
    all[i] = want(setup, setup:since("2") and line or line:gsub("^1%.", ""), distribution)
    all[i].toolchain_id = #ids == #list and ids[i] or nil
  end
  return all
end

local UNPACK = [[
rm -rf "$2" "$2.new"; mkdir -p "$2.new"
case $1 in *.zip) unzip -q "$1" -d "$2.new" ;; *) tar -xf "$1" -C "$2.new" ;; esac
for folder in "$2.new"/*; do mv "$folder" "$2"; break; done
rm -rf "$2.new"
]]

---Unpacks the archive that the distribution `jdkfile` stands for.
---@param setup wfrun.Setup
---@param request wfrun.WantedJava
---@return wfrun.Installed?
local function obtain(setup, request)
  local file = setup.given["jdk-file"] or setup.given.jdkfile
  if request.distribution ~= "jdkfile" then
    if file then core.warn(("%s is not used, since the distribution is not jdkfile"):format(file)) end
    return nil
  end
  if not file then error("the distribution jdkfile needs the input 'jdkFile'", 0) end
  if not shell.test("-f", file) then error(("the JDK's archive %s does not exist"):format(file), 0) end
  local version = versions.parse(request.text) or error(("'%s' must be one version"):format(request.text), 0)
  local cached_as = request.text:gsub("%+", "-")
  local root = setup:private_folder("Java_jdkfile_" .. (setup.given["java-package"] or "jdk"), cached_as)
  setup.ctx:sh({ "/bin/sh", "-ec", UNPACK, "sh", file, root })
  local path = root .. "/bin/java"
  return {
    path = path,
    real = path,
    folder = root .. "/bin",
    root = root,
    cached_as = cached_as,
    on_path = false,
    said = "",
    text = request.text,
    version = version,
  }
end

---@param setup wfrun.Setup
---@param found wfrun.Installed
---@param request wfrun.WantedJava
local function activate(setup, found, request)
  local ctx, home, distribution = setup.ctx, home_of(found), request.distribution
  if not is_distribution(found, distribution) then
    core.warn(("Java %s at %s stands in for the distribution '%s'"):format(found.text, home, distribution))
  end
  ctx:setenv(("JAVA_HOME_%d_%s"):format(found.version[1], (setup.given.architecture or setup.arch):upper()), home)
  ctx:output("distribution", DISTRIBUTIONS[distribution])
  ctx:output("version", full_version(found))
  ctx:output("path", home)
  if setup:flag("set-default", true) then
    ctx:setenv("JAVA_HOME", home)
    core.add_path(found.real:find("/bin/java$") and home .. "/bin" or found.folder)
  end
  if setup:since("3.6") then
    local vendor = setup.given["mvn-toolchain-vendor"] or distribution
    local id = request.toolchain_id or vendor .. "_" .. request.text
    maven.add_toolchain(setup, { version = request.text, vendor = vendor, id = id, home = home })
  end
end

---The key goes into a keyring of the job's if the home is the user's, who may have that key too.
---@param setup wfrun.Setup
---@param key string
local function import_key(setup, key)
  local ctx = setup.ctx
  ctx:mask(key)
  if setup:has_users_home() and not os.getenv("GNUPGHOME") then
    ctx:setenv("GNUPGHOME", ctx.runner.temp .. "/_toolchains/gnupg")
    ctx:sh({ "mkdir", "-p", "-m", "700", os.getenv("GNUPGHOME") })
  end
  local command = { "gpg", "--batch", "--with-colons", "--import-options", "import-show", "--import" }
  core.save_state("fingerprint", ctx:sh(command, { stdin = key, capture = true }).stdout:match("\nfpr:+(%x+):"))
end

---@param setup wfrun.Setup
local function finish(setup)
  maven.write_settings(setup)
  maven.announce_diverted(setup)
  if setup.given["gpg-private-key"] then import_key(setup, setup.given["gpg-private-key"]) end
  if setup:since("5.5") and not setup:flag("show-download-progress", false) then maven.hide_progress(setup) end
  if setup.given.cache then java_cache.restore(setup) end
end

---@param ctx wfrun.Context
local function post(ctx)
  local given, state = core.action()
  if (state.fingerprint or "") ~= "" then
    ctx:sh({ "gpg", "--batch", "--yes", "--delete-secret-and-public-key", state.fingerprint })
  end
  local status = (given["job-status"] or "") ~= "" and given["job-status"] or ctx.job.status
  if status == "success" then dependency_cache.save() end
end

return toolchain.action({
  title = "Java",
  key = "java",
  programs = "java",
  cache = "Java_*",
  places = '"${JAVA_HOME:-/nonexistent}/bin" /usr/lib/jvm/*/bin /opt/java/*/bin "$mise"/java/*/bin "$asdf"/java/*/bin '
    .. '"${SDKMAN_DIR:-$HOME/.sdkman}"/candidates/java/*/bin',
  flag = "-version",
  version_in = function(said)
    local text = said:match('version "([^"]+)"')
    return text and (text:gsub("^1%.(%d)", "%1"):gsub("_", ".")) -- Java 8 and earlier call themselves 1.8.0_392
  end,
  line_places = 1,
  latest_major = 5,
  inputs = {
    ["java-version"] = "",
    ["java-version-file"] = "3.9",
    distribution = "",
    ["java-package"] = "",
    architecture = "",
    token = "",
    jdkFile = "",
    ["jdk-file"] = "5.6",
    ["check-latest"] = "",
    ["set-default"] = "5.5",
    ["verify-signature"] = "5.5",
    ["verify-signature-public-key"] = "5.5",
    ["server-id"] = "",
    ["server-username"] = "",
    ["server-password"] = "",
    ["settings-path"] = "",
    ["overwrite-settings"] = "",
    ["gpg-private-key"] = "",
    ["gpg-passphrase"] = "",
    ["mvn-toolchain-id"] = "3.6",
    ["mvn-toolchain-vendor"] = "3.6",
    ["show-download-progress"] = "5.5",
    cache = "2.3",
    ["cache-dependency-path"] = "4",
    ["job-status"] = "",
  },
  real_inputs = "force-download server-username-env-var server-password-env-var gpg-passphrase-env-var cache-jdk "
    .. "cache-path cache-read-only problem-matcher mvn-server-credentials mvn-repositories "
    .. "mvn-repositories-include-central mvn-repositories-prioritize-central",
  outputs = { "distribution", "version", "path", "cache-hit", "cache-primary-key" },
  wanted = wanted,
  obtain = obtain,
  activate = activate,
  finish = finish,
  real_overrides = function(setup)
    maven.announce_diverted(setup)
    local folder = maven.diverted_folder(setup)
    return folder and { ["settings-path"] = folder }
  end,
  post = post,
  post_if = "always()",
})
