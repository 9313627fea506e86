"""require("wfrun") in a stock lua5.4."""

import re
import signal
import subprocess
import textwrap
from pathlib import Path

import abi
import boxes
from harness import ROOT, WFRUN, Case

MODULE = Path(WFRUN).parent / "lua/wfrun.so"
WAITING = """wf.step({ run = function(ctx) note("started") ctx:sh("echo ready; sleep 600") end }),
             wf.step({ when = "always()", run = function() note("cleaned") end })"""
START = """local function start()
             local run = wfrun.run("ci.lua", { env = "TRACE" })
             for event in run:events() do if event.text == "ready\\n" then return run end end
           end\n"""


@boxes.once
def sanitizers():
    """Their runtimes must be loaded before a program that was built without them."""
    return " ".join(re.findall(r"=> (\S+/lib[at]san\S+)", subprocess.run(["ldd", MODULE], capture_output=True, text=True).stdout))


class Module(Case):
    def launch(self, script):
        (self.scratch / "host.lua").write_text('local wfrun = require("wfrun") ' + textwrap.dedent(script))
        env = self.env | {"LUA_CPATH": f"{MODULE.parent}/?.so", "LUA_PATH": "", "LD_PRELOAD": sanitizers()}
        host = subprocess.Popen([boxes.program("lua5.4"), self.scratch / "host.lua"], cwd=self.repo, env=env, text=True,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.addCleanup(lambda: (host.kill(), host.communicate()))
        return host

    def host(self, script, status=0):
        host = self.launch(script)
        output = host.communicate(timeout=120)[0]
        self.assertEqual(host.returncode, status, output)
        return output.replace("\t", " ").splitlines()

    def test_it_runs_a_workflow_and_yields_its_events(self):
        self.lua("""return wf.workflow({ outputs = { sum = "${{ jobs.a.outputs.sum }}" }, jobs = { wf.job("a", {
            outputs = { sum = "${{ steps.add.outputs.sum }}" }, steps = {
              wf.step({ id = "add", run = function(ctx) ctx:output("sum", 1 + 2) ctx:sh("echo hello | tee file") end }),
              wf.upload({ name = "kept", path = "file" }) } }) } })""")
        lines = self.host("""
            local run <close> = wfrun.run("ci.lua")
            for event in run:events() do print(event.type, event.job, event.text and event.text:match("%a+")) end
            local result = run:result()
            run:extract("kept", "../out")
            print(result.passed, result.result, result.run, result.outputs.sum, result.jobs[1].id, result.artifacts[1].name)
            print(run:events()(), run:result().passed, "wfrun " .. wfrun.version)""")
        self.assertEqual(lines[:3], ["run.start nil nil", "job.start 1 nil", "step.start 1 nil"])
        self.assertIn("log 1 hello", lines)
        self.assertEqual(lines[-3:],
                         ["run.end nil nil", "true success 1 3 a kept", "nil true " + self.wfrun("--version").strip()])
        self.assertEqual((self.scratch / "out/file").read_text(), "hello\n")
        self.wfrun("logs", has=["hello"])

    def test_an_artifact_can_be_extracted_at_the_last_event(self):
        self.write("file", "hello")
        self.lua("""local checkout = wf.checkout({ show_progress = false })
            return wf.workflow({ jobs = { wf.job("a", { steps = { checkout, wf.upload({ path = "file" }) } }) } })""")
        self.host("""
            for round = 1, 20 do
              local run <close> = wfrun.run("ci.lua")
              for event in run:events() do
                if event.type == "run.end" then run:extract("artifact", "../out/" .. round) end
              end
            end""")
        self.assertEqual([path.read_text() for path in self.scratch.glob("out/*/file")], ["hello"] * 20)

    def test_the_manual_s_example(self):
        example = re.search(r"```lua\n(.*?)```", (ROOT / "docs/lua-module.md").read_text(), re.S)[1]
        for script, status in (("echo level $LEVEL", 0), ("echo level $LEVEL; false", 1)):
            self.write("ci/test.lua", f"""local wf = require("wfrun")
                return wf.workflow({{ jobs = {{ wf.job("test", {{ steps = {{ wf.step({{ run = "{script}" }}) }} }}) }} }})""")
            self.assertIn("level 2", self.host(example, status))

    def test_a_failed_job_is_a_result_and_not_an_error(self):
        self.yaml_steps("- run: exit 3")
        self.assertEqual(self.host('local r = wfrun.run("ci.yml"):result() print(r.passed, r.result)'), ["false failure"])

    def test_an_incomplete_run_has_not_passed(self):
        self.yaml("""
            a: {runs-on: ubuntu-latest, steps: [{run: 'true'}]}
            b: {runs-on: ubuntu-latest, environment: live, steps: [{run: 'echo shipped >> $TRACE'}]}""")
        self.assertEqual(self.host("""
            local r = wfrun.run("ci.yml", { env = "TRACE", isolation = "host" }):result()
            print(r.passed, r.result, #r.missing, r.command:match("%-%-environment %a+"))"""),
                         ["false incomplete 1 --environment live"])
        self.assertEqual(self.trace(), [])
        self.assertEqual(self.host("""
            print(wfrun.run("ci.yml", { env = "TRACE", isolation = "host", environments = "live" }):result().passed)"""),
                         ["true"])
        self.assertEqual(self.trace(), ["shipped"])

    def test_it_takes_grants(self):
        self.yaml_steps("- run: 'true'")
        lines = self.host("""
            for _, options in ipairs({ { host_ports = 80 }, { host_ports = { 80, 70000 } }, { host_ports = { "http" } },
                                       { shares = "nowhere" } }) do
              local ok, problem = pcall(wfrun.plan, "ci.yml", options)
              print(ok and "fine" or problem)
            end""")
        for line, wanted in zip(lines, ("fine", "not '70000'", "a whole number", "--share nowhere"), strict=True):
            self.assertIn(wanted, line)

    def test_it_checks_and_plans(self):
        self.yaml("""
            a: {runs-on: ubuntu-latest, strategy: {matrix: {n: [1, 2.5]}}, steps: [{run: 'echo ran >> $TRACE'}]}
            b: {runs-on: ubuntu-latest, needs: a, steps: [{run: 'true'}]}""")
        self.assertEqual(self.host("""
            local ok, faults = wfrun.check("ci.yml")
            print(ok, #faults)
            local plan = wfrun.plan("ci.yml")
            print(plan.jobs[2].needs[1], plan.jobs[1].cells[1].matrix.n, plan.jobs[1].cells[2].matrix.n)
            print(#wfrun.plan("ci.yml", { jobs = "a", matrix = { n = 1 } }).jobs[1].cells)
            local broken = { text = "on: push\\njobs: {a: {runs-on: x, step: []}}" }
            ok, faults = wfrun.check("other.yml", broken)
            print(ok, faults[1].file, faults[1].line, faults[1].severity)
            for _, name in ipairs({ "plan", "run" }) do
              print(select(2, pcall(wfrun[name], "other.yml", broken)):find("did you mean 'steps'") ~= nil)
            end"""), ["true 0", "a 1 2.5", "1", "false other.yml 2 error", "true", "true"])
        self.assertEqual(self.trace(), [])

    def test_options_reach_the_run(self):
        self.lua("""return wf.workflow({ inputs = { fast = { type = "boolean" } }, jobs = { wf.job("a", { steps = {
            wf.step({ run = function(ctx)
              note(ctx.inputs.fast, ctx.env.A, ctx.env.B, ctx.vars.V) print("is " .. ctx.secrets.S) end }) } }) } })""")
        self.sh("mkdir sub")
        self.assertEqual(self.host("""
            local run <close> = wfrun.run("../ci.lua", {
              directory = "sub", parallel = 1, offline = true, inputs = { fast = true }, vars = "V=a=b",
              secrets = { S = "hunter2" }, env = { "TRACE", "B", A = 7 },
              environment = { TRACE = os.getenv("TRACE"), WFRUN_HOME = os.getenv("WFRUN_HOME"),
                              HOME = os.getenv("HOME"), B = "b" },
            })
            for event in run:events() do io.write(event.text or "") end"""), ["is ***"])
        self.assertEqual(self.trace(), ["true 7 b a=b"])

    def test_bad_calls_raise_and_say_why(self):
        self.steps('wf.step({ run = "true" })')
        calls = {
            'wfrun.run()': "path must be a string, not nil", 'wfrun.plan("missing.lua")': "missing.lua",
            'wfrun.run("ci.lua\\0x")': "NUL", 'wfrun.run("ci.lua", 1)': "options must be a table",
            'wfrun.run("ci.lua", { job = "a" })': "no option 'job'", 'wfrun.run("ci.lua", { "a" })': "option's name",
            'wfrun.run("ci.lua", { jobs = { a = 1 } })': "is a list",
            'wfrun.run("ci.lua", { jobs = { {} } })': "an item of the option 'jobs' must be a string",
            'wfrun.run("ci.lua", { env = { ["A=B"] = 1 } })': "no name", 'wfrun.run("ci.lua", { env = { A = {} } })': "'A' in",
            'wfrun.run("ci.lua", { parallel = 1.5 })': "whole number", 'wfrun.run("ci.lua", { strict = 1 })': "boolean",
            'wfrun.run("ci.lua", { jobs = "b" })': "'b'", 'wfrun.check("ci.lua", { directory = "gone" })': "gone",
            'local run = wfrun.run("ci.lua") run:close() run:close() run:cancel() run:result()': "the run is closed",
            'local run <close> = wfrun.run("ci.lua") run.result({})': "wfrun.Run expected",
            'local run <close> = wfrun.run("ci.lua") run:result() run:extract("none", "x")': "no artifact named 'none'"}
        lines = self.host("".join(f"print((select(2, pcall(function() {call} end)):gsub('\\n', ' ')))\n" for call in calls))
        self.assertEqual(len(lines), len(calls))
        for line, wanted in zip(lines, calls.values()):
            self.assertIn(wanted, line)

    def test_cancel_runs_the_cleanup(self):
        self.steps(WAITING)
        self.assertEqual(self.host(START + "local run = start() run:cancel() print(run:result().result)"), ["cancelled"])
        self.assertEqual(self.trace(), ["started", "cleaned"])

    def test_a_run_ends_with_its_handle(self):
        self.steps(WAITING)
        look = ' io.write(io.open(os.getenv("TRACE")):read("a"))'
        for script, status in (("do local run <close> = start() end" + look, 0), ("start() collectgarbage()" + look, 0),
                               ("pcall(function() local run <close> = start() error('x') end)" + look, 0),
                               ("RUN = start()", 0), ("RUN = start() error('x')", 1)):
            with self.subTest(script):
                self.trace_file.write_text("")
                lines = self.host(START + script, status)
                self.assertEqual(lines if look in script else self.trace(), ["started", "cleaned"])
                self.assertEqual((self.json("show")["result"], self.job_processes()), ("cancelled", []))

    def test_no_job_outlives_an_abrupt_exit(self):
        self.steps(WAITING)
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        self.host(START + "RUN = start() os.exit(3)", status=3)
        self.wait_until(lambda: not self.job_processes(), "the job's processes are gone")
        self.assertEqual(self.json("show")["result"], "interrupted")

    def test_ctrl_c_interrupts_a_wait(self):
        self.steps(WAITING)
        host = self.launch(START + "local run = start() print('waiting') io.flush() run:result()")
        self.assertEqual(host.stdout.readline(), "waiting\n")
        host.send_signal(signal.SIGINT)
        self.assertIn("interrupted!", host.communicate(timeout=120)[0])
        self.assertEqual((host.returncode, self.trace(), self.job_processes()), (1, ["started", "cleaned"], []))

    def test_coroutines_read_two_runs_in_turns(self):
        self.steps('wf.step({ run = "seq 50000" })')
        self.assertEqual(self.host("""
            local function reader()
              return coroutine.wrap(function()
                local run <close>, text = wfrun.run("ci.lua"), {}
                for event in run:events() do text[#text + 1] = event.text coroutine.yield() end
                return select(2, table.concat(text):gsub("%f[^%z\\n]%d+\\n", ""))
              end)
            end
            local one, two, a, b = reader(), reader()
            while not (a and b) do a, b = a or one(), b or two() end
            print(a, b)"""), ["50000 50000"])

    def test_it_brings_no_second_lua_and_is_never_unloaded(self):
        dynamic = self.sh(f"readelf --dynamic '{MODULE}'")
        self.assertNotIn("liblua", dynamic)
        self.assertIn("NODELETE", dynamic)

    def test_its_options_are_the_headers_and_have_types(self):
        structs = re.findall(r"struct wf_(?:engine_)?options \{(.*?)\}", abi.declarations(abi.HEADER), re.S)
        fields = set(re.findall(r"(\w+)[,;]", "".join(structs)))
        fields = {name for name in fields if not name.startswith("on_")} - {"version", "user"}
        self.assertEqual(set(re.findall(r"(?:RUN|ENGINE)\((\w+), [A-Z]", (ROOT / "lua/module/options.c").read_text())), fields)
        types = (ROOT / "lua/module/module.lua").read_text().split("@class wfrun.Options")[1].split("\n\n")[0]
        self.assertEqual(set(re.findall(r"@field (\w+)", types)), fields)
