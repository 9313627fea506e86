"""The short forms of steps, jobs and needs."""

from harness import Case


class Lists(Case):
    def test_steps_may_be_strings_nest_and_hold_false(self):
        self.lua("""
            local function say(word) return "echo " .. word .. " >> $TRACE" end
            local shared, late = { say("b"), { false, wf.step({ run = function() note("c") end }) }, {} }, {}
            local job = wf.job("a", { steps = { say("a"), false, shared, wf.step(say("${{ github.job }}")), shared,
              wf.step({ parallel = { false, { say("p") } } }), late } })
            late[1] = say("z")
            return wf.workflow({ jobs = { job } })""")
        self.run_it(trace=list("abcabcpz"))

    def test_a_fault_in_a_list_has_its_line_and_runs_nothing(self):
        for steps, line, cause in (
                ('nil, "true"', 1, "jobs.a.steps[2] is nil"),
                ('{ "true", nil, nil, "true" }', 1, "jobs.a.steps[2][2] is nil"),
                ('{ [2] = "true" }', 1, "jobs.a.steps[2][1] is nil"),
                ('{ "true", when = "false" }', 1, "mixes list items"),
                ("true", 1, "but is a boolean"),
                ("wf.checkout", 1, "but is a function"),
                ('"${{ nope }}"', 1, "nope"),
                ("(function() local t = {} t[1] = t return t end)()", 1, "holds itself"),
                ("{ { wf.step({}) } }", 2, "needs the key 'run'"),
                ('wf.step({ "make", "test" })', 2, "but is a list"),
                ('wf.step({ parallel = { nil, "true" } })', 2, "parallel[1] is nil"),
                ('{ false, { wf.step({ rnu = "x" }) } }', 2, "did you mean 'run'")):
            with self.subTest(steps):
                self.steps(f'"echo ran >> $TRACE",\n{steps}')
                self.run_it(status=2, has=[f"ci.lua:{line}:", cause], trace=[])

    def test_a_job_in_needs_need_not_be_listed(self):
        self.lua("""
            local function job(id, needs) return wf.job(id, { needs = needs, steps = { "true" } }) end
            local build = job("build", false)
            local lint = job("lint", "build")
            local test = job("test", build)
            return wf.workflow({ jobs = { job("report", { test, false, { lint, build } }), false, { lint } } })""")
        jobs = self.json("plan", "ci.lua")["jobs"]
        self.assertEqual({job["id"]: job["needs"] for job in jobs},
                         {"build": [], "test": ["build"], "lint": ["build"], "report": ["test", "lint", "build"]})
        self.run_it(has=["4 jobs passed"])

    def test_faults_in_needs(self):
        job = 'wf.job("%s", { steps = {}, needs = { %s } })'
        for needs, cause in ((f'{job % ("b", "")}, {job % ("b", "")}', "two different jobs in 'needs' have the id 'b'"),
                             (f'nil, {job % ("b", "")}', "needs[1] is nil"),
                             ('"b"', "'b'")):
            with self.subTest(needs):
                self.lua(f'return wf.workflow({{ jobs = {{ {job % ("a", needs)} }} }})')
                self.run_it(status=2, has=["ci.lua:1:", cause])

    def test_a_warm_run_and_a_rerun_follow_nested_steps(self):
        steps = '{ "echo %s >> $TRACE", false, { wf.step({ id = "last", run = function() note("%s") assert(%s) end }) } }'
        self.steps(steps % ("a", "b", "true"))
        self.run_it("--warm", trace=["a", "b"])
        self.run_it("--warm", trace=[])
        self.steps(steps % ("a", "c", "true"))
        self.run_it("--warm", trace=["a", "c"])
        self.steps(steps % ("d", "c", "true"))
        self.run_it("--warm", trace=["d", "c"])
        self.steps(steps % ("d", "c", "os.getenv('OK')"))
        self.run_it(status=1)
        self.wfrun("rerun", "--from-step", "last", "--env", "OK=1")
        self.assertEqual(self.trace(), ["d", "c", "c"])

    def test_convert_writes_a_bare_script_as_a_string(self):
        self.yaml_steps("- run: echo ${{ github.job }} >> $TRACE\n- {name: Second, run: echo b >> $TRACE}")
        self.write("ci.lua", self.wfrun("convert", "ci.yml"))
        self.assertEqual((self.repo / "ci.lua").read_text().count("wf.step("), 1)
        self.run_it(trace=["a", "b"])
