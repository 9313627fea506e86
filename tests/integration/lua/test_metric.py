"""ctx:metric and ctx:base_metric."""

from harness import Case


class Metric(Case):
    def metrics(self):
        return [{key: metric.get(key) for key in ("name", "value", "unit", "better")}
                for metric in self.json("show")["jobs"][0]["metrics"]]

    def test_it_is_logged_and_stored_and_stays_with_a_reused_job(self):
        self.function('ctx:metric("size", 1234567, { unit = "B", better = "lower" }) ctx:metric("ratio", -0.5)')
        self.commit()
        expected = [{"name": "size", "value": 1234567, "unit": "B", "better": "lower"},
                    {"name": "ratio", "value": -0.5, "unit": None, "better": None}]
        self.run_it("--warm", has=["metric size: 1234567 B\n", "metric ratio: -0.5\n"])
        self.assertEqual(self.metrics(), expected)
        self.run_it("--warm", has=["reused"])
        self.assertEqual(self.metrics(), expected)

    def test_what_is_no_figure_is_refused(self):
        for arguments, message in (('"a", 0 / 0', "finite"), ('"a", math.huge', "finite"), ('"a", "12"', "number"),
                                   ('"a"', "value"), ('"", 1', "empty"), ('"a\\nb", 1', "line break"),
                                   ('("a"):rep(201), 1', "at most 200 bytes"), ('"a", 1, { better = "more" }', "higher"),
                                   ('"a", 1, { units = "s" }', "did you mean 'unit'")):
            with self.subTest(arguments):
                self.function(f"ctx:metric({arguments})")
                self.run_it(status=1, has=["ci.lua:1:", message])

    def test_a_check_against_the_base_holds_warm_and_from_a_bundle(self):
        self.steps("""wf.checkout(), wf.step({ run = function(ctx)
            local size, before = #io.open("data"):read("a"), ctx:base_metric("size")
            ctx:metric("size", size)
            assert(not before or size <= before, ("it grew from %s to %s"):format(before, size)) end })""")
        self.write("data", "123")
        self.commit()
        self.sh("git checkout -qb topic; printf 45 >> data")
        self.wfrun("ci.lua", "--warm")
        self.wfrun("ci.lua", "--ref", "main")
        self.wfrun("ci.lua", "--warm", status=1, has=["it grew from 3 to 5"])
        self.wfrun("bundle", "-o", "../run.wfrun")
        self.sh("rm -rf ../state")
        self.wfrun("replay", "../run.wfrun", "--allow", "lua", status=1, has=["it grew from 3 to 5"])
