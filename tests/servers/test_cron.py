"""What `wfrun cron` prints, in a real cron daemon and in systemd's own checks."""

import os
import subprocess
import time

from bisect_case import BisectCase

# The daemon sees only this test's crontab, and its mail becomes files.
DAEMON = """
for folder in /run /etc/cron.d /var/spool/cron; do mount -t tmpfs none $folder; done
mount --bind /dev/null /etc/crontab
mkdir /var/spool/cron/crontabs
install -m 600 crontab /var/spool/cron/crontabs/root
cp /usr/sbin/cron sbin/
mount --bind sbin /usr/sbin
exec /usr/sbin/cron -f
"""
WORKFLOW = "on: push\njobs: {a: {runs-on: linux, steps: [uses: actions/checkout@v4, run: '%s']}}"


class Cron(BisectCase):
    def setUp(self):
        super().setUp()
        self.repo = self.repo.rename(self.scratch / "it's 100% my repo")
        self.env |= {"PATH": "/usr/bin:/bin", "XDG_CONFIG_HOME": str(self.home)}

    def start_daemon(self, crontab):
        (self.scratch / "crontab").write_text(crontab)
        sendmail = self.scratch / "sbin/sendmail"
        sendmail.parent.mkdir()
        sendmail.write_text(f"#!/bin/sh\ncat > {self.scratch}/part.$$ && mv {self.scratch}/part.$$ {self.scratch}/mail.$$\n")
        sendmail.chmod(0o755)
        daemon = subprocess.Popen(["unshare", "--mount", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", DAEMON],
                                  cwd=self.scratch, stdin=subprocess.DEVNULL)
        self.addCleanup(lambda: (daemon.kill(), daemon.wait()))
        return daemon

    def mails(self):
        return [path.read_text() for path in self.scratch.glob("mail.*")]

    def test_a_daemon_is_silent_when_green_and_when_red_mails_a_digest_with_the_one_of_30_commits_to_blame(self):
        """One daemon runs all three nights, since it starts them only at a full minute."""
        if os.geteuid():
            self.skipTest("only root can run a cron daemon")
        for name, script in (("green", "true"), ("red", "echo the cause; false"), ("broken", "test $(cat n) -lt 19")):
            self.write(f"{name}.yml", WORKFLOW % script)
        self.grow(0)
        self.wfrun("broken.yml", "--cron", "--bisect")
        self.grow(30, first=1)
        daemon = self.start_daemon("".join(self.wfrun("cron", *words, "--schedule", "* * * * *")
                                           for words in (["green.yml"], ["red.yml"], ["broken.yml", "--bisect"])))
        deadline = time.monotonic() + 150
        while not all(f"{name}.yml failed" in "".join(self.mails()) for name in ("red", "broken")):
            self.assertIsNone(daemon.poll())
            self.assertLess(time.monotonic(), deadline, f"only these mails came: {self.mails()}")
            time.sleep(0.2)
        self.wait_until(lambda: ("green.yml", "success") in [(run["file"], run["result"]) for run in self.json("runs")],
                        "the green night has ended")
        for mail in self.mails():
            if "broken.yml" in mail:
                self.assertIn(f"broke the job a is\n  {self.sha('v19')} Step 19\n  by Author 19 <a19@example.com>\n", mail)
            else:
                self.assertRegex(mail, r"(?s)\n\nit's 100% my repo: red.yml failed\n.*\| the cause\n.*wfrun rerun")

    def test_systemd_accepts_the_units_and_means_the_same_times(self):
        self.yaml("a: {runs-on: linux, steps: [{run: 'true'}]}", top="on: {schedule: [{cron: '17 3 13 * FRI'}]}\n")
        units = self.scratch / "units"
        words = ["cron", "ci.yml", "--systemd", "--env", 'A=$B "c" \\d %e', "--output", units]
        self.wfrun(*words)
        self.wfrun(*words, status=2, has=["exists"])
        self.assertEqual(self.sh(f"systemd-analyze verify {units}/*.timer {units}/*.service 2>&1"), "")
        self.assertIn('"A=$$B \\"c\\" \\\\d %%e"', next(units.glob("*.service")).read_text())
        events = [line.partition("=")[2] for line in next(units.glob("*.timer")).read_text().splitlines()
                  if line.startswith("OnCalendar=")]
        said = subprocess.run(["systemd-analyze", "calendar", "--base-time=2030-01-01", *events], env={"TZ": "UTC"},
                              capture_output=True, text=True, check=True).stdout
        self.assertIn("Sun 2030-01-13 03:17:00 UTC", said)
        self.assertIn("Fri 2030-01-04 03:17:00 UTC", said)
        service, timer = sorted(units.iterdir())
        service.unlink()
        timer.unlink()
        service.symlink_to("elsewhere")
        self.wfrun(*words, status=2, has=["exists"])
        self.assertFalse((units / "elsewhere").exists())
