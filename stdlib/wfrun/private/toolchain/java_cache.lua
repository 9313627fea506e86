-- What setup-java caches for Maven, Gradle and sbt.
local dependency_cache = require("wfrun.private.toolchain.dependency_cache")

local M = {}

local MAVEN_WRAPPER, GRADLE_WRAPPER = "**/.mvn/wrapper/maven-wrapper.properties", "**/gradle-wrapper.properties"

-- The paths are in the home. A wrapper's downloads change less often than the dependencies, and have their own entry.
local TOOLS = {
  maven = {
    paths = { ".m2/repository" },
    files = { "**/pom.xml" },
    wrapper = { path = ".m2/wrapper/dists", files = MAVEN_WRAPPER, since = "5.4" },
  },
  gradle = {
    paths = { ".gradle/caches" },
    files = {
      "**/*.gradle*",
      GRADLE_WRAPPER,
      "buildSrc/**/Versions.kt",
      "buildSrc/**/Dependencies.kt",
      "gradle/*.versions.toml",
      "**/versions.properties",
    },
    wrapper = { path = ".gradle/wrapper", files = GRADLE_WRAPPER, since = "2" },
  },
  sbt = {
    paths = { ".ivy2/cache", ".sbt", ".cache/coursier" },
    files = { "**/*.sbt", "**/project/build.properties", "**/project/**.scala", "**/project/**.sbt" },
  },
}

---@param setup wfrun.Setup
function M.restore(setup)
  local ctx, name = setup.ctx, setup.given.cache
  local tool = TOOLS[name] or error(("the input 'cache' must be maven, gradle or sbt, but is '%s'"):format(name), 0)
  local patterns = table.concat(tool.files, "\n")
  if name == "maven" and setup:since("5.4") then patterns = patterns .. "\n" .. MAVEN_WRAPPER end
  if name == "maven" and setup:since("5.6") then patterns = patterns .. "\n**/.mvn/extensions.xml" end
  patterns = setup.given["cache-dependency-path"] or patterns
  local digest = dependency_cache.hash(ctx, patterns) or error(dependency_cache.no_match(patterns), 0)

  local home, prefix = (os.getenv("HOME") or "") .. "/", ("setup-java-Linux-%s-"):format(ctx.runner.arch:lower())
  local cache = { paths = {}, key = prefix .. name .. "-" .. digest }
  for i, path in ipairs(tool.paths) do
    cache.paths[i] = home .. path
  end
  ctx:output("cache-hit", dependency_cache.restore(ctx, cache) == cache.key)
  if setup:since("5.6") then ctx:output("cache-primary-key", cache.key) end

  local wrapper = tool.wrapper
  local wrapper_digest = wrapper and setup:since(wrapper.since) and dependency_cache.hash(ctx, wrapper.files)
  if wrapper_digest then
    local key = ("%s%s-wrapper-%s"):format(prefix, name, wrapper_digest)
    dependency_cache.restore(ctx, { paths = { home .. wrapper.path }, key = key, if_absent = "pass" })
  end
end

return M
