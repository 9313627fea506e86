-- The run that the fault tests disturb. ci.yml leaves the same trace by GitHub's means.
local wf = require("wfrun")

---@param line string
local function note(line)
  local file = assert(io.open(assert(os.getenv("TRACE")), "a"))
  assert(file:write(line, "\n"))
  assert(file:close())
end

local build = wf.job("build", {
  devices = { kind = "board" },
  outputs = { sum = "${{ steps.make.outputs.sum }}" },
  steps = {
    wf.checkout({ name = "checkout" }),
    wf.cache({ name = "cache", path = "deps", key = "deps" }),
    wf.step({
      name = "script",
      id = "make",
      env = { HASH = "${{ hashFiles('sums', 'src/kept') }}" },
      shell = "sh",
      run = ": ${{ secrets.TOKEN }}; . ./make.sh",
    }),
    wf.upload({ step_name = "upload", name = "out", path = "out" }),
    wf.step({
      name = "always",
      when = "always()",
      run = function()
        note("always build")
      end,
    }),
  },
})

local test = wf.job("test", {
  needs = "build",
  matrix = { cell = { 1, 2 } },
  steps = {
    wf.download({ step_name = "download", name = "out" }),
    wf.step({
      name = "script",
      run = function(ctx)
        local box = ctx:container({ image = "tiny:1", devices = ctx:devices({ kind = "board" }) })
        box:sh({ "sh", "-e", "check.sh", tostring(ctx.matrix.cell), ctx.needs.build.outputs.sum })
      end,
    }),
    wf.step({
      name = "always",
      when = "always()",
      run = function(ctx)
        note("always test (" .. ctx.matrix.cell .. ")")
      end,
    }),
  },
})

local report = wf.job("report", {
  needs = "test",
  when = "always()",
  steps = {
    wf.step({
      name = "cache",
      run = function(ctx)
        ctx:cache_restore({ path = "deps", key = "deps" })
      end,
    }),
    wf.step({ name = "script", shell = "sh", run = "[ ! -e deps ] || sha256sum --quiet -c deps/sums" }),
    wf.step({ name = "always", when = "always()", shell = "sh", run = 'echo "always report" >> "$TRACE"' }),
  },
})

return wf.workflow({ concurrency = "${{ vars.GROUP }}", jobs = { build, test, report } })
