"""What each release stored must open in this build, and what a later one stores is refused and left alone."""

import io
import json
import re
import shutil
import subprocess
import tarfile

from stored_samples import SAMPLES, StoredCase

BUILT = "deps-old lib tool"
CHECKED = f"check v7 changed prepared {BUILT} over sesame"
NEWER = "newer wfrun"


def unpacked(data):
    return tarfile.open(fileobj=io.BytesIO(subprocess.run(["zstd", "-dc"], input=data, capture_output=True, check=True).stdout))


class WithSample(StoredCase):
    def setUp(self):
        super().setUp()
        self.sample = SAMPLES / (getattr(self, "variant", "") or min(path.name for path in SAMPLES.iterdir()))
        shutil.rmtree(self.repo)
        subprocess.run(["tar", "-xpf", self.sample / "state.tar.gz", "--no-same-owner"], cwd=self.scratch, check=True)
        shutil.copy(self.sample / "run.wfrun", self.scratch)

    def run_words(self):
        return [*super().run_words(), "--offline"]

    def again(self, *words, trace, **checks):
        (self.scratch / "fixed").touch()
        self.wfrun(*words, "--offline", **checks)
        self.assertEqual(self.trace(), trace)


class Opening:
    def test_the_sample_names_no_real_machine(self):
        with tarfile.open(self.sample / "state.tar.gz") as state, unpacked((self.sample / "run.wfrun").read_bytes()) as bundle:
            texts = [archive.extractfile(entry).read() for archive in (state, bundle) for entry in archive
                     if entry.isfile() and entry.name.endswith((".json", ".jsonl", ".log", "config", "HEAD", "alternates"))]
        self.assertEqual(set(re.findall(rb"(?<![\w/.])/(?:tmp|root|home|work|var)/\w+", b"\n".join(texts))), set())

    def test_runs_are_listed_shown_and_explained(self):
        self.assertEqual([(run["id"], run["result"]) for run in self.json("runs")],
                         [(3, "failure"), (2, "skipped"), (1, "success")])
        jobs = {job["name"]: job for job in self.json("show")["jobs"]}
        self.assertEqual((jobs["build"]["outputs"], jobs["check"]["result"]), ({"tag": "v7"}, "failure"))
        self.wfrun("show", "1", has=["Built the app"])
        self.wfrun("show", "3", "--diff", "1", has=["check"])
        self.wfrun("logs", "--job", "check", has=[f"changed prepared {BUILT} over ***"])
        self.assertRegex(self.wfrun("logs", "--failed"), f"^==> verdict\n[^=]*changed prepared {BUILT} over [^=]*$")
        excerpt, = (step["excerpt"] for step in jobs["check"]["steps"] if "excerpt" in step)
        self.assertIn(excerpt[-1]["text"], self.wfrun("logs", "--job", "check").split("\n")[excerpt[-1]["log_line"] - 1])
        self.wfrun("why", "--job", "build", has=["steps.cache.outputs.cache-hit", "'true'"])
        self.wfrun("report", "--output", "../page.html")
        self.assertIn("Built the app", (self.scratch / "page.html").read_text())

    def test_artifacts_are_extracted_from_a_run_and_from_a_place(self):
        self.wfrun("artifacts", "1", "--name", "app", "--output", "../got")
        self.assertEqual(self.sh("cd ../got; test -x app; readlink link; cat app"), f"app\n{BUILT}\n")
        self.function('ctx:download({ name = "release", from = "/mnt/place" }) note(io.open("app"):read())')
        self.run_it(trace=[BUILT])

    def test_a_new_run_uses_the_cache_mirror_download_image_and_timings(self):
        shutil.rmtree(self.scratch / "tier")
        self.assertEqual([entry["key"] for entry in self.json("cache")], ["deps-1"])
        self.assertGreater(self.json("timings", "--job", "test")["slow"], 0.4)
        self.run_it(status=1)
        self.assertEqual(sorted(self.trace()), ["box upper", f"build {BUILT}", CHECKED, "prepare", "test a b z", "test slow"])
        self.assertEqual(self.json("runs")[0]["id"], 4)

    def test_a_shared_tier_is_read(self):
        shutil.rmtree(self.state / "cache")
        self.run_it("--job", "build", trace=[f"build {BUILT}"])

    def test_a_night_remembers_the_green_one(self):
        self.sh("git checkout -q source")
        self.env["STAMP"] = "old"
        self.wfrun(*StoredCase.run_words(self), "--cron", "--env", "PUBLISH=1", status=1,
                   has=["No commits since the last green night (run 1,"])

    def test_a_rerun_takes_the_snapshot_outputs_and_artifacts(self):
        self.sh("echo later > source; rm ci.lua")
        self.again("rerun", "--failed", trace=["prepare", CHECKED], has=["reused from run 3"])

    def test_a_rerun_splits_as_the_stored_run_did(self):
        shutil.rmtree(self.state / "timings")
        self.again("rerun", "--job", "test", "--matrix", "shard=1", trace=["test slow"])

    def test_the_kept_workspace_opens_and_goes_on(self):
        self.wfrun("shell", "--", "sh", "-c", 'echo "$(cat made) $LEFT $KEY" > $TRACE')
        self.again("rerun", "--from-step", "verdict", trace=["prepared over sesame", CHECKED])

    def test_the_kept_checkout_has_its_objects(self):
        self.wfrun("shell", "--", "sh", "-ec", "git fsck --no-dangling; git cat-file -e HEAD:source; ! ls .git/objects/info/alt*")

    def test_a_stored_run_can_be_bundled(self):
        self.wfrun("bundle", "--images", "--output", "../new.wfrun")
        self.again("replay", "../new.wfrun", "--failed", "--allow", "lua", "--env", "TRACE", "--env", "STAMP",
                   "--secret", "KEY", trace=["prepare", CHECKED])

    def test_the_bundle_replays_with_nothing_else(self):
        self.sh("rm -rf ../state ../tier .git ./*")
        words = ["replay", "../run.wfrun", "--allow", "lua", "--env", "TRACE", "--env", "STAMP", "--secret", "KEY"]
        self.again(*words, "--failed", trace=["prepare", CHECKED])
        self.again(*words, "--job", "box", trace=["prepare", CHECKED, "box upper"])

    def test_all_of_it_is_collected(self):
        removed = self.json("gc", "--all")
        self.assertEqual([removed[key] for key in ("runs", "job_folders", "cache_entries", "images")], [3, 1, 1, 1])


class KeptSandbox:
    def go_on(self, who, files):
        shutil.rmtree(self.repo)
        subprocess.run(["tar", "-xpf", SAMPLES / self.variant / f"sandbox-{who}.tar.gz", "--no-same-owner"], cwd=self.scratch,
                       check=True)
        self.wfrun("shell", "--offline", "--", "sh", "-c", "cat ~/made > $TRACE")
        self.assertEqual(self.trace(), ["home"])
        self.wfrun("rerun", "--offline", "--from-step", "3", "--env", "FIXED=1")
        self.assertEqual(self.trace(), [f"{files} Change"])

    def test_roots_sandbox_has_all_its_changes(self):
        self.go_on("root", "workspace home tmp etc local")

    def test_a_users_sandbox_has_all_its_changes(self):
        self.go_on("user", "workspace home tmp")


for sample in SAMPLES.iterdir():
    globals()[f"Opening {sample.name}"] = type("Opening", (Opening, WithSample), {"variant": sample.name})
    globals()[f"KeptSandbox {sample.name}"] = type("KeptSandbox", (KeptSandbox, StoredCase), {"variant": sample.name})


class Newer(WithSample):
    def raise_format(self, pattern):
        path, = self.scratch.glob(pattern)
        text = path.read_text()
        path.write_text(json.dumps(json.loads(text) | {"format": 99}) if text.startswith("{") else "99\n")
        return path

    def keep_unchanged(self, folder):
        """Checks at the test's end that no file there has come, gone or changed."""
        def contents():
            return {path: path.is_file() and path.read_bytes() for path in (folder, *folder.rglob("*")) if path.exists()}
        before = contents()
        self.addCleanup(lambda: self.assertEqual([path for path, _ in contents().items() ^ before.items()], []))

    def refused(self, name, *commands, status=2):
        for command in commands:
            with self.subTest(command):
                self.wfrun(*command.split(), status=status, has=[NEWER, name])

    def test_a_state_folder(self):
        self.raise_format("state/format")
        self.keep_unchanged(self.state)
        self.refused("/mnt/state", "ci.lua", "ci.lua --cron", "rerun", "shell", "runs", "show", "logs", "why", "report",
                     "artifacts", "cache", "cache rm *", "timings", "images", "images rm sample:1", "gc", "gc --all",
                     "bundle --output ../new.wfrun", "replay ../run.wfrun --allow lua", "fetch ci.lua")

    def test_a_cache_folder_that_planning_would_fetch_into(self):
        self.write("../hub/acme/flows/.github/workflows/w.yml", "on: workflow_call\njobs: {a: {runs-on: x, steps: [{run: ':'}]}}")
        self.sh("cd ../hub/acme/flows; git init -q -b main; git add .; git commit -qm Start")
        self.sh("mkdir ~/.cache; mv /mnt/state ~/.cache/wfrun")
        self.yaml("a: {uses: acme/flows/.github/workflows/w.yml@main}")
        del self.env["WFRUN_HOME"]
        self.keep_unchanged(self.raise_format("home/.cache/wfrun/format").parent)
        self.refused(".cache/wfrun", "ci.yml", "fetch ci.yml")
        self.refused(".cache/wfrun", "plan ci.yml", status=0)

    def test_a_run(self):
        self.keep_unchanged(self.raise_format("state/runs/3/run.json").parent)
        self.keep_unchanged(self.state / "work/3")
        self.refused("run 3", "rerun 3", "shell 3", "show 3", "logs 3", "why 3", "report 3", "artifacts 3",
                     "bundle 3 --output ../new.wfrun")
        self.refused("run 3", "runs", status=0)
        self.assertEqual(self.json("gc", "--all")["runs"], 2)
        self.assertTrue(list(self.state.glob("sources/*/kept/*")))

    def test_a_killed_run_is_not_cleared_up(self):
        self.raise_format("state/runs/3/run.json")
        self.write("../state/active/3", "")
        self.write("../state/work/3/5/_work/_temp/_runner_file_commands/file", "")
        self.keep_unchanged(self.state / "work/3")
        self.run_it("--job", "box")
        self.assertTrue((self.state / "active/3").exists())

    def test_a_kept_workspace(self):
        self.raise_format("state/work/3/*.layers/state.json")
        for folder in self.state.glob("work/3/*.layers"):
            (folder / "lock").touch()
        self.keep_unchanged(self.state / "work/3")
        self.refused("workspace", "shell 3", "rerun 3 --from-step verdict")
        self.wfrun("gc", "--all")

    def test_the_image_store(self):
        self.keep_unchanged(self.raise_format("state/images/format").parent)
        self.refused("images/format", "images")
        self.refused("images/format", "images rm sample:1", "ci.lua --job box --offline", "gc --all", status=1)

    def test_a_mirror(self):
        self.keep_unchanged(self.raise_format("state/git/lib-*/wfrun.json").parent)
        self.refused("git/lib-", "ci.lua --job build --offline")
        self.refused("git/lib-", "ci.lua --job build", status=1)
        self.wfrun("gc", "--all")

    def test_a_night(self):
        path = self.raise_format("state/nights/*.json")
        self.keep_unchanged(path)
        self.wfrun(*StoredCase.run_words(self), "--cron", "--env", "PUBLISH=1", status=2, has=[NEWER, path.name])

    def test_a_note_of_a_download(self):
        path = self.raise_format("state/downloads/notes/*.json")
        self.keep_unchanged(path)
        self.refused(path.name, "ci.lua --job build --offline", status=1)
        self.wfrun("gc", "--all")

    def test_an_entry_in_a_shared_tier(self):
        shutil.rmtree(self.state / "cache")
        path = self.raise_format("tier/*/*/*.wfrun.json")
        self.keep_unchanged(self.scratch / "tier")
        self.sh("git checkout -q source")
        self.run_it("--job", "build", trace=["build deps-new lib tool"], has=[NEWER, path.name])

    def test_a_published_artifact(self):
        self.raise_format("place/release.wfrun.json")
        self.keep_unchanged(self.scratch / "place")
        for call in ('ctx:download({ name = "release", from = "/mnt/place" })',
                     'ctx:sh("touch new") ctx:upload({ name = "release", path = "new", to = "/mnt/place", overwrite = true })'):
            self.function(call)
            self.run_it("--publish", status=1, has=[NEWER, "release.wfrun.json"])

    def test_a_bundle(self):
        path, made = self.scratch / "run.wfrun", io.BytesIO()
        with unpacked(path.read_bytes()) as old, tarfile.open(fileobj=made, mode="w") as new:
            for entry in old:
                data = old.extractfile(entry).read()
                data = json.dumps(json.loads(data) | {"format": 99}).encode() if entry.name == "bundle.json" else data
                entry.size = len(data)
                new.addfile(entry, io.BytesIO(data))
        path.write_bytes(subprocess.run(["zstd"], input=made.getvalue(), capture_output=True, check=True).stdout)
        for kept in (path, self.state):
            self.keep_unchanged(kept)
        self.refused("run.wfrun", "replay ../run.wfrun --allow lua")
