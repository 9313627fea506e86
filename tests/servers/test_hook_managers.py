"""The examples of docs/hook.md, with the real lefthook and pre-commit."""

import re

import npm_packages
from harness import ROOT
from pushing import ZERO, PushCase

LINE, LEFTHOOK, PRE_COMMIT = re.findall(r"^```\w+\n(.*?)^```", (ROOT / "docs/hook.md").read_text(), re.S | re.M)


class Managers(PushCase):
    def check_pushes(self):
        self.commit()
        self.push("-u origin main", [("heads/main", "HEAD", ZERO)])
        self.sh("echo wrong > answer; git commit -qam Break; echo right > answer")
        self.push("origin main", [("heads/main", "HEAD", "HEAD~")], stopped=True)
        self.sh("git commit -qam Mend; touch new; git add new; git commit -qm New")
        self.push("origin main:topic", [("heads/topic", "HEAD", ZERO)])
        self.push("origin main", [("heads/main", "HEAD", "HEAD~3")])
        self.push("origin :topic", [])

    def check_a_tag(self):
        self.sh("git tag -am Release v1")
        self.push("origin v1", [("tags/v1", "HEAD", ZERO)])

    def test_a_script_of_ones_own(self):
        self.write(".git/hooks/pre-push", f"#!/bin/sh\n{LINE}true\n")
        self.sh("chmod +x .git/hooks/pre-push")
        self.check_pushes()

    def test_lefthook(self):
        self.env["PATH"] += f":{npm_packages.installation('lefthook')}/node_modules/.bin"
        self.write("lefthook.yml", LEFTHOOK)
        self.write(".lefthook/pre-push/wfrun.sh", LINE)
        self.sh("lefthook install")
        self.check_pushes()
        self.check_a_tag()

    def test_pre_commit(self):
        self.write(".pre-commit-config.yaml", PRE_COMMIT)
        self.sh("pre-commit install --hook-type pre-push")
        self.check_pushes()

    def test_pre_commit_installed_before_and_after(self):
        self.write(".pre-commit-config.yaml", PRE_COMMIT.replace("wfrun hook", "echo theirs ran"))
        self.commit()
        self.sh("pre-commit install -t pre-push; wfrun hook --install")
        self.assertEqual(self.push("origin main", [("heads/main", "HEAD", ZERO)]).count("theirs ran"), 1)
        self.sh("pre-commit install -t pre-push")
        self.commit()
        self.assertEqual(self.push("origin main", [("heads/main", "HEAD", "HEAD~")]).count("theirs ran"), 1)
        self.check_a_tag()
        self.wfrun("hook", "--install", status=2, has=["already calls wfrun's hook"])
