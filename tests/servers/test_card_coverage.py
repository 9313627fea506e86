"""The pipeline in workflows/card-coverage: the same tests for the Lua on the built-in engine and its twin in jobs' engines."""

import json
import shutil
import signal
import subprocess

import boxes
import harness
import job_docker

PROJECT = harness.ROOT / "workflows/card-coverage"
GREEN = dict.fromkeys(("clone/merge", "clone", "build", "test", "one-card", "all-cards"), "success")
NO_TESTS = dict.fromkeys(("test", "one-card", "all-cards"), "skipped")
HANGS = """
    #include <stdio.h>
    #include <unistd.h>
    int main(void) { puts("hanging"); fflush(stdout); sleep(600); }"""


@boxes.once
def image():
    path = boxes.public_folder() / "card-coverage.tar"
    with open(path, "wb") as archive:
        subprocess.run([PROJECT / "ci/make-image"], stdout=archive, check=True)
    path.chmod(0o644)
    return path


class Pipeline:
    def setUp(self):
        super().setUp()
        self.shared = self.scratch / "shared"
        self.shared.mkdir()
        shutil.copytree(PROJECT, self.repo, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build"))
        self.sh("git remote remove origin; git add -A; git commit -qm Start; git branch topic\n"
                "sed -i 's/precision tests passed/& on the base/' tests/precision_test.c; git commit -qam Base\n"
                "git checkout -q topic; git commit -q --allow-empty -m Topic")
        self.wfrun("images", "import", image())

    def run_words(self):
        return [*self.words, "--var", f"SHARED={self.shared}", "--mount", str(self.shared), "--parallel", "3"]

    def check(self, results, artifacts, *number):
        """Compares a run's results and artifacts, sees that its jobs cleaned up, and returns the jobs by id."""
        run = self.json("show", *number)
        jobs = {job["id"]: job for job in run["jobs"]}
        self.assertEqual({name: job["result"] for name, job in jobs.items()}, results)
        self.assertEqual({artifact["name"] for artifact in run["artifacts"]} - {"build"}, artifacts)
        for name in ("build", "test", "one-card", "all-cards"):
            if results[name] != "skipped":
                self.assertEqual(self.step(jobs[name], "Remove the container")["outcome"], "success")
        self.assertEqual(list(self.state.glob("work/**/*work/*/*/build")), [])
        self.assert_nothing_left()
        return jobs

    def step(self, job, name):
        return next(step for step in job["steps"] if step["name"] == name)

    def start_hanging(self):
        """Returns a run in which only the unit tests are still going."""
        self.write("tests/unit_test.c", HANGS)
        self.commit()
        path = self.scratch / "events"
        with open(path, "w") as file:
            run = self.start("--json", stdout=file)

        def hangs():
            self.assertIsNone(run.poll(), path.read_text()[-3000:])
            events = [json.loads(line) for line in path.read_text().split("\n")[:-1]]
            ended = {event["id"] for event in events if event["type"] == "job.end"}
            return {"one-card", "all-cards"} <= ended and any("hanging" in event.get("text", "") for event in events)
        self.wait_until(hangs, "the unit tests hang")
        return run

    def test_green_and_then_exit_9_with_the_second_tier_of_ccache(self):
        self.run_it(has=["precision tests passed on the base"], lacks=["The tests cover less"])
        jobs = self.check(GREEN, {"source", "coverage"})
        self.assertEqual(jobs["test"]["outputs"], {"unit_status": "0"})
        self.assertTrue(self.has_stored_build())
        self.assertIn("passed on 1 card(s)", self.wfrun("logs", "--job", "one-card"))
        self.assertIn("passed on 2 card(s)", self.wfrun("logs", "--job", "all-cards"))
        self.assertRegex(self.wfrun("logs", "--job", "build"), r"Misses: +4 / 4")
        self.wfrun("artifacts", "--name", "coverage", "--output", self.scratch / "report")
        self.assertRegex((self.scratch / "report/coverage.txt").read_text(), r"src/reduce.c'\nLines executed:9\d")

        self.forget_first_tier()
        self.run_it("--var", "COVERAGE_GOAL=100", has=["The tests cover less than 100%"])
        self.assertEqual(self.check(GREEN, {"source", "coverage"})["test"]["outputs"], {"unit_status": "9"})
        self.assertRegex(self.wfrun("logs", "--job", "build"), r"Remote storage:\n.*Hits: +4 / 4")

    def test_the_second_suite_runs_after_a_failing_test(self):
        self.sh("sed -i 's/5, 2) == 15/5, 2) == 16/' tests/unit_test.c; git commit -qam Break")
        self.run_it(status=1, has=["== 16' failed", "precision tests passed"])
        jobs = self.check(GREEN | {"test": "failure"}, {"source"})
        self.assertEqual(self.step(jobs["test"], "Unit tests")["exit_code"], 1)

    def test_a_broken_build_keeps_its_status_past_the_statistics(self):
        self.sh("echo '#error broken' >> src/reduce.c; git commit -qam Break")
        self.run_it(status=1, has=["#error broken", "Local storage:"])
        jobs = self.check(GREEN | NO_TESTS | {"build": "failure"}, {"source"})
        self.assertEqual(self.step(jobs["build"], "Build")["exit_code"], 2)
        self.assertFalse(self.has_stored_build())

    def test_a_build_that_is_too_large_is_not_stored(self):
        self.run_it("--var", "MAX_BUILD_KB=1", status=1, has=["KiB of the 1 allowed"])
        self.check(GREEN | NO_TESTS | {"build": "failure"}, {"source"})
        self.assertFalse(self.has_stored_build())

    def test_the_bypass_skips_the_later_jobs(self):
        self.sh("git commit -q --allow-empty -m 'Reword [skip coverage]'")
        self.run_it()
        self.check(GREEN | NO_TESTS | {"build": "skipped"}, set())
        self.assertEqual(list(self.shared.iterdir()), [])

    def test_sigterm_tears_down(self):
        self.interrupt(self.start_hanging(), signal.SIGTERM)
        jobs = self.check(GREEN | {"test": "cancelled"}, {"source"})
        self.assertEqual(self.step(jobs["test"], "Precision tests")["outcome"], "skipped")

    def test_a_new_run_cancels_the_last(self):
        first = self.start_hanging()
        self.sh("git commit -q --allow-empty -m '[skip coverage]'")
        self.run_it()
        self.assertEqual(first.wait(120), 1)
        self.check(GREEN | {"test": "cancelled"}, {"source"}, "1")


class Lua(Pipeline, boxes.BoxCase):
    variant = "lua"
    words = ["ci/coverage.lua"]

    def has_stored_build(self):
        sha = json.loads((self.state / "runs/1/run.json").read_text())["github"]["sha"]
        return any(self.shared.glob(f"builds/{sha}/build.*tar.*"))

    def forget_first_tier(self):
        near, = (path for path in self.state.glob("**/ccache") if path.is_dir())
        shutil.rmtree(near)


class Twin(Pipeline, job_docker.DockerCase):
    words = [".github/workflows/coverage.yml"]

    def has_stored_build(self):
        return "build" in {artifact["name"] for artifact in self.json("show", "1")["artifacts"]}

    def forget_first_tier(self):
        """A sandbox's has ended with it."""

    def test_it_passes_with_default_flags(self):
        self.wfrun(*self.words, has=["passed on 1 card(s)", "passed on 2 card(s)"], lacks=["warning"])
        self.check(GREEN, {"source", "coverage"})
