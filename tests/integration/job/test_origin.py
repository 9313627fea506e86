"""A checkout's `origin`: the run answers fetches, and holds pushes unless the job is trusted or the run publishes."""

import json
import textwrap

from git_server import RemoteCase

IDENTITY = "git config user.name Job; git config user.email job@example.com"
NEW_COMMIT = "git commit -q --allow-empty -m Made"


class OriginCase(RemoteCase):
    """The user's remote is example/project on a server that wants a password, which their git has stored."""

    def setUp(self):
        super().setUp()
        self.server = self.serve(password="made-up-password", as_hub=False)
        self.env.pop("WFRUN_GITHUB_SERVER")
        self.url, self.remote = f"{self.server.url}/example/project", self.hub / "example/project"
        self.write("file", "first\n")
        self.write(".gitignore", "ci.*\n")
        self.commit()
        self.sh(f"""git init -q --bare -b main {self.remote}; git -C {self.remote} config http.receivepack true
                    git config --global credential.helper store
                    echo {self.server.url.replace("://", "://me:made-up-password@")} > ~/.git-credentials
                    git config remote.origin.url {self.url}.git
                    git config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'
                    git push -q origin main main:pages""")
        self.first = self.rev("HEAD")
        self.server.requests.clear()
        self.server.logins.clear()

    def rev(self, name):
        return self.sh(f"git rev-parse {name}").strip()

    def remote_refs(self):
        return dict(line.split() for line in self.sh(
            f"git -C {self.remote} for-each-ref --format='%(refname:short) %(objectname)'").splitlines())

    def script(self, text):
        return f"exec >> $TRACE; {IDENTITY}\n{textwrap.dedent(text)}"

    def yaml_job(self, text, inputs=""):
        self.yaml_steps(f"- {{uses: actions/checkout@v4, with: {{{inputs}}}}}\n- run: {json.dumps(self.script(text))}")

    def lua_job(self, text, keys=""):
        self.steps(f"wf.checkout({{ fetch_depth = 0 }}), wf.step({{ run = [==[{self.script(text)}]==] }})", keys)

    def writes(self):
        return [(write["description"].split()[-1], write["sent"]) for write in self.json("show")["writes"]]


class Fetches(OriginCase):
    def test_origin_has_githubs_address_and_the_users_branches_and_tags(self):
        self.sh(f"git tag -a v1 -m One; git branch local; git checkout -qb topic; {NEW_COMMIT}; {NEW_COMMIT}")
        self.yaml_job("""
            git remote -v
            git ls-remote --refs origin | cut -f2 | xargs
            git rev-list --count HEAD; git fetch -q --unshallow --tags origin; git rev-list --count HEAD
            git rev-parse origin/topic origin/pages; git describe --abbrev=0""")
        expected = [f"origin\t{self.url} (fetch)", f"origin\t{self.url} (push)",
                    "refs/heads/local refs/heads/main refs/heads/pages refs/heads/topic refs/tags/v1",
                    "1", "3", self.rev("HEAD"), self.first, "v1"]
        for isolation in ("sandbox", "host"):
            self.run_it("--isolation", isolation, "--offline", trace=expected)
        self.assertEqual(self.server.requests, [])

    def test_the_runs_branch_has_the_uncommitted_work_and_a_pull_request_its_refs(self):
        self.sh(f"git checkout -qb topic; {NEW_COMMIT}; echo edited > file")
        self.yaml_job("""
            git fetch -q origin topic refs/pull/1/head:head refs/pull/1/merge:merge
            git show origin/topic:file; test $(git rev-parse head) = $(git rev-parse origin/topic)
            test $(git rev-parse merge) = $GITHUB_SHA; git remote get-url --push origin""")
        self.run_it("--event", "pull_request", trace=["edited", self.url])

    def test_a_commit_can_be_fetched_by_its_id_whichever_protocol_git_asks_for(self):
        self.sh(f"{NEW_COMMIT}; {NEW_COMMIT}")
        wanted = self.rev("HEAD^")
        for version in (0, 2):
            self.yaml_job(f"git -c protocol.version={version} fetch -q --depth 1 origin {wanted}; git rev-parse FETCH_HEAD")
            self.run_it(trace=[wanted])

    def test_it_needs_neither_the_jobs_variables_nor_its_proxy(self):
        self.yaml_job("""
            env -i PATH=/usr/bin:/bin git ls-remote origin pages | cut -f1
            mkdir inner; cd inner
            http_proxy=http://127.0.0.1:1 git -c http.proxy=http://127.0.0.1:1 -c 'http.extraheader=Authorization: other' \\
              -c url.ssh://git@127.0.0.1:1/.insteadOf=$GITHUB_SERVER_URL/ ls-remote origin pages | cut -f1""")
        self.run_it(trace=[self.first] * 2)

    def test_a_job_learns_nothing_of_the_stash_and_gets_no_file_of_the_store(self):
        self.sh("echo private > file; git stash -q; git gc -q")
        self.yaml_job("""
            for path in 'info/refs?service=git-upload-pack' 'info/refs?service=git-receive-pack' info/refs HEAD \\
                objects/info/alternates objects/info/packs ../git/HEAD sent/git-receive-pack; do
              curl -sS --path-as-is -H 'Authorization: Bearer ${{ github.token }}' "${GITHUB_API_URL%/api/v3}/git/$path" \\
                -w '\\n%{http_code}\\n' | tr -d '\\0'
            done""")
        self.run_it()
        self.assertEqual([line for line in self.trace() if len(line) == 3], ["200"] * 2 + ["501"] * 6)
        self.assertNotIn(self.rev("stash"), self.trace_file.read_text())

    def test_a_commit_that_no_ref_leads_to_cannot_be_fetched(self):
        self.sh("echo private > file; git stash -q")
        self.yaml_job(f"git fetch -q origin {self.rev('stash')} 2>/dev/null || echo refused")
        self.run_it(trace=["refused"])

    def test_a_history_that_the_user_lacks_is_not_passed_off_as_whole(self):
        self.sh(f"{NEW_COMMIT}; git rev-parse HEAD > .git/shallow")
        self.yaml_job("git fetch -q origin pages; git fetch -q --unshallow origin 2>/dev/null || echo refused")
        self.run_it(trace=["refused"], has=["a fetch from origin may lack commits", "`git fetch --unshallow` in your clone"])

    def test_a_shell_in_a_failed_job_reaches_origin_and_the_api(self):
        self.yaml_steps("""
            - uses: actions/checkout@v4
            - {run: "false", env: {TOKEN: "${{ github.token }}"}}""")
        script = 'git ls-remote origin pages; curl -fsS -u "job:$TOKEN" $GITHUB_API_URL/repos/$GITHUB_REPOSITORY/branches/pages'
        for isolation in ("sandbox", "host"):
            self.run_it("--isolation", isolation, status=1)
            self.wfrun("shell", "--", "sh", "-ec", script, has=[f"{self.first}\trefs/heads/pages", '"name":"pages"'])

    def test_a_checkout_that_is_passed_to_another_job_reaches_origin_there(self):
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              steps:
                - uses: actions/checkout@v4
                - run: tar cf ../all.tar . && mv ../all.tar .
                - {uses: actions/upload-artifact@v4, with: {name: all, path: all.tar}}
            b:
              runs-on: ubuntu-latest
              needs: a
              steps:
                - {uses: actions/download-artifact@v4, with: {name: all}}
                - run: tar xf all.tar; git ls-remote origin pages | cut -f1 >> $TRACE""")
        self.run_it("--isolation", "host", trace=[self.first])

    def test_origin_that_is_set_to_another_repository_goes_there(self):
        other = self.publish("acme/lib", {"file": "text"}, "git config receive.denyCurrentBranch ignore")
        self.yaml_job(f"""
            git remote set-url origin {self.server.url}/acme/lib; git ls-remote origin main | cut -f1
            git remote set-url origin {self.hub}/acme/lib; git push -q origin HEAD:refs/heads/copy
            git fetch origin 2>&1 | grep -o 'git config --unset remote.origin.vcs'""", "fetch-depth: 0")
        self.run_it("--isolation", "host", "--inherit-env", trace=[other, "git config --unset remote.origin.vcs"])
        self.assertEqual(self.sh(f"git -C {self.hub}/acme/lib rev-parse copy").strip(), self.first)


class HeldPushes(OriginCase):
    def test_a_push_changes_only_the_runs_copy_and_is_listed(self):
        self.yaml_job(f"""
            git checkout -q --orphan site; git commit -qm Site; git tag v2
            git push -q -f origin site:pages v2; git push -q origin :refs/heads/gone 2>/dev/null
            git push -q {self.url.replace("://", "://x-access-token:${{ github.token }}@")}.git site:refs/heads/by-url
            git push -q {self.url}.git site:refs/heads/plain
            git ls-remote --refs origin | cut -f2 | xargs""")
        self.sh("git branch gone")
        before = self.remote_refs(), self.sh("git for-each-ref; find .git/objects -type f | sort")
        for isolation in ("sandbox", "host"):
            self.run_it("--isolation", isolation, has=["to refs/heads/pages", "delete refs/heads/gone"],
                        trace=["refs/heads/by-url refs/heads/main refs/heads/pages refs/heads/plain refs/tags/v2"])
            self.assertEqual(self.writes(), [(f"refs/{name}", False) for name in
                                             ("heads/pages", "tags/v2", "heads/gone", "heads/by-url", "heads/plain")])
        self.assertEqual((self.remote_refs(), self.sh("git for-each-ref; find .git/objects -type f | sort")), before)
        self.assertEqual(self.server.requests, [])

    def test_every_form_of_the_repositorys_address_is_the_runs(self):
        self.sh("git remote set-url origin git@127.0.0.1:example/project.git")
        url = "https://127.0.0.1/example/project"
        forms = [url, f"{url}.git/", url.replace("//", "//anyone:word@"), url.upper().replace("HTTPS", "https"),
                 "git@127.0.0.1:example/project.git", "ssh://git@127.0.0.1/example/project", "second"]
        self.yaml_job(f"""
            git remote add second {url}; n=0
            for form in {" ".join(forms)}; do git push -q $form HEAD:refs/heads/form-$((n += 1)); done
            git ls-remote {url}.git 'form-*' | wc -l
            git remote remove origin; git remote add origin {url}; git push -q origin HEAD:refs/heads/again""")
        self.run_it("--isolation", "host", trace=[str(len(forms))])
        self.assertEqual([sent for _, sent in self.writes()], [False] * (len(forms) + 1))

    def test_a_push_to_another_repository_goes_there(self):
        self.sh(f"git init -q --bare {self.hub}/acme/lib; git -C {self.hub}/acme/lib config http.receivepack true")
        other = self.server.url.replace("://", "://me:made-up-password@") + "/acme/lib"
        self.yaml_job(f"git push -q {other} HEAD:refs/heads/copy", "fetch-depth: 0")
        self.run_it("--isolation", "host")
        self.assertEqual(self.sh(f"git -C {self.hub}/acme/lib rev-parse copy").strip(), self.first)

    def test_what_github_would_refuse_is_refused(self):
        self.yaml_job("""
            git checkout -q --orphan site; git commit -qm Site
            git push -q origin site:pages 2>/dev/null || echo not a fast-forward
            git push -q origin site:refs/pull/1/head 2>/dev/null || echo hidden
            git push -q origin :main 2>/dev/null || echo default branch""")
        self.run_it(trace=["not a fast-forward", "hidden", "default branch"])
        self.assertEqual(self.writes(), [])

    def test_later_jobs_of_the_run_see_a_push_and_later_runs_do_not(self):
        self.yaml(f"""
            a:
              runs-on: ubuntu-latest
              steps:
                - uses: actions/checkout@v4
                - run: |
                    {IDENTITY}; git ls-remote origin release | wc -l >> $TRACE
                    head -c 3000000 /dev/urandom > large; echo bumped > file; git add .; git commit -qm Bump; git tag v2
                    git push -q origin HEAD:refs/heads/release v2
            b:
              runs-on: ubuntu-latest
              needs: a
              steps:
                - {{uses: actions/checkout@v4, with: {{ref: release, fetch-depth: 0}}}}
                - run: (cat file; git describe --tags) >> $TRACE""")
        for _ in range(2):
            self.run_it(trace=["0", "bumped", "v2"])

    def test_a_rerun_has_the_pushes_of_the_jobs_that_it_reuses_and_no_others(self):
        self.yaml(f"""
            a:
              runs-on: ubuntu-latest
              steps:
                - uses: actions/checkout@v4
                - run: {IDENTITY}; {NEW_COMMIT}; git push -q origin HEAD:refs/heads/release :pages
            b:
              runs-on: ubuntu-latest
              needs: a
              steps:
                - {{uses: actions/checkout@v4, with: {{ref: release}}}}
                - run: |
                    (git log -1 --format=%s; git ls-remote --heads origin | cut -f2 | xargs) >> $TRACE
                    git push -q origin HEAD:refs/heads/late; false""")
        self.run_it(status=1)
        for _ in range(2):
            self.wfrun("rerun", "--failed", "--mount", str(self.trace_file), status=1)
        self.assertEqual(self.trace(), ["Made", "refs/heads/main refs/heads/release"] * 3)
        self.assertEqual([ref for ref, _ in self.writes()], [f"refs/heads/{name}" for name in ("release", "pages", "late")])

    def test_the_pushes_of_jobs_side_by_side_are_each_listed_once(self):
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              strategy: {matrix: {n: [1, 2, 3, 4]}}
              steps:
                - uses: actions/checkout@v4
                - run: git push -q origin HEAD:refs/heads/cell-${{ matrix.n }}""")
        self.run_it("--parallel", "4")
        self.assertEqual(sorted(self.writes()), [(f"refs/heads/cell-{n}", False) for n in range(1, 5)])

    def test_a_push_that_is_cut_damaged_or_too_large_changes_nothing(self):
        self.yaml_job(f"""
            {NEW_COMMIT}; line="{'0' * 40} $(git rev-parse HEAD) refs/heads/new"
            {{ printf '%04x%s0000' $((${{#line}} + 4)) "$line"; echo HEAD | git pack-objects -q --revs --stdout; }} > ../whole
            head -c -10 ../whole > ../damaged
            post() {{
              curl -s -o /dev/null -w '%{{http_code}}\\n' -H 'Authorization: Bearer ${{{{ github.token }}}}' -H Expect: \\
                -H 'Content-Type: application/x-git-receive-pack-request' \\
                "${{GITHUB_API_URL%/api/v3}}/git/git-receive-pack" "$@" || :
              git ls-remote origin new | wc -l
            }}
            post --data-binary @../whole -H 'Content-Length: 100000' --max-time 0.3
            post --data-binary @../whole -H 'Content-Length: 3000000000'
            post --data-binary @../damaged
            post --data-binary @../whole""")
        self.run_it(trace=["000", "0", "413", "0", "200", "0", "200", "1"], has=["was cut short", "larger than the limit of 2"])
        self.assertEqual(self.writes(), [("refs/heads/new", False)])


class PublishedPushes(OriginCase):
    TOKEN = ("--secret", "GITHUB_TOKEN=made-up-password")

    def test_a_push_reaches_github_only_with_a_token_and_publish(self):
        self.yaml_job("git checkout -q --orphan site; git commit -qm Site; git push -q -f origin site:pages; git rev-parse HEAD")
        before = self.remote_refs()
        self.run_it(*self.TOKEN)
        self.run_it("--publish", has=["no --secret GITHUB_TOKEN was given"])
        self.run_it("--publish", "--offline", *self.TOKEN)
        self.assertEqual((self.remote_refs(), self.server.requests), (before, []))
        self.run_it("--publish", *self.TOKEN)
        self.assertEqual(self.remote_refs()["pages"], self.trace()[0])
        self.assertEqual(self.writes(), [("refs/heads/pages", True)])
        self.assertEqual(self.server.logins, {"", "x-access-token:made-up-password"})

    def test_a_push_that_github_refuses_fails_and_is_taken_back(self):
        self.sh(f"git -C {self.remote} update-ref refs/heads/pages $(git -C {self.remote} commit-tree -m Other main^{{tree}})")
        before = self.remote_refs()
        self.yaml_job(f"""{NEW_COMMIT}
            git push -q origin HEAD:pages HEAD:refs/heads/new 2>/dev/null || git ls-remote origin pages new | xargs""")
        for token in ("made-up-password", "wrong"):
            self.run_it("--publish", "--secret", f"GITHUB_TOKEN={token}", trace=[f"{self.first} refs/heads/pages"],
                        has=[f"the push to {self.url} failed"])
            self.assertEqual((self.remote_refs(), self.writes()), (before, []))

    def test_uncommitted_work_is_held_all_the_same(self):
        self.write("file", "edited\n")
        self.yaml_job(f"""{NEW_COMMIT}; git tag -a v2 -m Two; git push -q origin v2; git push -q origin HEAD:main
                          git fetch -q origin pages; git push -q origin FETCH_HEAD:refs/heads/clean""")
        self.run_it("--publish", *self.TOKEN, has=["it holds uncommitted work"])
        self.assertEqual(self.remote_refs(), {name: self.first for name in ("main", "pages", "clean")})
        self.assertEqual(self.writes(), [("refs/tags/v2", False), ("refs/heads/main", False), ("refs/heads/clean", True)])


class TrustedPushes(OriginCase):
    def test_a_lua_job_on_the_host_pushes_to_the_users_remote_and_fetches_from_the_run(self):
        self.sh(f"{NEW_COMMIT}; git tag v1; git branch local")
        self.lua_job(f"""
            git remote get-url origin; git ls-remote origin local | wc -l
            git push -q origin main v1 :pages
            git push -q --dry-run origin HEAD:refs/heads/dry
            {NEW_COMMIT}; git push -q -u origin HEAD:refs/heads/new; git ls-remote origin new | cut -f1""")
        self.run_it()
        self.assertEqual(self.trace()[:2], [self.url, "1"])
        self.assertEqual(self.remote_refs(), {"main": self.rev("HEAD"), "v1": self.rev("HEAD"), "new": self.trace()[2]})
        self.assertIn(("refs/heads/new", True), self.writes())

    def test_gits_own_refusals_and_leases_hold(self):
        self.lua_job(f"""
            git checkout -q --orphan site; git commit -qm Site
            git push -q origin site:pages 2>/dev/null || echo refused
            git push -q --force-with-lease=pages:HEAD origin site:pages 2>/dev/null || echo stale
            (git push -q origin site:refs/heads/new :main 2>&1 || :) | grep -o 'deletion of the current branch prohibited'
            git push -q --force-with-lease=pages:{self.first} origin site:pages; git rev-parse HEAD""")
        self.run_it()
        made = self.trace()[-1]
        self.assertEqual(self.trace(), ["refused", "stale", "deletion of the current branch prohibited", made])
        self.assertEqual(self.remote_refs(), {"main": self.first, "pages": made, "new": made})

    def test_the_commit_of_uncommitted_work_goes_to_no_remote(self):
        self.write("file", "edited\n")
        self.lua_job(f"""
            git remote add second {self.url}.git; {NEW_COMMIT}; git tag -a v2 -m Two
            for words in 'origin HEAD:refs/heads/a' '--no-verify -f origin HEAD^:main' 'origin --tags' \\
                'second HEAD:refs/heads/b' '{self.url} HEAD:refs/heads/c' '--mirror origin'; do
              git push $words 2>&1 | grep -o -m1 'never publishes uncommitted work' || :
            done
            git push -q origin HEAD~2:refs/heads/clean""")
        self.run_it("--publish", trace=["never publishes uncommitted work"] * 6)
        self.assertEqual(self.remote_refs(), {name: self.first for name in ("main", "pages", "clean")})

    def test_a_remote_that_is_a_folder_is_pushed_to_and_guarded(self):
        self.sh("git remote set-url origin ../hub/example/project")
        self.lua_job("git push -q origin HEAD:refs/heads/$BRANCH")
        self.run_it("--env", "BRANCH=clean")
        self.write("file", "edited\n")
        self.run_it("--env", "BRANCH=dirty", status=1, has=["never publishes uncommitted work"])
        self.assertEqual(set(self.remote_refs()), {"main", "pages", "clean"})

    def test_pushes_are_held_in_the_sandbox_under_no_publish_and_without_a_remote(self):
        def assert_held(*args):
            self.run_it(*args)
            self.assertEqual((self.writes(), self.server.requests), ([("refs/heads/new", False)], []))
        self.lua_job("git push -q origin HEAD:refs/heads/new")
        assert_held("--isolation", "sandbox")
        assert_held("--no-publish")
        self.sh("git remote remove origin")
        assert_held()
