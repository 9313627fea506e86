"""Caches, artifacts, stored runs and what happens when the disk is full."""

import json
import os
import subprocess

from harness import WFRUN, Case


class Cache(Case):
    def test_a_key_with_the_commit_matches_only_the_same_source(self):
        self.write("file", "one")
        self.function("""
            local key = "k-" .. ctx.github.sha
            local exact = ctx:cache_restore({ path = "out", key = key })
            local loose = ctx:cache_restore({ path = "out", key = key, restore_keys = "k-" })
            note(exact == key, loose == key, loose ~= nil)
            ctx:sh("touch out") ctx:cache_save({ path = "out", key = key })""")
        self.commit()
        self.run_it(trace=["false false false"])
        self.write("file", "two")
        self.run_it(trace=["false false true"])
        self.run_it(trace=["true true true"])
        self.write("file", "one")
        self.run_it(trace=["true true true"])

    def test_paths_may_be_anywhere_and_keep_modes_and_times(self):
        self.steps("""
            wf.cache({ key = "k", path = { "${{ runner.temp }}/t", "~/tool", "deps", "!deps/skip" } }),
            wf.step({ run = [[
              if [ -e deps ]; then stat -c '%a %Y' deps/ro/é ~/tool "$RUNNER_TEMP/t" >> "$TRACE"; ls deps >> "$TRACE"; exit; fi
              mkdir -p deps/ro; umask 027; touch -d @1000 deps/ro/é deps/skip ~/tool "$RUNNER_TEMP/t"; chmod 555 deps/ro
            ]] })""")
        self.run_it(trace=[])
        (self.home / "tool").unlink()
        self.run_it(has=["Restored caches"], trace=["640 1000"] * 3 + ["ro"])

    def test_a_damaged_entry_is_a_miss_with_a_warning(self):
        self.steps('wf.cache({ key = "k", path = "f" }), wf.step({ run = [[ls >> "$TRACE"; seq 999 > f]] })')
        self.run_it()
        archive = next(self.state.glob("cache/*/*/*/files.tar.zst"))
        archive.write_bytes(archive.read_bytes()[:-9])
        self.run_it(has=["was dropped"], trace=[])
        self.run_it(trace=["f"])
        archive.unlink()
        self.run_it(has=["was dropped"], trace=[])
        self.run_it(trace=["f"])

    def test_an_entry_that_is_evicted_once_it_was_listed_is_a_plain_miss(self):
        self.steps('wf.cache({ key = "k", path = "f" }), wf.step({ run = [[ls >> "$TRACE"; touch f]] })')
        self.run_it()
        self.steps('wf.cache({ key = "other", restore_keys = "k", path = "f" }), wf.step({ run = [[ls >> "$TRACE"; touch f]] })')
        entry = next(self.state.glob("cache/*/*/*/label.json")).parent
        gate = entry.parent / "z-listed-last/label.json"
        gate.parent.mkdir()
        os.mkfifo(gate)
        run = self.start(stdout=subprocess.PIPE)
        self.sh(f"exec 3> '{gate}'; rm -r '{gate.parent}' '{entry}'")
        output = run.communicate(timeout=60)[0].decode()
        self.assertEqual((run.returncode, self.trace()), (0, []), output)
        self.assertNotIn("warning", output)

    def test_a_large_entry_leaves_no_trace_if_it_is_damaged(self):
        self.steps("""wf.cache({ key = "k", path = { "d", "f", "absent" } }), wf.step({ run = [[
            find . -mindepth 1 | sort >> "$TRACE"; mkdir -p d/e; head -c 3M /dev/urandom > d/e/big; touch f]] })""")
        self.run_it(trace=[])
        self.run_it(trace=["./d", "./d/e", "./d/e/big", "./f"])
        with open(next(self.state.glob("cache/*/*/*/files.tar.zst")), "r+b") as archive:
            archive.seek(2_000_000)
            archive.write(b"rubbish")
        self.run_it(has=["was dropped"], trace=[])

    def test_entries_are_listed_removed_and_bounded(self):
        self.function("""ctx:sh("head -c 60000 /dev/urandom > f")
                         for _, key in ipairs({ "a-1", "a-2", "../b" }) do
                           ctx:cache_save({ path = "f", key = key }) ctx:sh("sleep 0.02")
                         end""")
        self.run_it()
        self.wfrun("cache", "rm", "a-2", has=["a-2"])
        self.assertEqual([entry["key"] for entry in self.json("cache")], ["a-1", "../b"])
        self.wfrun("cache", "rm", "nothing*", status=2)
        self.write("../home/.config/wfrun/config.yml", "cache-size: 100k")
        self.assertEqual(self.json("gc")["cache_entries"], 1)
        self.assertEqual([entry["key"] for entry in self.json("cache", "--all")], ["../b"])


class Runs(Case):
    def test_artifacts_are_listed_and_extracted_whole(self):
        self.steps("""
            wf.step({ run = "mkdir -p out/empty; echo x > out/.hidden; chmod 751 out/.hidden; ln -s .hidden out/link" }),
            wf.upload({ name = "tree", path = "out" }), wf.upload({ name = "one file", path = "out/link" })""")
        self.run_it()
        self.assertEqual([(a["name"], a["files"]) for a in self.json("artifacts")], [("tree", 2), ("one file", 1)])
        self.wfrun("artifacts", "--output", "../all")
        self.wfrun("artifacts", "1", "--name", "tree", "-o", "../single")
        self.assertEqual(self.sh("cd ..; cat 'all/one file/link'; stat -c %a single/.hidden; readlink single/link; "
                                 "ls single").split(), ["x", "751", ".hidden", "empty", "link"])
        self.wfrun("artifacts", "--name", "other", status=2)

    def test_an_artifacts_name_cannot_be_a_path(self):
        self.steps('wf.step({ run = "touch f" }), wf.upload({ name = "../escape", path = "f" })')
        self.run_it(status=1, has=["is not valid"])

    def test_logs_select_jobs_and_follow_a_run(self):
        self.steps("""wf.step({ run = [[echo "first $SHARD_NUMBER"; echo ready >> "$TRACE"
            until [ -e "$TRACE.go" ]; do sleep 0.02; done; printf 'last \\377']] })""", "shards = 2,")
        run = self.start()
        self.wait_for("ready")
        with subprocess.Popen([WFRUN, "logs", "--follow"], cwd=self.repo, env=self.env, stdout=subprocess.PIPE) as logs:
            self.assertTrue(any(b"/2) | first" in line for line in logs.stdout))
            self.assertEqual(self.json("runs")[0]["result"], "running")
            (self.scratch / "trace.go").touch()
            self.assertEqual(logs.stdout.read().count(b"| last \xff\n"), 2)
        self.assertEqual((run.wait(60), logs.returncode), (0, 0))
        self.wfrun("logs", "--job", "a", "--matrix", "shard=2", has=["\nfirst 2\n"], lacks=["first 1"])
        self.assertEqual(len([json.loads(line) for line in self.wfrun("logs", "--json").splitlines()]), 2)
        self.wfrun("logs", "--job", "b", status=2, has=["its jobs are a"])
        self.wfrun("show", "7", status=2, has=["no run 7"])

    def test_a_failed_jobs_folder_is_kept_without_its_scripts_until_gc(self):
        self.steps('wf.step({ run = "touch evidence; : ${{ secrets.TOKEN }}; exit 1" })')
        self.run_it("-s", "TOKEN=plum-orchard-77", status=1, lacks=["plum"])
        self.wfrun("rerun", "--failed", status=2, has=["--secret TOKEN"], lacks=["plum"])
        self.assertEqual(self.stored_files_with("plum-orchard-77"), [])
        evidence = self.scratch / self.json("show")["jobs"][0]["workspace"] / "evidence"
        self.assertTrue(evidence.exists())
        self.assertEqual(self.json("gc")["job_folders"], 1)
        self.assertFalse(evidence.exists())
        self.wfrun("logs", has=["exited with status 1"])
        self.wfrun("gc", "--all", has=["Removed 1 run,"])

    def test_old_runs_go_by_themselves_but_a_running_one_stays(self):
        self.write("../home/.config/wfrun/config.yml", "keep-size: 1M")
        self.steps('wf.step({ run = [[echo ready >> "$TRACE"; seq 100000; sleep ${NAP-0}]] })')
        run = self.start("--env", "NAP=300")
        self.wait_for("ready")
        for _ in range(3):
            self.run_it("-q")
        self.assertEqual([stored["id"] for stored in self.json("runs")], [4, 1])
        self.interrupt(run)

    def test_a_newer_format_is_refused_and_left_alone(self):
        self.steps("")
        self.write("../state/format", "2\n")
        for command in ("ci.lua", "runs", "gc", "cache"):
            self.wfrun(command, status=2, has=["newer wfrun"])
        self.assertEqual([path.name for path in self.state.iterdir()], ["format"])

    def test_it_needs_no_environment(self):
        self.steps('wf.step({ run = [[echo "$HOME ${STRAY-none} $CI $WFRUN"; "$WFRUN_BIN" --version]] })')
        self.env = {name: value for name, value in self.env.items() if name.endswith("SAN_OPTIONS")}
        self.env |= {"HOME": str(self.home), "STRAY": "set"}
        self.wfrun("ci.lua", has=[f"{self.home} none true true", "| wfrun 0."])
        self.assertTrue((self.home / ".local/state/wfrun/runs/1/run.json").exists())
        self.wfrun("ci.lua", "--inherit-env", has=[" set true"])


class FullDisk(Case):
    def on_small_disk(self, folder, script):
        """Runs a script with `folder` as a file system of 1 MB, which nothing else sees."""
        if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
            self.skipTest("this machine allows no user namespace, which a small file system needs")
        self.state.mkdir()
        (self.state / folder).mkdir(exist_ok=True)
        self.write("../script", f'mount -t tmpfs -o size=1m none "{self.state / folder}"\n{script}')
        return self.sh("unshare -rm bash -e ../script")

    def test_a_log_that_cannot_be_stored_fails_the_job(self):
        self.steps('wf.step({ run = "seq 1000000", continue_on_error = true })')
        output = self.on_small_disk("runs", '"$WFRUN" ci.lua -q || echo "status $?"')
        self.assertRegex(output, "(?s)No space left.*status 1")

    def test_no_half_cache_entry_or_artifact_is_left(self):
        self.steps("""wf.step({ run = "head -c 3000000 /dev/urandom > big" }),
            wf.step({ run = function(ctx) ctx:cache_save({ key = "k", path = "big" }) end })""")
        output = self.on_small_disk("cache", '"$WFRUN" ci.lua -q || echo "status $?"; find ../state/cache -type f')
        self.assertRegex(output, "(?s)was not saved: .*No space left.*1 job passed\n$")
        self.steps('wf.step({ run = "head -c 3000000 /dev/urandom > big" }), wf.upload({ path = "big" })')
        self.sh("rm -r ../state")
        output = self.on_small_disk("runs", '"$WFRUN" ci.lua -q || echo "status $?"; ls -A ../state/runs/1/artifacts')
        self.assertRegex(output, "(?s)No space left.*status 1\n$")

    def test_output_that_cannot_be_written_is_no_success(self):
        self.steps("")
        self.assertIn("status 1", self.sh('"$WFRUN" ci.lua 2>&1 > /dev/full || echo "status $?"'))

    def test_cleanup_runs_on_a_disk_that_a_step_has_filled(self):
        self.steps("""wf.step({ run = "cat /dev/zero > big" }),
            wf.step({ when = "always()", run = 'rm big; echo cleaned >> "$TRACE"' })""")
        self.on_small_disk("work", '! "$WFRUN" ci.lua --env TRACE')
        self.assertEqual(self.trace(), ["cleaned"])
