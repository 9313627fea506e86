"""wfrun rerun takes the commits that the earlier run took, wherever their branches and tags are by now."""

from git_server import RemoteCase

CALLED = "on: workflow_call\njobs: {j: {runs-on: linux, steps: [{run: 'echo %s >> $TRACE; exit 1'}]}}"


class Rerun(RemoteCase):
    def setUp(self):
        super().setUp()
        self.server = self.serve()

    def fail_and_rerun(self, move, trace, *flags):
        """The workflow must fail. A rerun of a rerun is held to the same commits."""
        self.run_it(*flags, status=1, trace=trace)
        recorded = self.json("show")["remotes"]
        move()
        for _ in range(2):
            self.trace_file.write_text("")
            output = self.wfrun("rerun", status=1)
            self.assertEqual((self.trace(), self.commits(self.json("show")["remotes"])), (trace, self.commits(recorded)), output)

    def commits(self, remotes):
        return sorted((remote["name"], remote["commit"]) for remote in remotes)

    def branch_off(self):
        """The user is on a topic branch, and has its origin's main as it was before the last commit."""
        self.publish("example/project", {"file": "old\n"})
        self.sh(f"""git remote set-url origin {self.server.url}/example/project; git pull -q origin main; git checkout -q -b topic
                    git commit -q --allow-empty -m Topic""")
        self.publish("example/project", {"file": "one\n"})

    def move_own_main(self):
        self.sh("git checkout -q main; echo two > file; git commit -qam Two; git checkout -q topic")

    def test_an_action(self):
        self.publish_action("acme/tool", "one")
        self.yaml_steps("- uses: acme/tool@main\n- uses: acme/tool@v1\n- run: exit 1")
        self.fail_and_rerun(lambda: self.publish_action("acme/tool", "two"), ["one"] * 2)
        self.run_it(status=1, trace=["two"] * 2)

    def test_a_called_workflow(self):
        self.publish("acme/far", {"w.yml": CALLED % "one"})
        self.yaml("call: {uses: acme/far/w.yml@main}")
        self.fail_and_rerun(lambda: self.publish("acme/far", {"w.yml": CALLED % "two"}), ["one"])

    def test_a_checkout_with_its_history_after_a_forced_push_and_without_a_server(self):
        self.publish("acme/lib", {})
        commit = self.publish("acme/lib", {"file": "one\n"})
        self.check_out("repository: acme/lib, fetch-depth: 0",
                       "echo $(cat file; git branch --show-current; git rev-list --count @; git rev-parse origin/main); exit 1")
        wanted = [f"one main 2 {commit}"]
        self.fail_and_rerun(lambda: self.publish("acme/lib", {"file": "two\n"}, "git reset $(git commit-tree @: -m New)"), wanted)
        self.server.down = True
        self.wfrun("rerun", status=1)
        self.assertEqual(self.trace(), wanted * 2)

    def test_an_annotated_tag_stays_what_it_was(self):
        for depth in (1, 0):
            self.publish("acme/lib", {"file": "one\n"}, "git tag -fa v1 -m One")
            self.check_out(f"repository: acme/lib, ref: v1, fetch-depth: {depth}", "cat file; git describe; exit 1")
            self.fail_and_rerun(lambda: self.publish("acme/lib", {"file": "two\n"}, "git tag -fa v1 -m Two"), ["one", "v1"])

    def test_a_tag_and_a_branch_with_one_name(self):
        self.publish_action("acme/tool", "tag")
        self.publish_action("acme/tool", "branch", "git branch v1")
        self.yaml_steps("""
            - uses: acme/tool@v1
            - {uses: actions/checkout@v4, with: {repository: acme/tool, ref: v1}}
            - uses: ./
            - run: exit 1""")
        self.fail_and_rerun(lambda: self.publish_action("acme/tool", "moved"), ["tag", "branch"])

    def test_a_merge(self):
        self.branch_off()
        self.check_out("merge: main", "cat file; exit 1")
        self.fail_and_rerun(lambda: self.publish("example/project", {"file": "two\n"}), ["one"])

    def test_a_merge_of_the_users_own_base_once_the_server_is_back(self):
        self.branch_off()
        self.check_out("merge: main", "cat file; exit 1")
        self.fail_and_rerun(self.move_own_main, ["old"], "--offline")
        self.server.down = True
        self.fail_and_rerun(lambda: setattr(self.server, "down", False), ["two"])

    def test_a_branch_of_the_users_own_repository(self):
        self.branch_off()
        self.check_out("ref: main", "cat file; git branch --show-current; exit 1")
        self.fail_and_rerun(self.move_own_main, ["old", "main"])

    def test_a_branch_that_is_merged_and_checked_out_in_a_repository_without_a_remote(self):
        self.branch_off()
        self.sh("git remote remove origin")
        self.yaml_steps("""
            - {uses: actions/checkout@v4, with: {merge: main, path: merged}}
            - {uses: actions/checkout@v4, with: {ref: main, path: base}}
            - run: exec >> $TRACE; cat merged/file base/file; git -C base branch --show-current; exit 1""")
        self.fail_and_rerun(self.move_own_main, ["old", "old", "main"])

    def test_a_branch_that_the_user_has_made_since(self):
        self.branch_off()
        self.publish("example/project", {}, "git branch fresh")
        self.check_out("ref: fresh", "cat file; exit 1")
        self.fail_and_rerun(lambda: self.sh("git branch fresh"), ["one"])
