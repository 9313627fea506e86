"""ctx:metric, as far as the run's own events go."""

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
