"""Checkouts, actions and workflows from other repositories."""

import json
import re
import subprocess

import boxes
from git_server import RemoteCase
from harness import WFRUN

ADD_SUBMODULE = "git -c protocol.file.allow=always submodule -q add ../{0} {0}; git commit -qm Submodule"


class Checkout(RemoteCase):
    def test_branches_tags_commits_and_pull_requests(self):
        first = self.publish("acme/lib", {"file": "one\n"}, "git tag -a v1 -m One; git branch old")
        self.publish("acme/lib", {"file": "pull\n"}, "git update-ref refs/pull/7/merge HEAD; git reset -q --hard HEAD~")
        self.publish("acme/lib", {"file": "two\n"})
        for ref, wanted in (("", "two [main] 1"), ("old", "one [old] 1"), ("v1", "one [] 1 v1"), (first, "one [] 1"),
                            ("refs/pull/7/merge", "pull [] 1"), (first[:9], "one [] 1"), ("refs/heads/main", "two [main] 1")):
            self.check_out(f"repository: acme/lib, ref: '{ref}', path: lib",
                           """cd lib; git status --porcelain; git fsck --no-dangling 2>&1
                echo $(cat file) [$(git branch --show-current)] $(git rev-list --count HEAD) $(git tag)""")
            self.run_it(trace=[wanted])
        self.check_out("repository: acme/lib, ref: mian", ":")
        self.run_it(status=1, has=["acme/lib: it has no branch, tag or commit 'mian' (did you mean 'main'?)"])

    def test_depth_tags_and_sparseness(self):
        for number in "123":
            self.publish("acme/lib", {"in/file": number, "out/file": number}, f"git tag v{number}; git branch b{number}")
        look = "echo $(git rev-list --count HEAD) $(git tag) $(git branch -r) $(ls)"
        for inputs, wanted in (("sparse-checkout: in", "1 origin/main in"),
                               ("fetch-depth: 2, fetch-tags: true", "2 v2 v3 origin/main in out"),
                               ("fetch-depth: 0", "3 v1 v2 v3 origin/b1 origin/b2 origin/b3 origin/main in out")):
            self.check_out(f"repository: acme/lib, {inputs}", look)
            self.run_it(trace=[wanted])

    def test_a_job_can_deepen_its_checkout(self):
        server = self.serve()
        for number in "123":
            self.publish("acme/lib", {"file": number})
        self.check_out("repository: acme/lib", "git fetch -q --unshallow; git rev-list --count HEAD")
        self.run_it("--host-port", server.url.rpartition(":")[2], trace=["3"])

    def test_later_runs_only_update_and_follow_a_forced_push(self):
        server = self.serve()
        self.publish("acme/lib", {"file": "one\n"}, "git branch a")
        self.check_out("repository: acme/lib, fetch-depth: 0", "cat file; git branch -r | xargs")
        self.run_it(trace=["one", "origin/a origin/main"])
        self.run_it(trace=["one", "origin/a origin/main"])
        self.assertEqual(server.requests.count("pack"), 1)
        self.publish("acme/lib", {"file": "two\n"},
                     "git reset -q $(git commit-tree HEAD: -m New); git branch -D a; git branch a/b")
        self.run_it(trace=["two", "origin/a/b origin/main"])

    def test_a_ref_means_one_commit_for_the_whole_run_which_records_it(self):
        commit = self.publish("acme/lib", {"file": "one\n"})
        self.function(f"""note(ctx:checkout({{ repository = "acme/lib", ref = "main" }}))
            ctx:sh("cd {self.hub}/acme/lib; git commit -q --allow-empty -m Later")
            note(ctx:checkout({{ repository = "acme/lib", fetch_depth = 0 }}))""")
        self.run_it("--inherit-env", trace=[f"{commit} refs/heads/main"] * 2)
        recorded = self.json("show")["remotes"][0]
        self.assertEqual([recorded[key] for key in ("url", "name", "commit")], [f"file://{self.hub}/acme/lib", "main", commit])

    def test_submodules_are_fetched_to_the_depth_that_is_asked_for(self):
        self.serve()
        self.publish("acme/inner", {"file": "inner\n"})
        self.publish("acme/outer", {"file": "outer\n"}, ADD_SUBMODULE.format("inner"))
        self.publish("acme/top", {}, ADD_SUBMODULE.format("outer"))
        self.publish("acme/inner", {"file": "later\n"})
        for option, wanted in (("true", ["outer"]), ("recursive", ["outer", "inner"])):
            self.check_out(f"repository: acme/top, submodules: {option}",
                           "git status --porcelain; git submodule status | sed '/^ /d'; cat outer/file outer/inner/file || :")
            self.run_it(trace=wanted)

    def test_a_submodule_that_the_user_has_not_checked_out_is_fetched(self):
        server = self.serve()
        commit = self.publish("acme/inner", {"file": "inner\n"})
        self.write(".gitmodules", f'[submodule "x"]\npath = sub\nurl = {server.url}/acme/inner')
        self.sh(f"mkdir sub; git update-index --add --cacheinfo 160000,{commit},sub")
        self.check_out("submodules: true", "cat sub/file")
        self.commit()
        self.run_it(trace=["inner"])

    def test_names_from_a_workflow_stay_text(self):
        self.publish("acme/lib", {})
        mark = self.scratch / "ran"
        for inputs, cause in ((f"repository: 'ext::touch {mark}'", "is no repository"),
                              (f"repository: '--upload-pack=touch {mark}'", "is no repository"),
                              ("repository: 'ssh://-oProxyCommand=x/a'", "is no repository"),
                              ("repository: ../lib", "is no repository"),
                              (f"repository: acme/lib, ref: '--upload-pack=touch {mark}'", "not a valid name"),
                              ("repository: acme/lib, ref: 'main:refs/heads/x'", "not a valid name")):
            self.check_out(inputs, ":")
            self.run_it(status=1, has=[cause])
        self.assertFalse(mark.exists())

    def test_what_a_job_left_in_the_folder_is_neither_followed_nor_run(self):
        self.publish("acme/lib", {"sub/file": "new\n"})
        self.write("../outside/file", "precious")
        self.function(f"""ctx:checkout({{ repository = "acme/lib" }})
            ctx:sh([[rm -r sub; ln -s {self.scratch}/outside sub; echo '* filter=x' > .git/info/attributes
                     git config filter.x.smudge 'touch {self.scratch}/ran';
                     git config core.fsmonitor 'touch {self.scratch}/ran']])
            ctx:checkout({{ repository = "acme/lib", clean = false }})
            ctx:sh('test ! -L sub; cat sub/file >> "$TRACE"')""")
        self.run_it(trace=["new"])
        self.assertEqual((self.scratch / "outside/file").read_text(), "precious")
        self.assertFalse((self.scratch / "ran").exists())

    def test_a_sandboxed_job_gets_only_a_folder_that_it_sees_or_is_granted_and_cannot_write(self):
        self.publish("acme/lib", {"file": "lib\n"})
        self.sh(f"for to in {self.home}/seen ../hidden ../mounted; do git clone -q {self.hub}/acme/lib $to; done")
        self.check_out(f"repository: {self.home}/seen", "cat file")
        self.run_it("--share", str(self.home / "seen"), trace=["lib"])
        for folder, cause in (("hidden", f'repositories: ["file://{self.scratch}/hidden"]'),
                              ("mounted", "only a folder that it cannot write to")):
            self.yaml_steps(f"""
                - run: mkdir -p {self.scratch}/{folder}/.git; touch -a {self.scratch}/{folder}/.git/HEAD
                - {{uses: actions/checkout@v4, with: {{repository: 'file://{self.scratch}/{folder}'}}}}""")
            self.run_it("--mount", "../mounted", status=1, has=[cause])
            self.wfrun("fetch", "ci.yml", has=["only the job can tell"])
            self.assertEqual(list(self.state.glob(f"git/{folder}-*")), [])
        self.run_it("--isolation", "host")
        self.grant(f"file://{self.scratch}/hidden", f"file://{self.scratch}/mounted")
        self.run_it("--mount", "../mounted", status=1, has=["only a folder that it cannot write to"])
        self.check_out(f"repository: {self.scratch}/hidden", "cat file")
        self.run_it(trace=["lib"])

    def test_servers_that_know_no_depth_or_give_out_only_refs(self):
        server = self.serve()
        first = self.publish("acme/lib", {"file": "one\n"})
        self.publish("acme/lib", {"file": "two\n"}, "git clone -q --bare . ../plain; git -C ../plain update-server-info")
        server.old_protocol = True
        self.check_out(f"repository: acme/lib, ref: '{first}'", "cat file")
        self.run_it(trace=["one"])
        self.check_out(f"repository: acme/lib, ref: '{'1' * 40}'", ":")
        self.run_it(status=1, has=["no branch, tag or commit"])
        server.dumb = True
        self.check_out("repository: acme/plain", "cat file")
        self.run_it(trace=["two"])


class Own(RemoteCase):
    """The user's clone is on a topic branch, and behind its origin's main."""

    def setUp(self):
        super().setUp()
        self.publish("example/project", {"shared": "1\n2\n3\n4\n5\n", ".gitignore": ""})
        self.server = self.serve()
        self.sh(f"""git remote set-url origin {self.server.url}/example/project; git pull -q origin main; git checkout -q -b topic
                    sed -i s/1/topic/ shared; git commit -qam Topic""")
        self.base = self.publish("example/project", {"shared": "1\n2\n3\n4\nbase\n"})
        self.head = self.sh("git rev-parse HEAD").strip()

    def test_merge_takes_the_base_from_the_server_and_keeps_uncommitted_changes(self):
        self.sh("sed -i s/3/edited/ shared")
        self.check_out("merge: main",
                       "xargs < shared; git branch --show-current; git rev-parse HEAD^^ HEAD^2 | xargs; git status --porcelain")
        listing = "find .git -printf '%p %s %T@\\n' | sort"
        before = self.sh(listing)
        self.run_it(trace=["topic 2 edited 4 base", "topic", f"{self.head} {self.base}"])
        self.assertEqual(self.sh(listing), before)

    def test_a_pull_requests_merge_commit_is_the_same_in_every_job(self):
        self.steps("""wf.checkout({ merge = true }), wf.step({ run = 'git log -1 --format="%H %P" >> "$TRACE"' })""",
                   "shards = 2,")
        self.commit()
        self.head = self.sh("git rev-parse HEAD").strip()
        self.run_it("--event", "pull_request")
        self.assertEqual(self.trace()[0], self.trace()[1])
        self.assertEqual(self.trace()[0].split()[1:], [self.base, self.head])

    def test_a_conflict_names_its_files(self):
        self.publish("example/project", {"shared": "clash\n", "both": "theirs\n"})
        self.write("both", "ours\n")
        self.check_out("merge: main", ":")
        self.commit()
        self.run_it(status=1, has=["merging main with topic gives a conflict in both, shared"])

    def test_merge_from_another_repository_fast_forwards(self):
        self.sh(f"git clone -q {self.hub}/example/project {self.hub}/up/project")
        newer = self.publish("up/project", {"shared": "up\n"}, "git branch develop")
        self.check_out("repository: example/project.git, merge: develop, merge-repository: up/project", "git rev-parse HEAD")
        self.run_it(trace=[newer])

    def test_a_ref_that_the_clone_lacks_comes_from_its_remote(self):
        self.publish("example/project", {"shared": "new\n"}, "git branch fresh")
        self.check_out("ref: fresh", "cat shared")
        self.run_it(trace=["new"])

    def test_a_branch_of_the_clone_means_one_commit_for_the_whole_run(self):
        self.function(f"""note((ctx:checkout({{ ref = "main" }})))
            ctx:sh("git -C {self.repo} branch -f main topic") note((ctx:checkout({{ ref = "main" }})))""")
        commit = self.sh("git rev-parse main").strip()
        self.run_it(trace=[commit] * 2)
        self.assertEqual([(seen["url"], seen["commit"], seen["own"]) for seen in self.json("show")["remotes"]],
                         [(".", commit, True)])

    def test_ref_fetches_into_the_mirror(self):
        self.yaml_steps("- {uses: actions/checkout@v4, with: {fetch-depth: 0}}\n"
                        "- run: echo $GITHUB_REF $GITHUB_SHA $(git rev-list --count HEAD) >> $TRACE")
        newest = self.publish("example/project", {"ci.yml": (self.repo / "ci.yml").read_text()})
        tracked = self.sh("git rev-parse origin/main")
        self.run_it("--ref", "origin/main", trace=[f"refs/heads/main {newest} 3"])
        self.assertEqual(self.sh("git rev-parse origin/main"), tracked)
        self.run_it("--ref", "origin/nothing", status=2, has=["no branch, tag or commit 'nothing'"])
        self.server.down = True
        self.run_it("--ref", "origin/main", trace=[f"refs/heads/main {newest} 3"], status=3,
                    has=["stored copy of main stands in", "Next: wfrun rerun 2 --ref origin/main\n"])
        self.wfrun("rerun", "--failed", status=3, has=[f"an older commit, {newest[:12]}, was tested"])
        self.server.down = False
        newest = self.publish("example/project", {})
        self.sh("git fetch -q")
        self.run_it("--ref", "origin/main", "--offline", trace=[f"refs/heads/main {newest} 4"])

    def test_ref_runs_the_servers_merge_commit_of_a_pull_request(self):
        self.yaml_steps("- run: echo $GITHUB_REF ${{ github.event.pull_request.head.sha }} >> $TRACE")
        self.commit()
        self.publish("example/project", {}, f"""git checkout -q --detach; git pull -q --no-rebase --no-edit {self.repo} topic
                                                git update-ref refs/pull/7/merge HEAD""")
        self.run_it("--ref", "refs/pull/7/merge", "--event", "pull_request",
                    trace=["refs/pull/7/merge " + self.sh("git rev-parse HEAD").strip()])

    def test_the_users_own_base_stands_in_for_an_unreachable_one(self):
        self.server.down = True
        self.check_out("merge: main", "xargs < shared")
        self.run_it(trace=["topic 2 3 4 5"], status=3,
                    has=["main was not fetched, so your repository's own", "Next: wfrun rerun 1 --current\n"])
        self.run_it("--offline", trace=["topic 2 3 4 5"])
        self.server.down = False
        self.wfrun("rerun", "1", "--current")
        self.assertEqual(self.trace()[-1], "topic 2 3 4 base")

    def test_a_base_that_only_the_user_has_is_not_stale(self):
        self.sh("git branch mine main")
        self.check_out("merge: mine", "xargs < shared")
        self.run_it(trace=["topic 2 3 4 5"])


class Actions(RemoteCase):
    def test_an_action_runs_its_stages_and_cannot_spoil_the_stored_copy(self):
        note = "require('fs').appendFileSync(process.env.TRACE, '%s\\n');"
        commit = self.publish("acme/tool", {
            "sub/action.yml": "runs: {using: node20, pre: pre.js, main: main.js, post: post.js}",
            "sub/pre.js": note % "pre", "sub/post.js": note % "post",
            "sub/main.js": note % "main" + "require('fs').writeFileSync(__filename, 'process.exit(1)')"}, "git tag v1")
        self.publish("acme/outer", {"action.yml": "runs: {using: composite, steps: [{uses: acme/tool/sub@v1}]}"},
                     "git branch rel/v2")
        self.yaml_steps("- run: echo first >> $TRACE\n- uses: acme/outer@rel/v2")
        for _ in range(2):
            self.run_it(trace=["pre", "first", "main", "post"], has=[f"acme/tool@v1 is {commit}"])

    def test_an_images_own_user_can_use_an_action_and_a_checkout(self):
        self.wfrun("images", "import", boxes.archive("app"))
        self.trace_file.chmod(0o666)
        self.publish_action("acme/tool", "tool")
        self.yaml_steps("""
            - run: mkdir mine; touch mine/file
            - uses: acme/tool@v1
            - {uses: actions/checkout@v4, with: {repository: acme/tool}}
            - run: touch action.yml .git/new; cat .git/objects/pack/* > /dev/null; ls >> $TRACE""")
        self.run_it("-P", "ubuntu-latest=app:1", trace=["tool", "action.yml"])

    def test_a_moved_tag_is_followed_and_a_commit_needs_no_server(self):
        server = self.serve()
        first = self.publish_action("acme/tool", "one")
        self.yaml_steps("- uses: acme/tool@v1")
        self.run_it(trace=["one"])
        self.publish_action("acme/tool", "two")
        self.run_it(trace=["two"])
        server.requests.clear()
        self.yaml_steps(f"- uses: acme/tool@{first}")
        self.run_it(trace=["one"])
        self.assertEqual(server.requests, [])

    def test_a_called_workflow_finds_its_own_repositorys_files(self):
        self.publish_action("acme/far", "own-action", ":")
        self.publish("acme/far", {
            ".github/workflows/outer.yml": "on: workflow_call\njobs: {inner: {uses: ./.github/workflows/inner.yml}}",
            ".github/workflows/inner.yml": "on: workflow_call\njobs: {j: {runs-on: linux, steps: [{uses: $/}, "
                                           "{run: 'echo ${{ job.workflow_ref }} >> $TRACE'}]}}"}, "git tag v1")
        self.yaml("call: {uses: acme/far/.github/workflows/outer.yml@v1}")
        self.wfrun("plan", "ci.yml", has=["fetching"])
        self.assertEqual(self.json("plan", "ci.yml")["jobs"][0]["jobs"][0]["id"], "call/inner")
        self.run_it("-j", "call/inner/j", trace=["own-action", "acme/far/.github/workflows/inner.yml@refs/tags/v1"])

    def test_a_called_workflow_that_is_not_to_be_had_stops_the_run_unless_it_is_left_out(self):
        server = self.serve()
        self.publish("acme/far", {"bad.yml": "on: workflow_call\njobs: {j: {stesp: []}}", "w.lua": "error('loaded')"},
                     "ln -s /etc/passwd link.yml; git add -A; git commit -qm Link; git tag v1")
        for uses, cause in (("w.yml@v9", "no branch, tag or commit 'v9'"), ("bad.yml@v1", "acme/far@v1/bad.yml:2:"),
                            ("link.yml@v1", "does not exist"), ("../../w.yml@v1", "leads out"), ("w.lua@v1", "--allow lua")):
            self.yaml(f"call: {{uses: acme/far/{uses}}}\nother: {{runs-on: linux, steps: [{{run: echo ran >> $TRACE}}]}}")
            self.run_it(status=2, has=[cause], trace=[])
        server.requests.clear()
        self.run_it("-j", "other", trace=["ran"])
        self.run_it("--stub", "job:call", trace=["ran"])
        self.assertEqual(server.requests, [])

    def test_check_and_convert_open_no_connection_but_read_what_is_stored(self):
        server = self.serve()
        self.publish_action("acme/tool", "one")
        self.yaml_steps("- {uses: acme/tool@v1, with: {colour: red}}")
        self.assertEqual(self.wfrun("check", "ci.yml"), "")
        self.wfrun("convert", "ci.yml")
        self.assertEqual((server.requests, self.state.exists()), ([], False))
        self.wfrun("fetch", "ci.yml")
        self.wfrun("check", "ci.yml", status=1, has=["has no input 'colour'"])


class Faults(RemoteCase):
    def setUp(self):
        super().setUp()
        self.server = self.serve()
        self.publish("acme/lib", {"file": "one\n"}, "seq 50000 | shuf > big; git add big; git commit -qm Big")
        self.check_out("repository: acme/lib", "cat file")

    def test_passing_faults_are_retried(self):
        self.server.faults = [429, 500, "cut"]
        self.run_it(trace=["one"], has=["trying again"])

    def test_lasting_faults_name_their_cause_and_leave_nothing_behind(self):
        self.env["GIT_HTTP_LOW_SPEED_TIME"] = "2"
        for faults, cause in (([403], "403"), ([404], "not found"), ([500] * 3, "500"), (["cut"] * 3, "no copy is stored"),
                              (["stall"], "stalled|too slow")):
            self.server.faults = faults
            self.assertRegex(self.run_it(status=1, trace=[], has=["/acme/lib: "]), cause)
        del self.env["GIT_HTTP_LOW_SPEED_TIME"]
        self.run_it("--offline", status=2)
        self.run_it(trace=["one"])

    def test_the_stored_copy_stands_in_for_a_server_that_is_down_but_not_for_one_that_refuses(self):
        self.run_it()
        path = self.mirror("lib") / "wfrun.json"
        record = json.loads(path.read_text())
        record["refs"]["refs/heads/main"]["checked"] -= 3 * 86400000
        path.write_text(json.dumps(record))
        self.publish("acme/lib", {"file": "two\n"})
        self.server.faults = ["cut"] * 3
        self.run_it(trace=["one"], status=3, has=["3 days old"])
        self.server.faults = [403]
        self.run_it(status=1, trace=[])
        self.server.down = True
        self.run_it(trace=["one"], status=3, has=["cannot be reached", "3 days old"])

    def test_a_stalled_transfer_can_be_cancelled(self):
        self.server.faults = ["stall"]
        run = self.start()
        self.wait_until(lambda: self.server.requests, "git has connected")
        self.interrupt(run)
        self.assertEqual(subprocess.run(["pgrep", "-f", re.escape(self.server.url + "/")]).returncode, 1)
        self.run_it(trace=["one"])

    def test_a_damaged_mirror_is_set_aside_and_fetched_again(self):
        self.run_it()
        for damage in ("truncate -s 100 objects/pack/*.pack", "rm -r objects", "rm objects/pack/*.idx",
                       "echo rubbish | dd of=$(echo objects/pack/*.pack) bs=1 seek=50000 conv=notrunc"):
            self.sh(f"cd {self.mirror('lib')}; chmod -R u+w .; {damage}")
            self.run_it(trace=["one"], has=["was damaged, and is set aside"])
        self.sh(f"cd {self.mirror('lib')}; for name in wfrun.json config HEAD; do echo '[' > $name; done; touch shallow.lock")
        self.publish("acme/lib", {"file": "two\n"})
        self.run_it(trace=["two"])
        self.sh(f"cd {self.mirror('lib')}; rm objects/pack/*")
        self.run_it("--offline", status=2, has=[f"the mirror {self.mirror('lib')} is damaged"])

    def test_a_newer_format_is_left_alone(self):
        self.run_it()
        (self.mirror("lib") / "wfrun.json").write_text('{"format": 2}')
        self.run_it(status=1, has=["written by a newer wfrun"])

    def test_many_processes_share_one_mirror(self):
        runs = [subprocess.Popen([WFRUN, *self.run_words()], cwd=self.repo, env=self.env, stdout=subprocess.DEVNULL)
                for _ in range(8)]
        self.assertEqual([run.wait(120) for run in runs], [0] * 8)
        self.assertEqual((self.trace(), self.server.requests.count("pack")), (["one"] * 8, 1))

    def test_gc_spares_a_mirror_that_a_run_uses(self):
        self.check_out("repository: acme/lib",
                       "echo waiting; until grep -q go $TRACE; do sleep 0.02; done; git cat-file -p HEAD:file")
        run = self.start()
        self.wait_for("waiting")
        self.wfrun("gc", "--all")
        with self.trace_file.open("a") as trace:
            trace.write("go\n")
        self.assertEqual((run.wait(60), self.trace()[-1]), (0, "one"))
        self.wfrun("gc", "--all")
        self.assertEqual([path.name for path in (self.state / "git").iterdir()], ["locks"])

    def test_a_full_disk_is_an_error_and_leaves_a_usable_mirror(self):
        if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
            self.skipTest("this machine allows no user namespace, which a small file system needs")
        (self.state / "git").mkdir(parents=True)
        self.write("../script", f"""mount -t tmpfs -o size=96k none {self.state}/git
            "$WFRUN" ci.yml --isolation host --env TRACE || echo "status $?"
            mount -o remount,size=10m {self.state}/git
            "$WFRUN" ci.yml --isolation host --env TRACE""")
        self.assertRegex(self.sh("unshare -rm bash -e ../script"), "(?s)No space left.*status 1")
        self.assertEqual(self.trace(), ["one"])

    def test_a_pools_workers_check_out_side_by_side(self):
        self.function("""ctx:each({ "a", "b", "c", "d" }, { workers = 4 }, function(worker, path)
            worker:checkout({ repository = "acme/lib", path = path }) end) ctx:sh('cat ?/file >> "$TRACE"')""")
        self.run_it(trace=["one"] * 4)
