"""A checkout that wants more history than a shallow clone or a bundle has."""

from git_server import RemoteCase

HISTORY = "git rev-list --count HEAD; git rev-parse --is-shallow-repository; git fsck --no-dangling"
REFS = "; git describe --abbrev=0; git for-each-ref --format='%(refname:short)' refs/remotes | xargs"


class ShortHistory(RemoteCase):
    def setUp(self):
        super().setUp()
        self.server = self.serve()
        self.url = f"{self.server.url}/example/project"
        self.publish("example/project", {"file": "1"}, "git tag -am One v1; git branch other")
        for text in "234":
            self.publish("example/project", {"file": text})
        self.sh(f"rm -rf .git; git clone -q --depth 2 {self.url} .")

    def test_the_rest_comes_from_the_mirror(self):
        self.check_out("fetch-depth: 0", HISTORY + REFS)
        self.commit()
        self.write("file", "edited")
        self.run_it(trace=["6", "false", "v1", "origin/main origin/other"])
        self.server.down = True
        self.run_it(trace=["6", "false", "v1", "origin/main origin/other"])
        self.assertEqual(self.sh("git rev-list --count HEAD; git tag"), "3\n")

    def test_only_a_depth_past_the_end_asks_the_server(self):
        self.server.requests.clear()
        self.check_out("fetch-depth: 3", HISTORY)
        self.run_it(trace=["3", "true"])
        self.assertEqual(self.server.requests, [])
        self.check_out("fetch-depth: 4", HISTORY)
        self.run_it(trace=["4", "true"])

    def test_without_the_server_the_run_is_incomplete_until_it_is_repeated(self):
        self.check_out("fetch-depth: 0", HISTORY)
        self.server.down = True
        self.run_it(status=3, trace=["3", "true"], has=["less history than on GitHub", "Next: wfrun rerun 1 --failed"])
        self.assertEqual([item["kind"] for item in self.json("show")["missing"]], ["short_history"])
        self.server.down = False
        self.run_it("--offline", status=3)
        self.wfrun("rerun", "1", "--failed")
        self.assertEqual(self.trace()[-2:], ["5", "false"])

    def test_fetch_gets_it_for_an_offline_run(self):
        self.check_out("fetch-depth: 0", HISTORY)
        self.wfrun("fetch", "ci.yml")
        self.server.down = True
        self.run_it("--offline", trace=["5", "false"])

    def test_a_remote_that_is_shallow_too_is_not_enough(self):
        self.sh(f"cd {self.hub}/example; mv project whole; git clone -q --depth 3 file://$PWD/whole project")
        self.check_out("fetch-depth: 0", HISTORY)
        self.run_it(status=3, trace=["4", "true"])

    def test_a_shallow_submodule(self):
        for text in "123":
            self.publish("example/part", {"file": text})
        self.sh(f"git fetch -q --unshallow; git submodule add -q --depth 1 {self.server.url}/example/part part")
        self.check_out("fetch-depth: 0, submodules: true", "cd part; " + HISTORY)
        self.commit()
        self.server.down = True
        self.run_it(status=3, trace=["1", "true"], has=["in part, the commits before"])
        self.server.down = False
        self.run_it(trace=["3", "false"])

    def test_a_bundle_without_its_history(self):
        self.sh("git fetch -q --unshallow")
        self.yaml_steps("- {uses: actions/checkout@v4, with: {fetch-depth: 0}}\n- run: echo $(git rev-list --count HEAD) commits")
        self.sh(f"git add -A; git commit -qm Workflow; git push -q {self.hub}/example/project HEAD:refs/heads/topic")
        self.wfrun("ci.yml", has=["| 5 commits"])
        self.wfrun("bundle", "-o", "../plain.tar")
        self.wfrun("bundle", "--history", "-o", "../whole.tar")
        self.server.down = True
        self.wfrun("replay", "../whole.tar", has=["| 5 commits"])
        self.wfrun("replay", "../plain.tar", status=3, has=["| 1 commits", "wfrun bundle --history"])
        self.server.down = False
        self.wfrun("replay", "../plain.tar", has=["| 5 commits"])
