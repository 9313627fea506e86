"""Reading --share, --mount and --host-port, and the settings that grant such things."""

import json
import os

import harness


class Grants(harness.Case):
    def setUp(self):
        super().setUp()
        self.env["XDG_CONFIG_HOME"] = str(self.home / ".config")
        self.yaml_steps("- run: exit 0")

    def settings(self, text):
        (self.home / ".config/wfrun").mkdir(parents=True, exist_ok=True)
        (self.home / ".config/wfrun/config.yml").write_text(text)

    def test_a_bad_flag_is_named_with_its_cause(self):
        (self.repo / "root").symlink_to("/")
        os.mkfifo(self.home / "pipe")
        for flag, argument, cause in (
                ("--share", "nowhere", "--share nowhere: there is no such folder or file; create it"),
                ("--share", "", "--share needs a path"),
                ("--share", "/", "--share /: it would cover the job's own folders"),
                ("--share", "root", "--share root: it would cover"),
                ("--mount", "/home/", "--mount /home/: it would cover"),
                ("--share", "../home/pipe", "only a folder or a plain file can be shared; --mount"),
                ("--share", "/proc/sys", "of its own"),
                *(("--host-port", port, f"from 1 to 65535, not '{port}'") for port in ("0", "65536", "http", "80:80", ""))):
            with self.subTest(argument):
                self.wfrun("plan", "ci.yml", flag, argument, status=2, has=[cause])

    def test_a_bad_setting_is_named_with_its_line(self):
        for text, cause in (
                ("share: [data]", "'share' needs a path that starts with / or ~/, not 'data'"),
                ("share: ~/gone", f"'share' names {self.home}/gone: there is no such folder or file"),
                ("mounts: [/]", "'mounts' names /: it would cover"),
                ("host-ports: [80, 1.5]", "from 1 to 65535, not '1.5'"),
                ("host-ports: 70000", "not '70000'"),
                ("repositories: [acme]", "needs OWNER/REPO, a pattern such as OWNER/*, or a URL, not 'acme'")):
            with self.subTest(text):
                self.settings(f"parallel: 2\n{text}\n")
                self.wfrun("plan", "ci.yml", status=2, has=["config.yml:2:", cause])

    def test_a_missing_path_stops_only_what_loads_a_workflow(self):
        self.settings("share: ~/gone\nhost-ports: [5432]\nrepositories: [acme/*, 'git@example.com:acme/app.git']\n")
        self.wfrun("gc")

    def test_a_repository_grants_nothing(self):
        for key, value in (("share", "/usr"), ("mounts", "[/tmp]"), ("host-ports", "[22]"), ("repositories", "['*/*']")):
            with self.subTest(key):
                self.write(".wfrun.yml", f"{key}: {value}")
                self.wfrun("plan", "ci.yml", status=2, has=[f"a repository cannot set '{key}'"])
        (self.repo / ".wfrun.yml").unlink()
        self.write(".actrc", "--share /nowhere\n--host-port none\n")
        self.wfrun("plan", "ci.yml", has=["ignoring --share", "ignoring --host-port"])

    def test_a_rerun_keeps_the_flags_and_a_bundle_does_not(self):
        data = self.home / "data"
        data.mkdir()
        self.commit()
        self.wfrun("ci.yml", "--isolation", "host", "--share", "../home/data", "--host-port", "5432")
        self.wfrun("bundle", "--output", self.scratch / "bundle", has=["--share", "--host-port"])
        self.wfrun("rerun", "1", cwd=self.home)
        self.assertIn("5432", json.loads((self.state / "runs/2/run.json").read_text())["flags"])
        data.rmdir()
        self.wfrun("rerun", "1", status=2, has=[f"--share {data}: there is no such folder"])
        self.wfrun("replay", self.scratch / "bundle", "--isolation", "host")
