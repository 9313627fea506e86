"""The snapshot and the checkout, against what git itself says."""

import os
import random
import shutil

from harness import Case

LIST = 'find . -name .git -prune -o ! -type d -printf "%P\\\\n" | LC_ALL=C sort >> "$TRACE"'


class Source(Case):
    def look(self, script=LIST, options=""):
        self.steps(f"wf.checkout({{ {options} }}), wf.step({{ run = [==[{script.replace(chr(92) * 2, chr(92))}]==] }})")

    def say(self, script, options=""):
        self.look(f'exec >> "$TRACE"; {script}', options)

    def git_files(self):
        names = self.sh("git ls-files -zco --exclude-standard").split("\0")[:-1]
        return sorted({name for name in names if (self.repo / name).is_symlink() or (self.repo / name).is_file()})

    def test_the_files_are_those_that_git_lists(self):
        self.write(".gitignore", "*.log\n/top\nbuild/\n!build/keep\ndeep/**\n!deep/keep\n\\#hash\nspace\\ \nx[0-9]  \r\n")
        self.write("sub/.gitignore", "!wanted.log\n/local\n")
        self.write(".git/info/exclude", "excluded\n")
        self.write("../home/.config/git/ignore", "global\n")
        for name in ("a.log sub/wanted.log sub/b.log top sub/top build/keep sub/build deep/keep deep/x #hash x1 xa "
                     "local sub/local excluded global build/tracked gone link/file").split() + ["space ", "space"]:
            self.write(name, name)
        self.sh("git add -f build/tracked gone link; git commit -qm First; rm -r gone link; ln -s sub link; mkfifo p")
        self.look()
        self.run_it(trace=[name for name in self.git_files() if name != "link/file"])

    def test_random_ignore_rules_agree_with_git(self):
        chance = random.Random(7)
        names, parts = ["a", "b", "c.o"], ["a", "b", "*", "**", "*.o", "?", "[ab]"]
        for path in (f"{x}/{y}/{z}" for x in "ab" for y in "ab" for z in names):
            self.write(path, "")
        self.write("a/c.o", "")
        self.look()
        for _ in range(25):
            for folder in (".", "a", "a/b"):
                rules = [chance.choice(["", "", "!"]) + chance.choice(["", "/"])
                         + "/".join(chance.choices(parts, k=chance.randint(1, 3))) + chance.choice(["", "/"])
                         for _ in range(2)]
                self.write(f"{folder}/.gitignore", "\n".join(rules))
            with self.subTest(self.sh("tail .gitignore a/.gitignore a/b/.gitignore")):
                self.run_it(trace=self.git_files())

    def test_the_users_repository_is_not_touched(self):
        self.write("file", "one")
        self.say("cat file; git stash -q; git gc -q --prune=now; git tag mine")
        self.commit()
        self.sh("echo two > file; git add file; echo new > other; find . -exec touch -h -d 2020-01-01 {} +")
        listing = "find . -printf '%p %s %T@\\n' | sort"
        before = self.sh(listing)
        self.run_it("--env", "GIT_COMMITTER_NAME", "--env", "GIT_COMMITTER_EMAIL", trace=["two"])
        self.assertEqual(self.sh(listing), before)

    def test_a_snapshot_outlives_the_users_objects(self):
        self.write("file", "committed\n")
        self.steps(f"""wf.step({{ run = "rm -r {self.repo}/.git/objects/??" }}), wf.checkout(),
            wf.step({{ run = '(cat file; git log --format=%s) >> "$TRACE"' }})""")
        self.commit()
        self.run_it(trace=["committed", "Change"])

    def test_a_repository_without_a_commit_and_a_plain_folder(self):
        self.write("file", "")
        self.say('git ls-files | xargs; git status --porcelain; git log --format=%s; test "$(git rev-parse HEAD)" = $GITHUB_SHA')
        self.run_it(trace=["ci.lua file", "Uncommitted work"])
        shutil.rmtree(self.repo / ".git")
        self.run_it(trace=["ci.lua file", "Uncommitted work"])

    def test_worktrees_and_a_detached_head(self):
        self.say('echo "$GITHUB_REF [$(git branch --show-current)] $(git ls-files new)"')
        self.commit()
        self.sh("git worktree add -q ../tree -b topic; touch ../tree/new; git -C ../tree config --worktree -l 2>&- || :")
        self.run_it("-C", "../tree", trace=["refs/heads/topic [topic] new"])
        self.sh("git tag v1; git checkout -q v1")
        self.run_it(trace=["refs/tags/v1 [] "])

    def test_indexes_that_libgit2_cannot_read_and_conflicts(self):
        self.write("in/file", "base\n")
        self.write("out/file", "sparse\n")
        self.say("cat in/file out/file | grep -v '^[<=>]'")
        self.commit()
        self.sh("git update-index --split-index; echo edited > in/file")
        self.run_it(trace=["edited", "sparse"])
        self.sh("git update-index --no-split-index; git sparse-checkout set --sparse-index in; test ! -e out")
        self.run_it(trace=["edited", "sparse"])
        self.sh("""git sparse-checkout disable; git commit -qam Ours; git checkout -q -b other HEAD~
                   echo theirs > in/file; git commit -qam Theirs; ! git merge -q main""")
        self.run_it(trace=["theirs", "edited", "sparse"])

    def test_submodules_follow_the_input_and_carry_their_changes(self):
        self.sh("""for name in inner outer; do git init -q ../$name; echo $name > ../$name/file; done
                   add() { git -C $1 -c protocol.file.allow=always submodule -q add $PWD/../$2 $2; }
                   save() { git -C $1 add -A; git -C $1 commit -qm Change; }
                   save ../inner; add ../outer inner; save ../outer; add . outer; save .
                   git -c protocol.file.allow=always submodule -q update --init --recursive
                   echo edited > outer/inner/file""")
        for option, wanted in (("false", []), ("true", ["outer"]), ('"recursive"', ["outer", "edited"])):
            self.say("cat outer/file outer/inner/file 2>/dev/null || :", f"submodules = {option}")
            self.run_it(trace=wanted)
        self.sh("git submodule -q deinit -f outer")
        self.run_it(status=1, has=["git submodule update --init", "cannot name the folder"])

    def test_depth_tags_sparseness_and_line_ends(self):
        self.write(".gitattributes", "*.bat text eol=crlf\n")
        for name in ("run.bat", "a/b/wanted", "a/beside", "a/c/other"):
            self.write(name, "x\n")
        self.sh("for n in 1 2 3; do git add -A; git commit -qm $n --allow-empty; git tag v$n; done")
        self.say("git rev-list --count HEAD; git tag | xargs; wc -c < run.bat; git status --porcelain\n"
                 "find a -type f | sort | xargs", 'fetch_depth = 2, fetch_tags = true, sparse_checkout = "a/b"')
        self.run_it(trace=["4", "v1 v2 v3", "3", "a/b/wanted a/beside"])

    def test_ref_takes_a_commit_with_its_own_workflow(self):
        self.say('echo "old $GITHUB_REF"; ls')
        self.commit()
        self.sh("git tag v1; touch untracked")
        self.say("echo new")
        self.run_it("--ref", "v1", trace=["old refs/tags/v1", "ci.lua"])
        self.run_it("--ref", "v9", status=2, has=["no branch, tag or commit 'v9'"])

    def test_secret_files_and_the_state_folder_stay_out(self):
        self.env["WFRUN_HOME"] = str(self.repo / "state")
        for name in (".env", "sub/.env", ".secrets", "keys.txt"):
            self.write(name, "KEY=value\n")
        self.look()
        self.run_it("--secret-file", "keys.txt", trace=["ci.lua"])
        self.steps('wf.step({ run = "! git rev-parse --git-dir" })')
        self.run_it()

    def test_a_checkout_never_empties_a_folder_outside_the_workspace(self):
        self.write("../precious/file", "")
        self.steps(f'wf.step({{ run = "ln -s {self.scratch}/precious link" }}), wf.checkout({{ path = "link" }})')
        self.run_it(status=1, has=["outside the workspace"])
        self.assertTrue((self.scratch / "precious/file").exists())

    def test_credentials_in_the_remotes_url_are_not_passed_on(self):
        self.sh("git remote set-url origin https://user:hush-hush@git.example.com/team/tool.git")
        self.say('git remote get-url origin; echo "$GITHUB_SERVER_URL $GITHUB_REPOSITORY"; exit 1')
        self.run_it(status=1, trace=["https://git.example.com/team/tool", "https://git.example.com team/tool"])
        self.assertEqual(self.stored_files_with("hush-hush"), [])

    def test_a_touched_file_behind_a_filter_is_no_change(self):
        self.write(".gitattributes", "*.u filter=up\n")
        self.write("a.u", "low\n")
        self.say("cat a.u")
        self.sh("git config filter.up.clean 'tr a-z A-Z'; git config filter.up.smudge 'tr A-Z a-z'")
        self.commit()
        self.sh("touch -d tomorrow a.u")
        self.run_it(lacks=["uncommitted"], trace=["LOW"])

    def test_another_users_repository_is_refused_until_it_is_trusted(self):
        if os.geteuid():
            self.skipTest("only root can give a folder away")
        self.say("echo ran")
        self.sh("chown -R 54321 .")
        self.run_it(status=2, has=["belongs to another user", "safe.directory"])
        self.sh(f"git config --global --add safe.directory {self.repo}")
        self.run_it(trace=["ran"])
