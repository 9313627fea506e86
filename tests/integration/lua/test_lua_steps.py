"""Function steps: the primitives, and plain Lua inside them."""

from harness import Case


class Primitives(Case):
    def test_sh_takes_its_options(self):
        self.function(r"""
            ctx:sh("mkdir sub")
            local result = ctx:sh('cat; echo " $N ${PWD##*/}"; echo logged >&2', {
              stdin = "a\0b", capture = true, env = { N = 3 }, cwd = "sub" })
            note(result.code, result.stdout == "a\0b 3 sub\n")
            note(ctx:sh({ "printf", "%s", "${{ 1 }}" }, { capture = true }).stdout)
            note(ctx:sh("sleep 30", { timeout_minutes = 0.002, check = false }).code)
            note(ctx:sh("kill -SEGV $$", { check = false }).code, ctx:sh({ "no-such" }, { check = false }).code)""")
        self.run_it(has=["logged"], trace=["0 true", "${{ 1 }}", "124", "139 127"])

    def test_a_finalizer_that_runs_as_its_state_closes_can_do_nothing(self):
        self.function("""
            KEPT = setmetatable({}, { __gc = function()
              for _, call in ipairs({ io.open, io.lines, io.popen, os.remove, os.execute, os.getenv, dofile, require, print }) do
                pcall(call, "file")
              end
              pcall(os.tmpname)
              pcall(ctx.sh, ctx, 'echo late >> "$TRACE"')
              pcall(note, "late")
            end })
            note("ran")""")
        self.run_it(trace=["ran"])

    def test_misuse_raises_with_the_callers_line(self):
        for call, cause in (('ctx.sh("true")', "with a colon"), ('ctx:sh("true", { capure = true })', "'capture'"),
                            ("ctx:sh()", "is missing"), ('ctx:sh({ "false" })', "exited with status 1"),
                            ('ctx:sh({ "a\\0b" })', "NUL"), ('ctx:uplaod({})', "did you mean 'upload'"),
                            ('ctx.env.TRACE = 1', "read-only"), ('ctx:eval("1 +")', "column 3"),
                            ('ctx:shard({ "a", "a" })', "twice"), ('ctx:download({ name = "x" })', "no artifact")):
            with self.subTest(call):
                self.function("local _ = 1\n" + call)
                self.run_it(status=1, has=["ci.lua:2:", cause])

    def test_values_become_text_and_reach_later_steps(self):
        self.steps("""
            wf.step({ id = "set", run = function(ctx)
              ctx:output("n", 2.0) ctx:output("none", nil) ctx:output("list", { 1, { a = true } })
              ctx:setenv("MODE", false) ctx:mask("made-up-secret") ctx:summary("# made-up-secret")
              note(os.getenv("MODE"), ctx.env.MODE)
            end }),
            wf.step({ run = function(ctx)
              local outputs = ctx.steps.SET.outputs
              note(outputs.n, outputs.none == "", outputs.list, ctx:eval("env.MODE == 'FALSE'"), next(ctx.matrix))
              print("made-up-secret")
            end })""")
        self.run_it(lacks=["made-up"], trace=["false false", '2 true [1,{"a":true}] true nil'])
        self.wfrun("show", has=["# ***"])

    def test_globs_are_sorted_and_relative(self):
        self.function("""
            ctx:sh("mkdir -p b/c a; touch b/c/2.t b/.1.t a/3.t a/skip.t; ln -s .. b/loop")
            note(table.concat(ctx:glob({ "b/**/*.t", "a/*", "!**/skip.t" }), " "), #ctx:glob("none/*"))""")
        self.run_it(trace=["a/3.t b/.1.t b/c/2.t 0"])

    def test_deferred_functions_keep_their_steps_variables_and_come_before_outputs(self):
        self.lua("""
            return wf.workflow({ outputs = { last = "${{ jobs.a.outputs.last }}" }, jobs = {
              wf.job("a", { outputs = { last = "${{ env.LAST }}" }, steps = {
                wf.step({ env = { OWN = "own" }, run = function(ctx)
                  ctx:defer(function() ctx:setenv("LAST", os.getenv("OWN")) end)
                end }) } }) } })""")
        self.run_it()
        self.assertEqual(self.json("show")["outputs"], {"last": "own"})

    def test_a_jobs_condition_can_be_a_function(self):
        self.lua("""
            local function job(id, when) return wf.job(id, { needs = "first", when = when,
              steps = { wf.step({ run = function() note(id) end }) } }) end
            return wf.workflow({ jobs = { wf.job("first", { steps = { wf.step({ run = "false" }) } }),
              job("plain", function() error("asked") end),
              job("yes", wf.failure(function(ctx) return ctx.needs.first.result == "failure" end)),
              job("no", wf.always(function() return false end)),
              job("broken", wf.always(function(ctx) ctx:sh("true") end)) } })""")
        self.run_it(status=1, has=["only in a step"], lacks=["asked"], trace=["yes"])

    def test_a_retry_starts_with_no_outputs_and_is_named(self):
        self.steps("""
            wf.step({ id = "r", retry = { attempts = 2 }, timeout_minutes = 0.03, ok_exit_codes = { 9 }, run = [[
              [ -e tried ] && exit 9; touch tried; echo stale=1 >> "$GITHUB_OUTPUT"; sleep 30]] }),
            wf.step({ run = function(ctx) note(ctx.steps.r.outputs.stale, ctx.steps.r.exit_code) end })""")
        self.run_it(has=["passed only on attempt 2"], trace=["nil 9"])


class PlainLua(Case):
    def test_files_and_commands_act_on_the_step(self):
        self.steps("""
            wf.step({ run = "mkdir sub; printf 'x\\\\ny\\\\n' > sub/in; echo 'return ...or 7' > sub/m.lua" }),
            wf.step({ working_directory = "sub", env = { WORD = "step" }, run = function()
              for line in io.lines("in") do note(line) end
              note(os.rename("in", "moved"), os.remove("moved"), (os.remove("moved")), dofile("m.lua"))
              note(os.execute('test "$WORD" = step; exit 3'))
              local pipe = io.popen("tr a-z A-Z > upper", "w")
              pipe:write(("quiet"):rep(100000))
              note(pipe:close(), #io.open("upper"):read("a"), io.read("a") == "")
              note(io.popen("kill -TERM $$"):close())
              io.open(os.getenv("GITHUB_ENV"), "a"):write("UNCLOSED=flushed\\n")
              io.stdout:close()
              io.write("half ") io.stderr:write("a line\\n")
            end }),
            wf.step({ run = 'echo "$UNCLOSED" >> "$TRACE"' })""")
        self.run_it(has=["| half a line"],
                    trace=["x", "y", "true true nil 7", "nil exit 3", "true 500000 true", "nil signal 15", "flushed"])

    def test_exit_ends_only_the_step(self):
        self.steps("""
            wf.step({ run = function() pcall(os.exit, 0) note("went on") end }),
            wf.step({ id = "bad", run = function() coroutine.wrap(function() os.exit(256) end)() end }),
            wf.step({ when = "always()", run = function(ctx) note(ctx.steps.bad.outcome) end })""")
        self.run_it(status=1, trace=["failure"])

    def test_pairs_is_sorted(self):
        self.function("""
            local keys = {}
            for key in pairs({ b = 1, a = 1, B = 1, [10] = 1, [2] = 1 }) do keys[#keys + 1] = key end
            note(table.concat(keys, " "))""")
        self.run_it(trace=["2 10 B a b"])

    def test_nothing_catches_a_timeout(self):
        spin = "function() while true do end end"
        for body in (f"xpcall({spin}, {spin})", f"coroutine.resume(coroutine.create({spin}))",
                     f"load({spin})", 'io.popen("sleep 60"):read("a")', 'pcall(os.execute, "sleep 60")',
                     'os.execute("rm -f p; mkfifo p") io.open("p")'):
            with self.subTest(body):
                self.function(f"while true do {body} end", "timeout_minutes = 0.005,")
                self.run_it(status=1, has=["timed out"], lacks=["left behind"])

    def test_a_function_stuck_in_c_is_left_behind_and_cleanup_runs(self):
        self.steps("""
            wf.step({ timeout_minutes = 0.005, run = function()
              os.execute("mkfifo p")
              io.open("p", "r+"):read(1)
            end }),
            wf.step({ when = "always()", run = function() note("cleanup") end })""")
        self.run_it(status=1, has=["timed out", "left behind"], trace=["cleanup"])

    def test_a_traceback_names_only_the_users_files(self):
        self.write("helper.lua", "return function()\n  error({})\nend")
        self.function('local helper = require("helper")\nhelper()')
        self.run_it(status=1, has=["helper.lua:2: an error was raised with a table", "ci.lua:2"], lacks=["stdlib"])

    def test_a_write_that_is_lost_fails_the_step(self):
        self.function('local file = io.open("/dev/full", "w") file:write("x") file:close()')
        self.run_it(status=1, has=["cannot write /dev/full: No space left"])

    def test_a_function_that_returns_after_its_timeout_has_still_timed_out(self):
        self.function('io.popen("echo partial; sleep 60"):read("a")', "timeout_minutes = 0.005,")
        self.run_it(status=1, has=["timed out"])

    def test_a_secret_in_a_message_that_is_cut_short_is_masked(self):
        for call in ('error(("z"):rep(985) .. ctx.secrets.T)', 'ctx:sh("true", { check = ctx.secrets.T })',
                     'ctx:sh({ ("z"):rep(100) .. ctx.secrets.T })', 'ctx:upload({ name = ctx.secrets.T, path = "f" }) x()'):
            self.function('ctx:sh("touch f") ' + call)
            self.run_it("-s", "T=" + "plum-orchard-" * 9, status=1, lacks=["plum-"])
        self.assertEqual(self.stored_files_with("plum-"), [])

    def test_each_step_starts_with_the_default_files_and_finds_its_own_modules(self):
        self.steps("""
            wf.step({ run = function() io.output("made.lua") io.write("return 1700000000123456") end }),
            wf.step({ run = function(ctx)
              io.write("to the log\\n")
              package.path = "./?.lua;" .. package.path
              note(ctx:sh({ "printf", require("made"), nil }, { capture = true }).stdout)
            end })""")
        self.run_it(has=["| to the log"], trace=["1700000000123456"])

    def test_loading_cannot_write_into_the_checkout(self):
        self.lua('assert(not os.remove("ci.lua")) assert(io.open("stray", "w"))')
        self.wfrun("plan", "ci.lua", status=2, has=["stray: Read-only"])
        self.assertEqual(self.sh("ls"), "ci.lua\n")
