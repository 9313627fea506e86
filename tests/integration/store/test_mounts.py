"""What is mounted in a job's folder is the user's: wfrun does not remove it, change its owner or count it."""

import json
import subprocess
import textwrap

import boxes


class Mounts(boxes.BoxCase):
    def setUp(self):
        super().setUp()
        self.write("../data/sub/file", "mine\n")
        self.write("../single", "mine too\n")
        self.env["DATA"] = str(self.scratch / "data")

    def with_own_mounts(self, script):
        """Runs a script in a mount namespace of its own, where `wf` is wfrun. Gives the output and wfrun's statuses."""
        if subprocess.run(self.as_user("unshare", "-rm", "true"), capture_output=True).returncode:
            self.skipTest("this machine allows no user namespace, which a mount needs")
        self.write("../script", f'wf() {{ "{self.program}" "$@" 2>&1 && echo "status 0" || echo "status $?"; }}\n'
                   + textwrap.dedent(script))
        output = self.sh("unshare -rm bash -e ../script")
        self.assertEqual(self.sh("cd ..; find data single -type f | xargs cat"), "mine\nmine too\n")
        return output, [int(line[7:]) for line in output.splitlines() if line.startswith("status ")]

    def test_a_passing_job_leaves_only_its_mounts_and_names_them(self):
        self.steps("""wf.step({ run = [[mkdir -p a/m; touch file a/made
            mount --bind "$DATA" a/m; mount --bind "$DATA/../single" file]] })""")
        output, statuses = self.with_own_mounts("wf ci.lua --env DATA")
        workspace, = self.state.glob("work/1/*/_work/project/project")
        self.assertEqual(statuses, [0])
        self.assertIn(f"{workspace}/a/m", output)
        self.assertIn(f"{workspace}/file", output)
        self.assertEqual(sorted(str(path.relative_to(workspace)) for path in workspace.rglob("*")), ["a", "a/m", "file"])

    def test_gc_names_each_mount_and_finishes_once_it_is_gone(self):
        self.steps('wf.step({ run = [[test -z "$DATA" || { mkdir m; mount --bind "$DATA" m; false; }]] })')
        output, statuses = self.with_own_mounts("""
            wf ci.lua --env DATA; wf ci.lua --env DATA
            wf gc --all > ../said; cat ../said
            wf ci.lua
            umount ../state/work/*/*/_work/*/*/m
            wf gc --all""")
        self.assertEqual(statuses, [1, 1, 1, 0, 0], output)
        for run in (1, 2):
            self.assertRegex((self.scratch / "said").read_text(), rf"mounted on {self.state}/work/{run}/\S+/project/m ")
        self.assertEqual([*self.state.glob("work/*"), *self.state.glob("runs/*")], [])

    def test_a_mount_over_the_jobs_whole_folder_is_not_entered(self):
        self.steps('wf.step({ run = [[mount --bind "$DATA" "$GITHUB_WORKSPACE/../../.."]] })')
        output, statuses = self.with_own_mounts("wf ci.lua --env DATA; wf gc")
        self.assertEqual(statuses, [0, 1], output)

    def test_a_mounts_size_is_not_the_runs(self):
        self.steps('wf.step({ run = "mkdir m; mount -t tmpfs none m; head -c 3M /dev/urandom > m/big; false" })')
        self.with_own_mounts("wf ci.lua")
        self.assertIn(json.loads((self.state / "runs/1/run.json").read_text())["kept_size"], range(1 << 20))

    def test_a_checkout_neither_empties_a_mount_nor_writes_into_it(self):
        self.write("m/sub/file", "committed\n")
        for options in ("", "clean = false", 'path = "m"', 'path = "m/sub"'):
            with self.subTest(options):
                self.steps(f'wf.checkout(), wf.step({{ run = [[mount --bind "$DATA" m]] }}), wf.checkout({{ {options} }})')
                self.commit()
                output, statuses = self.with_own_mounts("wf ci.lua --env DATA")
                self.assertEqual(statuses, [1])
                self.assertRegex(output, r"is mounted on m |m(/sub)?: something is mounted there")


class MountsAsUser(Mounts):
    variant = "user"


class Owners(boxes.BoxCase):
    def test_cleanup_does_not_take_over_the_files_that_it_must_leave(self):
        if self.uid:
            self.skipTest("only root can give a file away")
        self.write("../data/file", "")
        self.steps(f'wf.step({{ run = "mkdir m; mount --bind {self.scratch}/data m" }})')
        output = self.sh(f"chown -R 54321 ../data; unshare -m '{self.program}' ci.lua 2>&1; stat -c 'owner %u' ../data{{,/file}}")
        self.assertRegex(output, "(?s)is mounted on .*owner 54321\nowner 54321\n$")

    def test_a_containers_user_is_not_given_what_is_mounted_in_its_jobs_folder(self):
        self.write("../data/file", "")
        self.yaml(f"""
            a:
              runs-on: ubuntu-latest
              container: {{image: '{self.image('app')}', volumes: ['{self.scratch}/data:/__w/data']}}
              steps:
                - run: echo owners $(stat -c %u . ../../data/file)
            """)
        self.run_it("--mount", self.scratch / "data", has=["owners 1000 0" if self.has_many_ids else "owners 1000 1000"])
