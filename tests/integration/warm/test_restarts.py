"""The first time that a step fails warm, the job is tried from clean, and the cause is remembered."""

from setup_case import SetupCase
from warm_case import CHECKOUT, WarmCase, job, uses


class Restarts(WarmCase):
    def edit(self, text):
        self.write("b.in", text + "\n")

    def test_a_step_that_cannot_run_twice_has_its_job_start_clean(self):
        self.make_project({"name": "Configure", "run": "echo step >> $TRACE; mkdir build"},
                          {"if": "failure()", "run": "echo failure >> $TRACE"},
                          {"if": "always()", "run": "echo cleanup >> $TRACE"})
        self.warm()
        self.edit("second")
        events = self.warm(starts="clean", trace=["b.out", "step", "cleanup", "a.out", "b.out", "step", "cleanup"])
        self.assertEqual([event["reason"] for event in events if event["type"] == "job.restart"],
                         ["'Configure' has failed warm for the first time"])
        self.assertEqual([step["outcome"] for step in self.json("show")["jobs"][0]["steps"]],
                         ["success", "success", "success", "skipped", "success"])
        self.wfrun("logs", has=["File exists", "the job starts clean, since 'Configure'"])
        self.edit("the third")
        self.warm(starts="clean", since="its step 'Configure' cannot run twice", trace=["a.out", "b.out", "step", "cleanup"])
        self.warm(starts="reused")
        self.assertEqual(self.machines(), [])

    def test_mending_the_step_makes_the_job_warm_again(self):
        self.make_project("mkdir build")
        self.warm()
        self.edit("second")
        self.warm()
        self.make_project("mkdir -p build")
        self.warm(starts="clean")
        self.edit("the third")
        self.warm(starts="warm", trace=["b.out"])

    def test_a_mended_script_is_noticed_in_time(self):
        self.make_project("sh script")
        self.write("script", "mkdir build")
        self.warm()
        self.edit("second")
        self.warm()
        self.write("script", "mkdir -p build")
        for length, start in enumerate(["clean"] * 10 + ["warm"]):
            self.edit("x" * length)
            self.warm(starts=start)

    def test_a_red_test_costs_one_clean_build(self):
        self.make_project("cat b.out; ! grep -q bad b.out")
        self.warm()
        self.edit("bad")
        self.warm(status=1, starts="clean", trace=["b.out", "a.out", "b.out"])
        self.edit("bad in another way")
        self.warm(status=1, starts="warm", trace=["b.out"])
        self.warm(status=1, starts="warm", since="it failed last time", trace=[])
        self.edit("good")
        self.warm(starts="warm", trace=["b.out"])
        self.edit("bad again")
        self.warm(status=1, starts="warm", trace=["b.out"])

    def test_a_red_test_does_not_hide_that_its_step_cannot_run_twice(self):
        for script in ("mkdir build && grep good b.out", "grep good b.out && mkdir build"):
            with self.subTest(script):
                self.make_project(script)
                self.warm(status=1)
                self.warm(status=1)
                for text in ("good", "good too"):
                    self.edit(text)
                    self.warm()

    def test_a_step_that_has_passed_warm_is_not_blamed_for_one_failure(self):
        self.make_project(f"! rm {self.scratch}/flake")
        self.warm()
        self.edit("second")
        self.warm(starts="warm")
        (self.scratch / "flake").touch()
        self.edit("the third")
        self.warm(starts="clean")
        self.edit("and a fourth")
        self.warm(starts="warm", trace=["b.out"])

    def test_an_excused_failure_is_tried_too(self):
        self.make_project({"id": "it", "continue-on-error": True, "run": "mkdir build"}, "echo ${{ steps.it.outcome }} >> $TRACE")
        self.warm()
        self.edit("second")
        self.warm(starts="clean", trace=["b.out", "a.out", "b.out", "success"])

    def test_nothing_of_the_abandoned_attempt_counts(self):
        self.make_project("test -e build && word=stale || word=fresh; echo $word > word; echo ::warning::$word; "
                          "echo $word >> $GITHUB_STEP_SUMMARY", uses("upload-artifact", name="word", path="word"), "mkdir build")
        self.warm()
        self.edit("second")
        for start in ("clean", "reused"):
            self.warm(starts=start)
            run = self.json("show")
            self.assertEqual(([note["message"] for note in run["notes"]], [entry["markdown"] for entry in run["summaries"]],
                              len(run["artifacts"])), (["fresh"], ["fresh\n"], 1))
            self.wfrun("artifacts", "--name", "word", "--output", f"../{start}")
            self.assertEqual((self.scratch / start / "word").read_text(), "fresh\n")

    def test_a_job_that_has_written_to_github_is_not_started_twice(self):
        self.make_project("git tag t; git push -q origin t; echo pushed >> $TRACE", "mkdir build")
        self.commit()
        self.warm()
        self.edit("second")
        self.commit()
        self.warm(status=1, starts="warm", trace=["b.out", "pushed"])
        self.warm(starts="clean", trace=["a.out", "b.out", "pushed"])


class Toolchains(WarmCase, SetupCase):
    def test_another_version_from_a_version_file_starts_clean(self):
        self.jobs(a=job(CHECKOUT, uses("setup-go", go_version_file=".go-version", cache=False),
                        "test -e chosen || go version > chosen; cut -d ' ' -f 3 chosen >> $TRACE"))
        for version in ("1.91.1", "1.92.1"):
            self.install("go", version)
        for text, start in [("1.91.1", "clean"), ("1.91", "warm"), ("1.92.1", "clean")]:
            self.write(".go-version", text)
            self.warm(starts=start, trace=[f"go{text[:4]}.1"])
