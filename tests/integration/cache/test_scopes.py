"""Which runs see which cache entries: branches, pull requests, uncommitted work, and the cache-mode of an event."""

import hashlib
import json

from harness import Case


class Scopes(Case):
    def setUp(self):
        super().setUp()
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              steps:
                - id: cache
                  uses: actions/cache/restore@v4
                  with: {path: from, key: "${{ env.KEY }}", restore-keys: "${{ env.PREFIX }}"}
                - run: echo ${{ steps.cache.outputs.cache-matched-key }} $(cat from) >> "$TRACE"; echo "$MAKER" > from
                - if: env.MAKER
                  uses: actions/cache/save@v4
                  with: {path: from, key: "${{ env.KEY }}"}
            """, top="on: [push, pull_request, pull_request_target, issue_comment]\n")
        self.commit()

    def use(self, key, *args, finds="", saves="", prefix=""):
        """Restores `key`, expects the matched key and its maker, and then saves it as made by `saves`."""
        values = {"KEY": key, "MAKER": saves, "PREFIX": prefix}
        return self.run_it("--isolation", "host", *args, *(f"--env={name}={value}" for name, value in values.items()),
                           trace=[finds])

    def branch(self, name):
        self.sh(f"git checkout -q -b {name} main")
        self.commit()

    def test_a_branch_sees_its_own_entries_and_then_the_default_branchs(self):
        self.use("k", saves="main")
        self.branch("feature")
        self.use("k-feature", prefix="k", finds="k main", saves="feature")
        self.use("k", finds="k-feature feature")
        self.branch("sibling")
        self.use("k-feature")
        self.sh("git checkout -q main")
        self.use("k-feature", saves="main")
        self.assertEqual(sorted((entry["scope"], entry["key"]) for entry in self.json("cache")),
                         [("refs/heads/feature", "k-feature"), ("refs/heads/main", "k"), ("refs/heads/main", "k-feature")])
        self.assertRegex(self.wfrun("cache"), r"k-feature +feature ")

    def test_a_pull_request_sees_its_base_but_saves_only_for_itself(self):
        self.branch("release")
        self.use("base", saves="release")
        self.branch("feature")
        self.use("head", saves="feature")
        self.write("../payload.json", '{"pull_request": {"base": {"ref": "release"}}}')
        self.use("base", "--event", "pull_request", "--payload", "../payload.json", finds="base release")
        self.use("head", "--event", "pull_request", saves="pull")
        self.use("head", "--event", "pull_request", finds="head pull")
        self.use("head", finds="head feature")
        self.branch("sibling")
        self.use("head", "--event", "pull_request")

    def test_a_detached_head_does_not_save_for_the_default_branch(self):
        self.branch("feature")
        self.sh("git checkout -q --detach")
        self.use("k", saves="detached")
        self.use("k", finds="k detached")
        self.use("pull", "--event", "pull_request", saves="detached")
        self.sh("git checkout -q main")
        self.use("pull", "--event", "pull_request")
        self.use("k")

    def test_uncommitted_work_neither_serves_nor_blocks_a_commit(self):
        self.write("change", "one")
        self.use("k", saves="work")
        self.write("change", "two")
        self.use("k", finds="k work")
        self.assertIn("main, uncommitted", self.wfrun("cache"))
        self.commit()
        self.use("k", prefix="k", saves="commit")
        self.use("k", finds="k commit", saves="later")
        self.use("other", saves="commit")
        self.write("change", "three")
        self.use("other", finds="other commit")

    def test_an_entry_without_a_scope_serves_every_branch_unless_uncommitted_work_made_it(self):
        self.use("k", saves="old")
        folder = next(self.state.glob("cache/*/*"))
        label = next(folder.rename(folder.with_name(hashlib.sha256(b"from\n").hexdigest()[:32])).glob("*/label.json"))
        old = {key: value for key, value in json.loads(label.read_text()).items() if key not in ("scope", "version", "paths")}
        label.write_text(json.dumps(old))
        self.branch("feature")
        self.use("k", finds="k old")
        label.write_text(json.dumps(old | {"clean": False}))
        self.use("k")
        self.write("change", "")
        self.use("k", finds="k old")

    def test_what_a_job_on_edits_saves_serves_only_its_own_run(self):
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              steps:
                - uses: actions/checkout@v4
                - run: test -e fixed
                - {uses: actions/cache/save@v4, with: {path: fixed, key: k}}
            b:
              needs: a
              if: always()
              runs-on: ubuntu-latest
              steps: [{uses: actions/cache/restore@v4, with: {path: fixed, key: k}}, run: 'echo found $(ls) >> "$TRACE"']
            """)
        self.commit()
        self.run_it(status=1, trace=["found"])
        self.wfrun("shell", "--job", "a", "--", "touch", "fixed")
        self.wfrun("rerun", "--from-step", "2", status=3)
        self.assertEqual(self.trace(), ["found", "found fixed"])
        self.run_it(status=1, trace=["found"])
        self.write("change", "")
        self.run_it(status=1, trace=["found"])

    def test_the_scopes_hold_in_a_tier(self):
        self.write("../home/.config/wfrun/config.yml", f"cache-tiers: [{self.scratch}/tier]")
        self.use("shared", saves="main")
        self.branch("feature")
        self.use("k", saves="feature")
        self.env["WFRUN_HOME"] = str(self.scratch / "second")
        self.use("shared", finds="shared main")
        self.use("k", finds="k feature")
        self.sh("git checkout -q main")
        self.use("k", prefix="k")

    def test_an_event_that_a_stranger_can_cause_saves_only_if_the_workflow_says_so(self):
        for event in ("pull_request_target", "issue_comment"):
            self.assertIn("cache-mode does not allow it", self.use("k", "--event", event, saves="stranger"))
        self.sh("echo 'cache-mode: write' >> ci.yml")
        self.commit()
        self.use("k", "--event", "issue_comment", saves="trusted")
        self.use("k", finds="k trusted")
