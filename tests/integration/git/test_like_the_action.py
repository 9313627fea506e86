"""A checkout's .git. The expected values are what actions/checkout 4.4.0 and 7.0.1 leave, with git 2.39."""

import json

from git_server import RemoteCase

REFS = "git for-each-ref --format='%(refname:lstrip=1)%(if)%(*objectname)%(then)^%(end)' | xargs"
COMMITS = "git log --all --format=%s | sort | xargs"
FORK = {"id": 2, "full_name": "other/project"}


class LikeTheAction(RemoteCase):
    def use(self, version, inputs, script):
        self.yaml_steps(f"- {{uses: actions/checkout@{version}, with: {{{inputs}}}}}\n"
                        f"- run: {json.dumps('exec >> $TRACE; ' + script)}")

    def make_history(self):
        self.sh("""echo ci.yml > .gitignore; git add .gitignore
                   for n in 1 2 3; do git commit -q --allow-empty -m c$n; git tag -am $n v$n; done
                   git tag v1-light v1^{}; git branch main-old v1; git commit -q --allow-empty -m c4""")

    def test_tags_and_branches_follow_the_release(self):
        self.make_history()
        main = "heads/main remotes/origin/main"
        for version, inputs, refs, commits in (
                ("v4", "fetch-tags: true", main, "c4"),
                ("v6.0.1", "fetch-tags: true, fetch-depth: 2", f"{main} tags/v3^", "c3 c4"),
                ("v6.0.2", "fetch-tags: true", f"{main} tags/v1^ tags/v1-light tags/v2^ tags/v3^", "c1 c2 c3 c4"),
                ("v7", "ref: main", f"{main} remotes/origin/main-old", "c1 c4"),
                ("v7", "ref: refs/heads/main", main, "c4"),
                ("v4", "ref: v1", "tags/v1^ tags/v1-light", "c1"),
                ("v4", "ref: '${{ github.event.before }}', fetch-tags: true", "", "c3")):
            with self.subTest(version=version, inputs=inputs):
                self.use(version, inputs, f"{REFS}; {COMMITS}")
                self.run_it(trace=[refs, commits])

    def test_older_releases_lose_the_annotation_of_the_runs_own_tag(self):
        self.make_history()
        self.sh("git checkout -q v3")
        for version, inputs, kind in (("v4", "", "commit"), ("v4", "fetch-depth: 0", "commit"), ("v4", "ref: v3", "tag"),
                                      ("v7", "", "tag"), ("v7", "fetch-tags: true", "tag")):
            self.use(version, inputs, "git cat-file -t v3")
            self.run_it(trace=[kind])
        self.use("v4", "fetch-tags: true", ":")
        self.run_it(status=1, has=["before v6.0.2 fails with fetch-tags in a run on a tag"])

    def test_origin_has_no_stash_notes_or_other_remotes(self):
        self.make_history()
        self.sh("""git notes add -m note; echo more >> .gitignore; git stash -q; git update-ref refs/remotes/fork/theirs v1^{}
                   git update-ref refs/remotes/origin/a/b v1^{}; git branch a; git tag -d $(git tag)""")
        self.use("v7", "fetch-depth: 0", REFS)
        self.run_it(trace=["heads/main remotes/origin/a/b remotes/origin/main remotes/origin/main-old"])

    def test_origin_is_the_servers_address(self):
        for url, inputs, wanted in (("ssh://git@git.example.com:22/team/tool.git", "", "https://git.example.com/team/tool"),
                                    ("/srv/git/tool", "", "https://github.com/local/repo"),
                                    ("https://github.com/team/tool", "ssh-key: key", "git@github.com:team/tool.git")):
            self.sh(f"git remote set-url origin {url}")
            self.use("v7", inputs, "git remote get-url origin")
            self.run_it(trace=[wanted])

    def test_cone_mode_takes_folders_and_refuses_patterns(self):
        self.sh("mkdir -p a/b/c a/d e f; touch top a/1 a/b/2 a/b/c/3 a/d/4 e/5 f/6")
        self.use("v7", 'sparse-checkout: "a/b/c\\na/b\\ne/"', "xargs < .git/info/sparse-checkout; find */ -type f | sort | xargs")
        self.run_it(trace=["/* !/*/ /a/ !/a/*/ /a/b/ /e/", "a/1 a/b/2 a/b/c/3 e/5"])
        for line in ("/a", "a/*", "!a"):
            self.use("v7", f"sparse-checkout: '{line}'", ":")
            self.run_it(status=1, has=[f"'{line}' is a pattern"])

    def add_submodules(self):
        self.publish("acme/deep", {"file": ""})
        add = "git -c protocol.file.allow=always submodule -q"
        self.publish("acme/lib", {"file": ""}, f"{add} add {self.hub}/acme/deep deep; git commit -qm Deep")
        self.sh(f"""git remote set-url origin {self.hub}/acme/app; {add} add --name named/lib ../lib vendor/lib
                    {add} update --init --recursive; git remote set-url origin git@github.com:acme/app.git""")

    def test_a_submodules_git_is_inside_its_parents(self):
        self.add_submodules()
        self.use("v7", "submodules: recursive, sparse-checkout: other", """cat vendor/lib/.git vendor/lib/deep/.git
                 git -C vendor/lib remote get-url origin; git status --porcelain; cp -a . ../moved; rm -rf .git
                 cd ../moved; git submodule -q foreach --recursive 'git ls-files -m; echo $displaypath'""")
        self.run_it(trace=["gitdir: ../../.git/modules/named/lib", "gitdir: ../../../.git/modules/named/lib/modules/deep",
                           "https://github.com/acme/lib", "vendor/lib", "vendor/lib/deep"])

    def test_gitmodules_decides_as_it_does_for_git(self):
        self.add_submodules()
        self.use("v7", "submodules: true, fetch-depth: 0", "git -C vendor/lib rev-list --count HEAD")
        self.run_it(trace=["2"])
        self.sh("git config -f .gitmodules submodule.named/lib.shallow true")
        self.run_it(trace=["1"])
        for change, cause in (("submodule.named/lib.update '!true'", "'update = !true', which git refuses"),
                              ("--rename-section submodule.named/lib submodule.../out", "the name '../out'"),
                              ("--remove-section submodule.../out", ".gitmodules gives it no URL")):
            self.sh(f"git config -f .gitmodules {change}")
            self.run_it(status=1, has=["submodule vendor/lib", cause])

    def test_a_forks_code_is_refused_since_the_guards_releases(self):
        self.sh("echo ci.yml > .gitignore")
        self.commit()
        head = self.sh("git rev-parse HEAD").strip()
        self.write("../pull_request_target", json.dumps({"pull_request": {"head": {"repo": FORK}}}))
        self.write("../workflow_run", json.dumps(
            {"workflow_run": {"event": "pull_request", "head_repository": FORK, "head_sha": head}}))
        for event, version, inputs, is_refused in (
                ("pull_request_target", "v7", "", False),
                ("pull_request_target", "v7", "ref: main", False),
                ("pull_request_target", "v7", "repository: Other/Project", True),
                ("pull_request_target", "v4", "ref: refs/pull/1/merge", True),
                ("pull_request_target", "v4.3.1", "ref: refs/pull/1/merge", False),
                ("pull_request_target", "v7", "ref: refs/pull/1/head, allow-unsafe-pr-checkout: true", False),
                ("workflow_run", "v7", f"ref: '{head}'", True)):
            with self.subTest(event=event, version=version, inputs=inputs):
                self.use(version, inputs, ":")
                output = self.run_it("--event", event, "--payload", f"../{event}", status=int(is_refused))
                self.assertEqual("set allow-unsafe-pr-checkout" in output, is_refused)
        self.write("../own", '{"repository": {"id": 1}}')
        self.use("v7", "ref: refs/pull/1/head", ":")
        self.run_it("--event", "pull_request_target", "--payload", "../own")
