"""The commit that a run tests: that of the uncommitted work, and a pull request's merge."""

import json

from git_server import RemoteCase

CLEAN = 'git status --porcelain; test "$(git rev-parse HEAD)" = $GITHUB_SHA'


class CommitCase(RemoteCase):
    def job(self, script, inputs="", on="push"):
        steps = [{"uses": "actions/checkout@v7", "with": dict(pair.split(": ") for pair in inputs.split(", ") if pair)},
                 {"run": f"exec >> $TRACE; {script}"}]
        self.yaml(f"a: {json.dumps({'runs-on': 'ubuntu-latest', 'steps': steps})}", f"on: {on}\n")

    def id_of(self, revision):
        return self.sh(f"git rev-parse {revision}").strip()

    def replay(self, *flags, status=0):
        """Bundles the last run, and replays it where there is no repository. Gives the trace."""
        self.wfrun("bundle", "-o", "../run.bundle", "--with-value", "TRACE", *flags)
        self.trace_file.write_text("")
        (self.scratch / "elsewhere").mkdir(exist_ok=True)
        self.wfrun("replay", "../run.bundle", "--mount", str(self.trace_file), cwd=self.scratch / "elsewhere", status=status)
        return self.trace()


class UncommittedWork(CommitCase):
    def test_it_is_a_commit_on_top_of_head_with_its_message_and_author(self):
        self.job(f"{CLEAN}; git archive HEAD | tar -xO file; git log -1 --format='%P %an %s/%b'", "fetch-depth: 2")
        self.sh("echo old > file; git add -A; git commit -qm Subject -m Body --author 'Ann <ann@example.com>'; echo new > file")
        head, before = self.id_of("HEAD"), self.sh("find .git -type f -printf '%p %s %T@\\n' | sort")
        self.run_it(trace=["new", f"{head} Ann Subject/Body", ""], has=[f"at {head[:8]} with uncommitted changes"])
        self.assertEqual(self.sh("find .git -type f -printf '%p %s %T@\\n' | sort"), before)
        self.assertEqual([(run["commit"], run["dirty"]) for run in self.json("runs")], [(head, True)])

    def test_the_same_files_on_the_same_head_have_the_same_id(self):
        self.job("echo $GITHUB_SHA")
        self.commit()
        ids = []
        for edit in ("echo 1 > file", "echo 2 > file", f"echo 1 > file; git add file; rm -r {self.state}", "git rm -qf file"):
            self.sh(edit)
            self.run_it()
            ids += self.trace()
        self.assertEqual([ids.index(id) for id in ids], [0, 1, 0, 3])
        self.assertEqual(ids[3], self.id_of("HEAD"))

    def test_the_runs_ref_and_id_give_it_and_the_users_head_does_not(self):
        self.sh("echo old > file; echo ci.yml > .gitignore")
        self.commit()
        self.sh("echo new > file")
        for ref, text in (("main", "new"), ("${{ github.sha }}", "new"), ("${{ github.event.before }}", "old")):
            self.job("cat file", f"ref: {ref}")
            self.run_it(trace=[text])

    def test_a_dirty_submodule_gets_a_commit_too(self):
        self.publish("acme/lib", {"file": "old\n"})
        self.sh(f"git -c protocol.file.allow=always submodule -q add {self.hub}/acme/lib lib")
        self.job(f"{CLEAN}; git -C lib show HEAD:file; git submodule status | cut -c1; echo $GITHUB_SHA", "submodules: true")
        self.commit()
        ids = set()
        for text in ("new", "newer"):
            self.write("lib/file", f"{text}\n")
            self.run_it()
            self.assertEqual(self.trace()[:2], [text, " "])
            ids.add(self.trace()[2])
        self.assertEqual(len(ids - {self.id_of("HEAD")}), 2)

    def test_a_rerun_and_a_replay_have_the_same_commit(self):
        self.job(f"{CLEAN}; cat file; echo $GITHUB_SHA")
        self.sh("echo old > file; git add -A; git commit -qm One; echo new > file")
        self.run_it()
        first = self.trace()
        self.sh("echo newer > file")
        self.wfrun("rerun")
        self.assertEqual(self.trace(), first * 2)
        self.assertEqual(self.replay(), first)

    def test_a_run_that_was_stored_without_a_work_commit_gets_one(self):
        self.job("git status --porcelain; cat file", "ref: ${{ github.sha }}")
        self.sh("echo old > file; git add -A; git commit -qm One; echo new > file")
        self.run_it()
        record = json.loads((self.state / "runs/1/run.json").read_text())
        del record["snapshot"]["tip"]
        record["github"]["sha"] = self.id_of("HEAD")
        self.write(self.state / "runs/1/run.json", json.dumps(record))
        self.wfrun("rerun")
        self.assertEqual(self.trace(), ["new", "new"])

    def test_a_bundle_makes_the_commit_again_without_untracked_files(self):
        self.job("git status --porcelain; git ls-files | xargs; "
                 "git cat-file --batch-all-objects --batch | grep -ac priv[a]te || :", "ref: ${{ github.sha }}")
        self.sh("echo old > file; git add -A; git commit -qm One; echo new > file; echo private > notes")
        self.run_it(trace=["ci.yml file notes", "1"])
        self.assertEqual(self.replay(), ["ci.yml file", "0"])

    def test_a_later_job_checks_out_what_an_earlier_one_pushed(self):
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              outputs: {pushed: "${{ steps.push.outputs.id }}"}
              steps:
                - uses: actions/checkout@v7
                - id: push
                  run: |
                    git -c user.name=ci -c user.email=ci@example.com commit -q --allow-empty -m Bump; git tag v1
                    git push -q origin main v1; echo id=$(git rev-parse HEAD) >> $GITHUB_OUTPUT
            b:
              runs-on: ubuntu-latest
              needs: a
              strategy: {max-parallel: 1, matrix: {ref: [main, v1, "${{ needs.a.outputs.pushed }}", ""]}}
              steps:
                - {uses: actions/checkout@v7, with: {ref: "${{ matrix.ref }}"}}
                - run: git log --format=%s >> $TRACE""")
        self.commit()
        self.run_it(trace=["Bump", "Bump", "Bump", "Change"])


class PullRequest(CommitCase):
    """The user is on a topic branch, and main has moved since."""

    def branch(self, script, inputs="", on="pull_request", on_main=":"):
        self.job(script, inputs, on)
        self.sh(f"""seq 9 > shared; git add -A; git commit -qm Start; git checkout -qb topic
                    sed -i s/1/topic/ shared; git commit -qam Topic; git checkout -q main
                    sed -i s/9/main/ shared; {on_main}; git add -A; git commit -qm Main; git checkout -q topic""")

    def test_it_tests_the_merge_of_the_uncommitted_work(self):
        self.branch(f"{CLEAN}; xargs < shared; git rev-parse HEAD^1 HEAD^2^ | xargs; "
                    "test $(git rev-parse HEAD^2) = ${{ github.event.pull_request.head.sha }}", "fetch-depth: 3")
        self.sh("sed -i s/5/edited/ shared")
        wanted = ["topic 2 3 4 edited 6 7 8 main", f"{self.id_of('main')} {self.id_of('topic')}"]
        for event in ((), ("--event", "pull_request_review"), ("--event", "pull_request_review_comment")):
            self.run_it(*event, trace=wanted, has=["testing the merge"])
        self.assertEqual(self.replay(status=3), wanted)  # the bundle ends at the base, within the depth

    def test_the_workflow_is_the_merges_also_in_a_rerun(self):
        self.branch("echo topics", on_main="sed -i s/topics/mains/ ci.yml")
        self.run_it(trace=["mains"])
        self.run_it("--event", "pull_request", trace=["mains"])
        self.sh("git branch -f main topic~")
        self.wfrun("rerun")
        self.wfrun("rerun", "--current")
        self.assertEqual(self.trace(), ["mains", "mains", "topics"])

    def test_a_workflow_that_the_base_has_deleted_does_not_run(self):
        self.branch("echo ran", on_main="rm ci.yml")
        self.run_it(status=2, trace=[], has=["ci.yml"])

    def test_a_conflict_names_its_files_and_stops_the_run(self):
        self.branch("echo ran", on_main="echo main > both")
        self.sh("echo topic > both; sed -i s/9/clash/ shared")
        self.run_it(status=2, trace=[], has=["merging main with topic gives a conflict in both, shared"])
        self.run_it("--event", "pull_request_target", trace=["ran"])

    def test_the_base_is_the_remotes_branch_or_what_the_payload_names(self):
        self.branch("tail -1 shared")
        self.sh("git update-ref refs/remotes/origin/main main~; git branch release main")
        self.run_it(trace=["9"])
        for base in ({"ref": "release"}, {"sha": self.id_of("release")}):
            self.write("../event.json", json.dumps({"pull_request": {"base": base}}))
            self.run_it("--payload", "../event.json", trace=["main"])

    def test_on_the_default_branch_the_change_is_the_work_or_else_the_last_commit(self):
        self.branch("git diff --name-only origin/$GITHUB_BASE_REF HEAD", "fetch-depth: 0", on_main="touch last")
        self.sh("git checkout -q main")
        self.run_it(trace=["last", "shared"])
        self.sh("touch work")
        self.run_it(trace=["work"])

    def test_the_head_can_be_checked_out_by_each_of_its_names(self):
        self.branch(":")
        for ref in ("${{ github.head_ref }}", "refs/pull/1/head", "${{ github.event.pull_request.head.sha }}"):
            self.sh("touch work")
            self.job("tail -1 shared; ls work", f"ref: {ref}", "pull_request")
            self.run_it(trace=["9", "work"])

    def test_a_shallow_clone_merges_if_it_has_the_common_commit(self):
        self.sh("git commit -q --allow-empty -m Before")
        self.branch("xargs < shared")
        self.sh("for depth in 1 2; do git clone -q --depth $depth --no-single-branch -b topic file://$PWD ../$depth; "
                "git -C ../$depth remote set-head origin main; done")
        self.run_it("-C", "../2", trace=["topic 2 3 4 5 6 7 8 main"])
        self.run_it("-C", "../1", status=2, has=["git fetch --unshallow"])

    def test_a_merge_from_the_server_is_taken_as_it_is(self):
        self.branch(f"{CLEAN}; echo $GITHUB_SHA ${{{{ github.event.pull_request.head.sha }}}} $GITHUB_REF")
        self.sh("""git checkout -q --detach main; git merge -q --no-edit topic; git update-ref refs/pull/7/merge HEAD
                   git checkout -q topic; git clone -q --mirror . ../server; git remote set-url origin $PWD/../server""")
        self.run_it("--ref", "refs/pull/7/merge",
                    trace=[f"{self.id_of('refs/pull/7/merge')} {self.id_of('topic')} refs/pull/7/merge"])

    def test_pull_request_target_takes_commit_and_workflow_from_the_default_branch(self):
        self.branch(f"{CLEAN}; echo $GITHUB_REF $GITHUB_SHA; git fetch -q origin refs/pull/1/merge; git show FETCH_HEAD:work",
                    on="pull_request_target")
        self.sh("echo work > work; sed -i s/echo/false/ ci.yml")
        self.run_it(trace=[f"refs/heads/main {self.id_of('main')}", "work"], has=["your changes to ci.yml are not run"])

    def test_a_night_is_not_skipped_once_the_base_has_moved(self):
        self.branch("echo ran")
        self.run_it("--cron", "--if-changed", trace=["ran"])
        self.run_it("--cron", "--if-changed", trace=[])
        self.sh("git branch -f main main~")
        self.run_it("--cron", "--if-changed", trace=["ran"])
