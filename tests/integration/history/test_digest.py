"""What a night's digest says of the earlier nights."""

import random

from history_case import REPORT, HistoryCase, coverage


class Digest(HistoryCase):
    def night(self, tests, **keys):
        return self.change(tests, "--cron", **keys)

    def test_it_says_which_failed_tests_are_new_since_the_last_night(self):
        self.assertNotIn("New failures", self.night({"old": "failed", "fresh": "passed"}))
        self.change({"old": "passed", "fresh": "failed"})  # by day, which no mail has told of
        self.night({"old": "failed", "fresh": "failed"},
                   has=["\nNew failures\n  a: fresh: last passed in run 1\n\n"
                        "Failing already before tonight\n  a: old: since run 1\n"])

    def test_it_says_which_failed_jobs_are_new(self):
        jobs = (f"""wf.job("{name}", {{ steps = {{ wf.step({{ name = "Check", run = [[test ! -e "$GIVEN/{name}"]] }}) }} }})"""
                for name in ("lint", "build"))
        self.lua(f"return wf.workflow({{ jobs = {{ {', '.join(jobs)} }} }})")
        self.night({})
        self.write("../given/lint", "")
        self.night({}, status=1, has=["New failures\n  lint: the step 'Check'\n"], lacks=["already"])
        self.write("../given/build", "")
        self.night({}, status=1, has=["New failures\n  build: the step 'Check'\n\nFailing already before tonight\n"
                                      "  lint: the step 'Check', since run 2\n"])
        self.sh("rm ../given/lint ../given/build")
        self.assertEqual(self.night({}), "")
        self.write("../given/lint", "")
        self.night({}, status=1, has=["New failures\n  lint"])
        self.assertFalse(self.database.exists())

    def test_a_slowdown_and_a_fall_are_told_once_on_a_night_that_passes(self):
        self.settings({"notify": {"command": 'echo "$WFRUN_STATUS" >> "$TRACE"'}})
        self.assertEqual([self.night({"t": seconds}, metrics=coverage(90)) for seconds in (0.1, 1.5)], ["", ""])
        self.night({"t": 4}, metrics=coverage(90), trace=["regression"],
                   has=["repo: ci.lua passed, but has become worse\n",
                        "\nSlower tests\n  a: t: from 0.1s to 4.0s, since run 2\n"])
        self.night({"t": 4.2}, metrics=coverage(85), has=["a: coverage: fell from 90% to 85%, since run 4"], lacks=["Slower"])
        self.assertEqual([self.night({"t": 3.9}, metrics=coverage(85), trace=[]) for _ in range(4)], [""] * 4)
        self.assertEqual(self.findings(), {"slower": ["t"], "worse": ["coverage"]})

    def test_it_is_silent_on_noise(self):
        pick = random.Random(1)
        for _ in range(15):
            load = pick.choice([1, 1, 1, 1.6])  # of the whole machine
            times = {f"t{n}": 0.01 * 1.04 ** n * load * pick.lognormvariate(0, 0.15) * pick.choice([1] * 40 + [3])
                     for n in range(200)}
            metrics = coverage(pick.gauss(85, 0.3)) | {"time": {"value": pick.gauss(100, 6), "better": "lower"},
                                                       "count": {"value": pick.uniform(0, 100)}}
            self.assertEqual(self.again(times, "--cron", metrics=metrics), "")
        self.assertEqual((self.findings(), len(self.job()["runs"])), ({}, 15))

    def test_a_history_that_cannot_be_read_costs_a_red_night_no_digest_and_a_green_one_no_silence(self):
        self.steps(REPORT)
        self.database.mkdir(parents=True)
        (self.state / "format").write_text("1\n")
        (self.state / "format").chmod(0o600)
        self.assertEqual(self.night({"t": "passed"}), "")
        self.night({"t": "failed"}, has=["ci.lua failed", "history is not known", "last green night"])
