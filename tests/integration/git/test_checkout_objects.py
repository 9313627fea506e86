"""A checkout has the objects that its refs reach, and a job can read no others."""

import shutil
from pathlib import Path

from git_server import RemoteCase

# Prints "exact" if the repository in the current folder is whole and holds nothing that it does not need.
EXACT = """git fsck --no-dangling 2>&1; test ! -e .git/objects/info/alternates
    diff <(git cat-file --batch-all-objects --batch-check='%(objectname)' | sort) \
         <(git rev-list --all --objects --no-object-names | sort -u) && echo exact"""
HISTORY = "git log --format=%s | xargs"


class CheckoutObjects(RemoteCase):
    def setUp(self):
        super().setUp()
        self.publish("example/project", {})
        self.sh(f"git remote set-url origin {self.hub}/example/project")
        self.sh("""mkdir -p .git/info; echo 'ci.*' > .git/info/exclude
                   for n in 1 2 3; do seq $((4000 - n)) > file; git add file; git commit -qm c$n; git tag -am $n v$n; done
                   git checkout -qb side; echo side > other; git add other; git commit -qm side; git checkout -q -
                   git gc -q; echo stashed > file; git stash -q""")

    def packs(self):
        return sorted(self.state.glob("sources/*/checkouts/*/*.pack"))

    def test_depth_tags_and_refs_decide_what_it_holds(self):
        for inputs, wanted in (("", ["c3", ""]), ("fetch-depth: 2, fetch-tags: true", ["c3 c2", "v2 v3"]),
                               ("ref: v2", ["c2", "v2"]), ("fetch-depth: 0", ["c3 c2 c1", "v1 v2 v3"]),
                               ("merge: side, fetch-depth: 1", ["side", ""])):
            self.check_out(inputs, f"{EXACT}; {HISTORY}; git tag | xargs")
            self.run_it(trace=["exact", *wanted])

    def test_a_commit_past_the_depth_cannot_be_read(self):
        older = self.sh("git rev-parse HEAD~").strip()
        self.check_out("", f"git diff --stat {older} 2>&1 | head -1")
        for isolation in ("sandbox", "host"):
            self.run_it("--isolation", isolation, trace=[f"fatal: bad object {older}"])

    def test_a_stash_is_for_jobs_on_the_host(self):
        for ref in ("stash", "refs/stash", "stash@{0}", ":/WIP"):
            self.check_out(f"ref: '{ref}'", "cat file")
            self.run_it(status=1, trace=[], has=["give a branch, tag or commit"])
        self.run_it("--isolation", "host", trace=["stashed"])

    def test_uncommitted_files_come_without_a_new_pack(self):
        self.sh("echo kept > kept; git add kept; git commit -qm c4")
        self.check_out("", f"{EXACT}; git cat-file -p :file | tail -1; git cat-file -p :in/new")
        for number, edit in enumerate(("echo edited > file", "git show v1:file > file")):
            self.sh(f"{edit}; mkdir -p in; echo {number} > in/new")
            self.run_it(trace=["exact", ("edited", "3999")[number], str(number)])
        self.assertEqual(len(self.packs()), 1)

    def test_a_merge_has_its_own_objects(self):
        self.sh("echo main > third; git add third; git commit -qm c4")
        self.check_out("merge: side", f"{EXACT}; git rev-list --count HEAD")
        for _ in range(2):
            self.run_it(trace=["exact", "6"])

    def test_submodules_and_other_repositories(self):
        for number in "12":
            self.publish("acme/lib", {"file": number})
        self.sh(f"git -c protocol.file.allow=always submodule -q add {self.hub}/acme/lib lib; git commit -qm Submodule")
        self.yaml_steps(f"""
            - {{uses: actions/checkout@v4, with: {{submodules: true}}}}
            - {{uses: actions/checkout@v4, with: {{repository: acme/lib, ref: main, path: other}}}}
            - run: |
                exec >> $TRACE
                for folder in lib other; do (cd $folder
                {EXACT.replace(chr(10), ";")}; git rev-list --count HEAD); done""")
        self.run_it(trace=["exact", "1"] * 2)

    def test_a_job_cannot_change_the_next_ones_pack(self):
        self.check_out("", f"{EXACT}; chmod u+w .git/objects/pack/*; for f in .git/objects/pack/*; do echo x 1<> $f; done")
        for _ in range(2):
            self.run_it(trace=["exact"])

    def test_a_cached_pack_that_is_cut_short_is_made_again(self):
        self.check_out("", EXACT)
        self.run_it()
        pack, = self.packs()
        whole = pack.read_bytes()
        pack.chmod(0o644)
        pack.write_bytes(whole[:-30])
        self.run_it(trace=["exact"])
        self.assertEqual(pack.read_bytes(), whole)

    def test_only_the_last_eight_packs_are_kept(self):
        self.sh("for n in $(seq 9); do git commit -q --allow-empty -m $n; done")
        self.function("for depth = 1, 10 do ctx:checkout({ fetch_depth = depth }) end")
        self.run_it()
        self.assertEqual(len(self.packs()), 8)

    def test_it_needs_no_git_program(self):
        git = shutil.which("git")
        self.function(f"""ctx:checkout() ctx:sh([[exec >> $TRACE; export PATH={self.env["PATH"]}; {EXACT}]])""")
        (self.scratch / "bin").mkdir()
        for name in ("bash", "sh"):
            (self.scratch / "bin" / name).symlink_to(Path(git).parent / name)
        self.env["PATH"] = str(self.scratch / "bin")
        self.run_it(trace=["exact"])

    def make_partial(self, kind):
        self.sh(f"""git config uploadpack.allowFilter true; mv .git ../whole; rm file
                    git clone -q --filter={kind} file://$PWD/../whole .; echo 'ci.*' >> .git/info/exclude""")

    def test_a_partial_clone_is_completed_from_its_remote_once(self):
        self.make_partial("tree:0")
        self.check_out("fetch-depth: 0", f"{EXACT}; git show v1:file | tail -1")
        listing = "find .git -type f | sort"
        before = self.sh(listing)
        self.run_it(trace=["exact", "3999"], has=["fetching what your partial clone lacks"])
        self.assertEqual(self.sh(listing), before)
        self.check_out("ref: v2", "tail -1 file")
        self.run_it("--offline", trace=["3998"])

    def test_a_partial_clone_is_completed_for_what_a_job_fetches(self):
        self.make_partial("blob:none")
        self.check_out("", "git fetch -q --depth 1 origin side; git show FETCH_HEAD:other")
        self.assertEqual(self.run_it(trace=["side"]).count("fetching what your partial clone lacks"), 1)
        self.check_out("", "git fetch -q --unshallow; git show HEAD~2:file | tail -1")
        self.run_it(trace=["3999"], has=["fetching what your partial clone lacks"])

    def test_a_partial_clone_gives_what_it_has_if_its_remote_is_gone(self):
        self.make_partial("blob:none")
        self.sh("rm -rf ../whole")
        self.check_out("fetch-depth: 0", f"{HISTORY}; git cat-file -p HEAD:file | tail -1")
        self.run_it(trace=["c3 c2 c1", "3997"], has=["is a partial clone, and the objects that it lacks were not fetched"])
        self.assertEqual(self.packs(), [])

    def test_a_partial_clone_gets_the_files_of_a_pull_requests_base(self):
        self.sh("git checkout -q side; git branch -f main; git checkout -q main; git branch -f side v3; git checkout -q side")
        self.make_partial("blob:none")
        self.sh("git remote set-head origin main; echo topic > third")
        self.check_out("", "cat other third")
        self.run_it("--event", "pull_request", trace=["side", "topic"])

    def test_a_resumed_job_is_not_given_the_objects_that_it_asks_for(self):
        self.yaml_steps(f"""
            - uses: actions/checkout@v4
            - run: echo {self.repo}/.git/objects > .git/objects/info/alternates
            - {{name: last, run: 'find .git/objects/pack -type f | wc -l >> $TRACE; test ! -e .git/objects/info/alternates'}}""")
        self.run_it(status=1, trace=["2"])
        self.wfrun("rerun", "--from-step", "last", status=1)
        self.assertEqual(self.trace(), ["2", "2"])
