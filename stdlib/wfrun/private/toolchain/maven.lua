-- The files that setup-java writes for Maven: settings.xml and toolchains.xml.
local core = require("wfrun.private.core")
local shell = require("wfrun.private.toolchain.shell")

local M = {}

local SETTINGS_START = [[
<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"
  xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:schemaLocation="http://maven.apache.org/SETTINGS/1.0.0 https://maven.apache.org/xsd/settings-1.0.0.xsd">
]]
local SERVER = [[
    <server>
      <id>%s</id>
      <username>${env.%s}</username>
      <password>${env.%s}</password>
    </server>
]]
local GPG_SERVER = [[
    <server>
      <id>gpg.passphrase</id>
      <passphrase>${env.%s}</passphrase>
    </server>
]]
local NO_TOOLCHAINS = [[
<?xml version="1.0"?>
<toolchains xmlns="http://maven.apache.org/TOOLCHAINS/1.1.0"
  xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:schemaLocation="http://maven.apache.org/TOOLCHAINS/1.1.0 https://maven.apache.org/xsd/toolchains-1.1.0.xsd">
</toolchains>]]
local TOOLCHAIN = [[
  <toolchain>
    <type>jdk</type>
    <provides>
      <version>%s</version>
      <vendor>%s</vendor>
      <id>%s</id>
    </provides>
    <configuration>
      <jdkHome>%s</jdkHome>
    </configuration>
  </toolchain>
]]
local SERVER_INPUTS = { "server-id", "server-username", "server-password", "gpg-private-key", "gpg-passphrase" }

---@param text string
---@return string
local function escaped(text)
  return (text:gsub("[&<>]", { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" }))
end

---The user's own ~/.m2 is not written to, so a job on the host has the files elsewhere.
---@param setup wfrun.Setup
---@return string? folder `nil` if they go where the step says, or where Maven looks.
function M.diverted_folder(setup)
  if setup.given["settings-path"] or os.getenv("HOME") and not setup:has_users_home() then return nil end
  return setup.ctx.runner.temp .. "/_toolchains/m2"
end

---@param setup wfrun.Setup
---@param name string
---@return string
local function path_of(setup, name)
  return (M.diverted_folder(setup) or setup.given["settings-path"] or os.getenv("HOME") .. "/.m2") .. "/" .. name
end

---@param setup wfrun.Setup
---@param argument string
local function add_argument(setup, argument)
  local arguments = (os.getenv("MAVEN_ARGS") or ""):match("^%s*(.*%S)")
  if (" " .. (arguments or "") .. " "):find(" " .. argument .. " ", 1, true) then return end
  setup.ctx:setenv("MAVEN_ARGS", arguments and arguments .. " " .. argument or argument)
end

---Tells Maven of the diverted files, if the step's inputs show that it needs them.
---@param setup wfrun.Setup
function M.announce_diverted(setup)
  if not M.diverted_folder(setup) then return end
  local function announce(option, name)
    local path = path_of(setup, name)
    add_argument(setup, option .. " " .. path)
    core.warn(("your ~/.m2 is left alone; Maven 3.9 and later find %s through MAVEN_ARGS"):format(path))
  end
  for _, name in ipairs(SERVER_INPUTS) do
    if setup.given[name] then
      announce("--settings", "settings.xml")
      break
    end
  end
  local given = setup.given
  if given["mvn-toolchain-id"] or given["mvn-toolchain-vendor"] or (given["java-version"] or ""):find("\n") then
    announce("--toolchains", "toolchains.xml")
  end
end

---@param text string
---@param id string
---@return string
local function without_jdk(text, id)
  return (
    text:gsub("[ \t]*<toolchain>.-</toolchain>\n?", function(entry)
      local is_same = entry:find("<type>%s*jdk%s*</type>") and entry:match("<id>%s*(.-)%s*</id>") == id
      return is_same and "" or entry
    end)
  )
end

---From v5.5 on, the new entry comes first and replaces one with its id. Before, it comes last.
---@param setup wfrun.Setup
---@param jdk { version: string, vendor: string, id: string, home: string }
function M.add_toolchain(setup, jdk)
  local path = path_of(setup, "toolchains.xml")
  local existing = shell.read(path)
  if existing and not setup:since("5.6") and not setup:flag("overwrite-settings", true) then return end
  local text = (existing or ""):find("%S") and existing or NO_TOOLCHAINS
  text = text:gsub("(<toolchains[^>]*)/>", "%1>\n</toolchains>")
  if setup:since("5.5") then text = without_jdk(text, escaped(jdk.id)) end
  local at = text:match(setup:since("5.5") and "<toolchains[^>]*>\n?()" or ".*()</toolchains>")
  if not at then error(("%s has no element <toolchains>"):format(path), 0) end
  local entry = TOOLCHAIN:format(escaped(jdk.version), escaped(jdk.vendor), escaped(jdk.id), escaped(jdk.home))
  shell.write(setup.ctx, path, text:sub(1, at - 1) .. entry .. text:sub(at))
end

---@param setup wfrun.Setup
function M.write_settings(setup)
  local given, path = setup.given, path_of(setup, "settings.xml")
  if not setup:flag("overwrite-settings", true) and shell.test("-e", path) then return end
  local passphrase = given["gpg-passphrase"] or given["gpg-private-key"] and "GPG_PASSPHRASE"
  local parts = {
    SETTINGS_START,
    setup:since("5.5") and "  <interactiveMode>false</interactiveMode>\n" or "",
    "  <servers>\n",
    SERVER:format(
      escaped(given["server-id"] or "github"),
      escaped(given["server-username"] or "GITHUB_ACTOR"),
      escaped(given["server-password"] or "GITHUB_TOKEN")
    ),
    passphrase and GPG_SERVER:format(escaped(passphrase)) or "",
    "  </servers>\n</settings>",
  }
  shell.write(setup.ctx, path, table.concat(parts))
end

---@param setup wfrun.Setup
function M.hide_progress(setup)
  if not (os.getenv("MAVEN_ARGS") or ""):find("--no-transfer-progress", 1, true) then add_argument(setup, "-ntp") end
end

return M
