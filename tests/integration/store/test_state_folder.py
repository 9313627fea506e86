"""Whose the state folder is, and what a collection takes from it."""

import json
import subprocess

import boxes

THEIRS = """runs/2023/results runs/2/logs/mine runs/3/run.json work/4/draft active/5 runs/5/data sources/thesis/text
    sources/github-backup/notes sources/paper.old/text git/project/README git/.hidden/file git/old.damaged/file
    node/app.js cache/a/b/c/label.json downloads/partial/film downloads/notes/todo notes.new-design
    images/tmp/photo""".split()


class StateCase(boxes.BoxCase):
    def setUp(self):
        super().setUp()
        self.steps('wf.step({ run = "true" })')

    def listing(self, folder):
        return self.sh(f"find '{folder}' -printf '%p %m %s %T@\\n' | sort")

    def run_ids(self):
        return [run["id"] for run in self.json("runs")]


class Ownership(StateCase):
    def test_every_command_refuses_a_folder_of_the_users_and_leaves_it_alone(self):
        self.commit()
        self.run_it()
        self.wfrun("bundle", "--output", "../run.wfrun")
        self.sh("rm -r ../state; mkdir -p ../state/runs/2023; echo mine > ../state/runs/2023/results")
        before = self.listing(self.state)
        for command in ("ci.lua", "ci.lua --cron", "fetch ci.lua", "replay ../run.wfrun --allow lua", "rerun", "shell", "gc",
                        "gc --all", "cache rm *", "images rm tiny:1", f"images import {boxes.archive('tiny')}", "runs"):
            with self.subTest(command):
                self.wfrun(*command.split(), status=2,
                           has=[f"{self.state} is not wfrun's folder: it holds runs/2023", "Set WFRUN_HOME"])
        self.assertEqual(self.listing(self.state), before)

    def test_a_users_file_called_format_does_not_make_the_folder_ours(self):
        for make in ("echo A4 > format", "echo 1 > format", "echo 0 > format", "touch format", "mkdir format", "mkfifo format"):
            with self.subTest(make):
                self.sh(f"rm -rf ../state; mkdir -p ../state/sources/thesis; cd ../state; umask 022; {make}")
                before = self.listing(self.state)
                self.run_it(status=2, has=[f"{self.state} is not wfrun's folder"])
                self.assertEqual(self.listing(self.state), before)

    def test_tools_and_a_fresh_disks_folders_are_no_obstacle(self):
        self.sh("mkdir -p ../state/{tools/node/20,lost+found,work/lost+found}; chmod 0 ../state/lost+found")
        self.run_it()
        self.assertEqual((self.run_ids(), (self.state / "tools/node/20").exists()), ([1], True))

    def test_a_copy_with_other_modes_and_a_folder_that_lost_its_mark_are_still_ours(self):
        self.run_it()
        self.sh("chmod -R g+rwX ../state; touch ../state/.DS_Store")
        self.run_it()
        self.sh("rm ../state/format")
        self.run_it()
        self.assertEqual(self.run_ids(), [3, 2, 1])

    def test_a_folder_that_only_planning_has_fetched_into_is_ours(self):
        self.write("../hub/acme/flows/.github/workflows/w.yml",
                   "on: workflow_call\njobs: {a: {runs-on: ubuntu-latest, steps: [{run: echo called}]}}")
        self.sh("cd ../hub/acme/flows; git init -q -b main; git add .; git commit -qm Start")
        self.env["WFRUN_GITHUB_SERVER"] = f"file://{self.scratch}/hub"
        self.yaml("a: {uses: acme/flows/.github/workflows/w.yml@main}")
        self.wfrun("plan", "ci.yml")
        self.sh("test -d ../state/git; rm -f ../state/format")
        self.wfrun("ci.yml", "--isolation", "host", has=["| called"])

    def test_the_xdg_folders_are_checked_before_either_is_marked(self):
        del self.env["WFRUN_HOME"]
        self.write("../home/.cache/wfrun/git/project/README", "mine")
        self.run_it(status=2, has=[".cache/wfrun is not wfrun's folder: it holds git/project"])
        self.assertFalse((self.home / ".local").exists())

    def test_runs_that_start_at_once_in_a_new_folder_all_pass(self):
        for turn in range(5):
            self.env["WFRUN_HOME"] = f"{self.state}-{turn}"
            words = self.as_user(self.program, "ci.lua")
            runs = [subprocess.Popen(words, cwd=self.repo, env=self.env, stdout=subprocess.DEVNULL) for _ in range(4)]
            self.assertEqual(([run.wait(60) for run in runs], self.run_ids()), ([0] * 4, [4, 3, 2, 1]))

    def test_in_a_folder_that_is_marked_only_what_wfrun_made_is_removed(self):
        self.run_it()
        self.sh(f"""cd ../state; for path in {' '.join(THEIRS)}; do mkdir -p $(dirname $path); echo '{{}}' > $path; done
                    rm tally.json; find . -exec touch -d '60 days ago' {{}} +""")
        self.run_it()
        self.assertEqual(self.run_ids(), [6, 1])
        self.wfrun("images", "import", boxes.archive("tiny"), status=1, has=["is not wfrun's image store"])
        self.sh("find ../state -exec touch -d '60 days ago' {} +")
        self.assertEqual(self.json("gc", "--all")["runs"], 2)
        self.assertEqual([path for path in THEIRS if not (self.state / path).exists()], [])
        self.assertEqual(sorted(path.name for path in self.state.glob("sources/*")), ["github-backup", "paper.old", "thesis"])

    def test_a_run_with_a_damaged_record_is_collected(self):
        self.run_it()
        self.sh(": > ../state/runs/1/run.json")
        self.assertEqual((self.json("gc")["runs"], list(self.state.glob("runs/*"))), (1, []))


class OwnershipAsUser(Ownership):
    variant = "user"


class Bounds(StateCase):
    def fail_with(self, **sizes):
        job = 'wf.job("%s", { steps = { wf.step({ run = "head -c %s /dev/urandom > %s; false" }) } })'
        jobs = ", ".join(job % (name, size, name) for name, size in sizes.items())
        self.lua(f"return wf.workflow({{ jobs = {{ {jobs} }} }})")
        self.run_it(status=1)

    def kept_files(self):
        return sorted(path.name for path in self.state.glob("work/*/*/_work/project/project/*"))

    def test_a_large_job_folder_goes_alone(self):
        self.settings("keep-size: 2M")
        self.run_it()
        self.fail_with(older="1k")
        self.fail_with(large="3M", beside="1k")
        self.assertEqual((self.run_ids(), self.kept_files()), ([3, 2, 1], ["beside", "large", "older"]))
        self.fail_with(newer="1k")
        self.assertEqual((self.run_ids(), self.kept_files()), ([4, 3, 2, 1], ["beside", "newer", "older"]))

    def test_job_folders_give_way_before_older_runs_do(self):
        self.settings("keep-size: 2M")
        self.steps('wf.step({ run = "head -c 1M /dev/urandom > f" }), wf.upload({ path = "f" })')
        self.run_it()
        self.fail_with(large="1500k")
        self.fail_with(small="1k")
        self.assertEqual((self.run_ids(), self.kept_files()), ([3, 2, 1], ["small"]))

    def test_a_run_with_a_large_artifact_goes_alone(self):
        self.settings("keep-size: 2M")
        for size in ("1k", "3M", "1k"):
            self.steps(f'wf.step({{ run = "head -c {size} /dev/urandom > f" }}), wf.upload({{ path = "f" }})')
            self.run_it()
        self.assertEqual(self.run_ids(), [3, 1])

    def test_a_large_cache_entry_goes_alone(self):
        self.settings("cache-size: 1M")
        for size in ("1k", "2k", "2M"):
            self.function(f'ctx:sh("head -c {size} /dev/urandom > f") ctx:cache_save({{ path = "f", key = "{size}" }})')
            self.run_it()
        self.assertEqual([entry["key"] for entry in self.json("cache")], ["1k", "2k"])

    def test_a_large_download_or_mirror_that_is_in_use_pushes_out_no_other(self):
        self.settings("cache-size: 1M")
        self.run_it()
        small, large = "a" * 64, "b" * 64
        output = self.sh(f"""cd ../state; mkdir -p downloads/{{sha256,partial}} git/{{locks,small-{small},large-{large}}}
            touch -d '1 hour ago' downloads/sha256/{small} git/locks/small-{small}.use
            head -c 2M /dev/urandom | tee downloads/partial/{large} > git/large-{large}/pack
            flock downloads/partial/{large} flock -s git/locks/large-{large}.use '{self.program}' gc --json""")
        self.assertEqual(json.loads(output)["bytes"], 0)
        self.wfrun("gc")
        self.assertEqual([path.name for pattern in ("downloads/*/*", "git/*-*") for path in self.state.glob(pattern)],
                         [small, f"small-{small}"])
