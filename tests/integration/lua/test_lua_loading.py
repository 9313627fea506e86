"""What is wrong with a Lua workflow is found before anything runs."""

from harness import Case


class Loading(Case):
    def test_faults_give_line_and_cause_and_run_nothing(self):
        cases = [
            ('wf.step({ run = 5 })', "'run' must be a string, a list or a function"),
            ('wf.step({ ["if"] = "true", run = "x" })', "did you mean 'when'"),
            ('wf.step({ run = "x", when = "sucess()" })', "did you mean 'success'"),
            ('wf.step({ run = "x", timeout_minutes = "5" })', "must be a number"),
            ('wf.step({ run = {} })', "empty argument list"),
            ('wf.step({ run = "x", retry = { attempts = 0 } })', "'attempts' must be"),
            ('wf.step({ run = "x", ok_exit_codes = { 300 } })', "from 0 to 255"),
            ('wf.step({ run = print, shell = "sh" })', "only to a script"),
            ('wf.step({ name = "x" })', "needs the key 'run'"),
            ('wf.step({ "x", run = "x" })', "mixes list items"),
            ('wf.step(5)', "takes a table"),
            ('wf.upload({ nmae = "x", path = "x" })', "did you mean 'name'"),
            ('wf.upload({ name = "x" })', "needs the key 'path'"),
            ('wf.checkout({ fetch_depth = "deep" })', "must be a number"),
            ('wf.cache({ key = "k", path = { {} } })', "list of strings"),
            ('wf.step({ run = missing.field })', "attempt to index"),
            ('wf.step({ run = = })', "unexpected symbol"),
        ]
        for step, cause in cases:
            with self.subTest(step):
                self.steps(f'wf.step({{ run = "echo ran >> $TRACE" }}),\n{step}')
                self.run_it(status=2, has=["ci.lua:2:", cause], trace=[])
        self.assertEqual(self.json("runs"), [])

    def test_the_shape_of_the_workflow_is_checked(self):
        job = 'wf.job("%s", { steps = {}, %s })'
        cases = [
            (f'{job % ("a", "needs = [[b]]")}, {job % ("b", "needs = [[a]]")}', "b -> a -> b"),
            (f'{job % ("a", "")}, {job % ("a", "")}', "listed twice"),
            (f'{job % ("a", "")}, nil, {job % ("b", "")}', "hole"),
            (job % ("a", "shards = 0"), "'shards' must be a whole number"),
            (job % ("a", "shards = 5000"), "4,096"),
            (job % ("a", "strategy = {}"), "directly on the job"),
            (job % ("a", "matrix = { { 1 } }"), "must be a pair"),
            ("{ steps = {} }", "made by wf.job"),
            ("", "at least one job"),
        ]
        for jobs, cause in cases:
            with self.subTest(jobs):
                self.lua(f"return wf.workflow({{ jobs = {{ {jobs} }} }})")
                self.run_it(status=2, has=["ci.lua:1:", cause])

    def test_a_table_that_holds_itself_is_refused(self):
        self.lua("local t = {} t.a, t.b = t, t return wf.workflow({ env = t, jobs = {} })")
        self.run_it(status=2, has=["100 levels"])

    def test_the_file_must_return_a_workflow(self):
        self.lua("wf.workflow({ jobs = {} })")
        self.run_it(status=2, has=["return wf.workflow"])

    def test_check_reports_every_fault_in_one_pass(self):
        self.steps('wf.step({ rnu = "x" }),\nwf.download({ pth = "x" }),\nwf.step({ run = "${{ nope }}" })')
        self.wfrun("check", "ci.lua", status=2, has=["ci.lua:1:1: error", "ci.lua:2:1: error", "ci.lua:3:1: error"])

    def test_matrix_axes_are_sorted_or_given_in_order(self):
        for matrix, first in (("{ z = { 1, 2 }, a = { 3 } }", "a (3, 1)"),
                              ('{ { "z", { 1, 2 } }, { name = "a", values = { 3 } }, exclude = { { z = 1 } } }',
                               "a (2, 3)")):
            self.steps("", f"matrix = {matrix},")
            self.assertEqual(self.json("plan", "ci.lua")["jobs"][0]["cells"][0]["name"], first)

    def test_a_job_fails_if_its_function_has_moved_on_reload(self):
        self.lua("""
            local again = os.remove(os.getenv("TRACE") .. ".mark")
            io.open(os.getenv("TRACE") .. ".mark", "w"):close()
            local steps = { wf.step({ run = function() note("planned") end }),
              wf.step({ run = function() note("other") end }) }
            if again then table.remove(steps, 1) end
            return wf.workflow({ jobs = { wf.job("a", { steps = steps }) } })""")
        self.run_it(status=1, has=["came out differently"], trace=[])

    def test_jobs_load_the_source_as_it_was_at_the_start(self):
        self.write("word.lua", 'return "before"')
        self.write("data.txt", "before")
        self.lua(f"""
            local data = io.open("data.txt"):read("a")
            return wf.workflow({{ jobs = {{
              wf.job("edit", {{ steps = {{ wf.step({{ run = [[
                cd {self.repo}; echo 'return "after"' > word.lua; echo after > data.txt; echo broken > ci.lua]] }}) }} }}),
              wf.job("use", {{ needs = "edit", steps = {{
                wf.step({{ run = function() note((require("word")), data) end }}) }} }}) }} }})""")
        self.run_it(trace=["before before"])

    def test_a_workflow_from_outside_the_repository_is_stored_with_the_run(self):
        self.function('note("outside-marker")')
        outside = (self.repo / "ci.lua").rename(self.scratch / "other.lua")
        self.wfrun(str(outside), "--env", "TRACE")
        self.assertEqual(self.stored_files_with("outside-marker"), [f"{self.state}/runs/1/files{outside}"])

    def test_inputs_are_typed_and_defaulted_on_every_event(self):
        self.lua("""
            return wf.workflow({
              inputs = { n = { type = "number", default = 2 }, fast = { type = "boolean" },
                level = { type = "choice", options = { "low", "high" }, default = "low" } },
              jobs = { wf.job("a", { steps = { wf.step({ run = function(ctx)
                note(math.type(ctx.inputs.n), ctx.inputs.n, ctx.inputs.fast, ctx.inputs.level) end }) } }) } })""")
        self.run_it(trace=["integer 2 false low"])
        self.run_it("--input", "n=2.5", "--input", "fast=true", trace=["float 2.5 true low"])
        self.run_it("--input", "fast=perhaps", status=2, has=["must be a boolean"])
        self.run_it("--input", "level=mid", status=2, has=["'low', 'high'"])
        self.run_it("--input", "fsat=true", status=2, has=["did you mean 'fast'"])
