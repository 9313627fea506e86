"""The range of commits and the files that an event's filters see."""

import json
import random

from pushing import ZERO, PushCase

FILES = ["a", "b.c", "dir", "dir/a", "dir/sub/c", "dir.x", "other/a", ".hidden", "sp ace", "ünï", "c++"]


class RangeCase(PushCase):
    def watch(self, files):
        """Writes a workflow for each file, which only a change to that file starts."""
        self.watched = files
        self.sh("rm -r .github")
        for number, name in enumerate(files):
            paths = json.dumps({"paths": [name.replace("+", "\\+")]})
            self.write(f".github/workflows/{number}.yml",
                       f"on: {{push: {paths}, pull_request: {paths}}}\n"
                       "jobs: {a: {runs-on: ubuntu-latest, steps: [run: 'true']}}\n")
        self.commit()

    def started(self, workflows):
        return sorted(self.watched[int(entry["id"])] for entry in workflows if "left_out" not in entry)

    def plan(self, *words, payload=None):
        """Gives the files whose workflows start, and the range's description."""
        if payload:
            self.write("../payload.json", json.dumps(payload))
            words += ("--payload", "../payload.json")
        plan = json.loads(self.sh(f"wfrun plan {' '.join(words)} --json"))
        return self.started(plan["workflows"]), plan["range"]


class Range(RangeCase):
    ALL = ["a", "b", "c"]

    def setUp(self):
        super().setUp()
        self.watch(self.ALL)
        self.sh("git push -q origin main")

    def change(self, *names):
        self.sh("\n".join(f"echo x >> {name}; git add {name}; git commit -qm {name}" for name in names))

    def test_a_push_is_all_that_is_not_pushed(self):
        self.change("a", "b")
        self.assertEqual(self.plan("push"), (["a", "b"], "2 commits since origin/main, 2 files"))
        self.write("c", "new")
        self.assertEqual(self.plan("push"), (self.ALL, "2 commits and uncommitted work since origin/main, 3 files"))
        self.assertEqual(self.plan("push --ref HEAD~"), (["a"], "1 commit since origin/main, 1 file"))
        self.sh("git push -q origin main")
        self.assertEqual(self.plan("push"), (["c"], "uncommitted work since origin/main, 1 file"))
        self.sh("rm c")
        self.assertEqual(self.plan("push"), (["b"], "the last commit, 1 file"))

    def test_the_upstream_is_where_git_would_push(self):
        self.sh("git checkout -qb topic; git init -q --bare ../fork.git; git remote add fork ../fork.git")
        self.change("a", "b")
        self.assertEqual(self.plan("push")[0], ["a", "b"])
        self.sh("git push -q fork HEAD~:refs/heads/named; git branch -qu fork/named")
        self.assertEqual(self.plan("push"), (["b"], "1 commit since fork/named, 1 file"))
        self.sh("git push -q fork topic; git branch -qu origin/main; git config remote.pushDefault fork")
        self.change("c")
        self.assertEqual(self.plan("push"), (["c"], "1 commit since fork/topic, 1 file"))
        self.assertEqual(self.plan("push", payload={"ref": "refs/heads/main"})[0], self.ALL)

    def test_tags_and_empty_changes(self):
        self.change("a")
        self.assertEqual(self.plan("push", payload={"ref": "refs/tags/v1"}), (self.ALL, "the tag v1"))
        self.sh("git revert --no-edit HEAD")
        self.assertEqual(self.plan("push"), ([], "2 commits since origin/main, 0 files"))

    def test_a_commit_that_no_branch_stands_at_is_not_taken_for_the_default_branchs(self):
        def check(branch, words=""):
            self.assertIn(f"'{branch}'", self.sh(f"wfrun plan push {words}"))

        self.workflow_on("{push: {branches: [none]}}")
        self.commit()
        self.change("a")
        self.sh("git checkout -qb topic")
        self.change("b", "c")
        check("topic", "--ref HEAD~")
        check("main", "--ref main~")
        self.sh("git checkout -q --detach topic~")
        check("topic")
        self.change("a")
        check("detached-HEAD")
        self.sh("git push -q origin HEAD:refs/heads/theirs")
        check("theirs")
        self.sh("git tag v1")
        check("v1")
        self.write("a", "edited")
        check("detached-HEAD")
        self.sh("git checkout -qf --detach main~; touch new")
        check("detached-HEAD")
        self.sh("git checkout -q topic; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi main")
        check("topic")

    def test_a_history_of_its_own_is_all_new(self):
        self.change("a")
        self.sh("git push -q origin main; git checkout -q --orphan pages; git commit -qm Pages")
        self.change("b")
        self.assertEqual(self.plan("push")[0], ["a", "b"])

    def test_a_message_skips_only_what_is_committed(self):
        self.change("a")
        self.sh("git commit -q --amend -m 'A [skip ci]'")
        self.assertEqual(self.plan("push")[0], [])
        self.write("b", "new")
        self.assertEqual(self.plan("push")[0], ["a", "b"])

    def test_doubt_starts_every_workflow(self):
        def check(cause, *words, **given):
            started, description = self.plan(*words, **given)
            self.assertEqual(started, self.ALL)
            self.assertIn(cause, description)

        self.change("a")
        check("lacks the commit before, 11111111", "push", payload={"before": "1" * 40})
        self.sh("git push -q origin main; git checkout -qb topic")
        self.change("b", "b")
        self.sh("git push -q origin topic; git clone -q --depth 1 --no-single-branch -b main file://$PWD/../server.git ../flat")
        check("shallow clone", "push -C ../flat")
        check("shallow clone", "pull_request -C ../flat")
        self.sh("git -C ../flat checkout -q --no-track -b new origin/topic")
        check("no commit in common", "push -C ../flat")
        self.sh("rm -rf ../flat/.git")
        check("without git", "push -C ../flat")

    def test_more_than_a_thousand_commits_start_every_workflow(self):
        commit = "commit refs/heads/main\ncommitter T <t@example.com> {} +0000\ndata 0\n"
        self.write("../commits", commit.format(2 ** 31 - 2000) + "from refs/heads/main^0\n"
                   + "".join(commit.format(2 ** 31 - 1999 + n) for n in range(1000)))
        self.sh("git fast-import --quiet < ../commits")
        self.assertEqual(self.plan("push")[0], self.ALL)
        self.assertEqual(self.plan("push --ref HEAD~")[0], [])

    def test_the_hook_sees_the_commits_that_are_new_to_its_remote(self):
        def pushed(words):
            self.push(words)
            return self.started(self.json("show")["workflows"])

        self.sh("wfrun hook --install; git checkout -qb one; git init -q --bare ../new.git; git remote add new ../new.git")
        self.change("a")
        self.assertEqual(pushed("origin one"), ["a"])
        self.change("b", "c")
        self.assertEqual(pushed("origin one:two"), ["b", "c"])
        self.assertEqual(pushed("origin one:three"), ["c"])
        self.assertEqual(pushed("new one"), self.ALL)
        self.assertEqual(pushed("-f origin main:one"), ["a"])

    def test_check_warns_of_patterns_that_cannot_work(self):
        self.workflow_on("{push: {paths: ['c++/**', ok], branches: ['!main']}}")
        self.wfrun("check", ".github/workflows/ci.yml", status=1,
                   has=["ci.yml:1:21: warning: GitHub refuses the pattern 'c++/**': '+' must follow a character",
                        "'branches' matches nothing"])


class LikeGit(RangeCase):
    def edit(self, chance):
        """Gives commands that add, change, remove, rename or retype some files."""
        lines = []
        for _ in range(chance.randint(1, 2)):
            name, other = chance.sample(FILES, 2)
            room = f"[ ! -f dir ] || rm dir; rm -rf '{name}'; mkdir -p \"$(dirname '{name}')\""
            lines.append(chance.choice([
                f"{room}; seq {chance.randint(50, 52)} > '{name}'", f"{room}; seq 50 > '{name}'", f"rm -rf '{name}'",
                f"{room}; [ ! -f '{other}' ] || mv '{other}' '{name}'", f"{room}; ln -s /dev/null '{name}'",
                f"[ ! -f '{name}' ] || [ -L '{name}' ] || chmod +x '{name}'"]))
        return "{ " + "; ".join(lines) + "; } || true; [ ! -L dir ] || rm dir\n"

    def test_the_changed_files_are_those_of_git_diff(self):
        self.watch(FILES)
        self.sh("git push -q origin main")
        commit = "git add -A; git commit -q --allow-empty -m Change\n"
        seen = set()
        for seed in range(12):
            chance = random.Random(seed)
            script = "git reset -q --hard; git clean -qfd; git checkout -q main\n"
            script += self.edit(chance) + commit + "git checkout -qB topic\n" + self.edit(chance) + commit
            script += "git push -qf origin topic\n" if seed % 2 else "git update-ref -d refs/remotes/origin/topic\n"
            script += f"git checkout -q main; echo {seed} >> moved; {commit} git push -q origin main; git checkout -q topic\n"
            script += chance.choice(["", "git merge -q --no-edit main\n", "git rebase -q --keep-empty main\n"])
            script += "".join(self.edit(chance) + commit for _ in range(chance.randint(1, 3)))
            self.sh(script + chance.choice(["", self.edit(chance), self.edit(chance) + "git add -A"]))
            tree = self.sh("export GIT_INDEX_FILE=$PWD/../index; git read-tree HEAD; git add -A; git write-tree").strip()
            before = self.sha(f"main~{chance.randint(0, seed + 1)}")
            upstream = "origin/topic" if seed % 2 else "origin/main"
            for start, event, payload in [(f"$(git merge-base {upstream} HEAD)", "push", None),
                                          ("$(git merge-base origin/main HEAD)", "pull_request", None),
                                          (f"$(git merge-base {upstream} HEAD)", "push", {"before": ZERO}),
                                          (before, "push", {"before": before})]:
                files = self.sh(f"git diff -z --name-only --no-renames {start} {tree}").split("\0")[:-1]
                started, description = self.plan(event, payload=payload)
                self.assertEqual(started, sorted(set(files) & set(FILES)), (seed, event, payload))
                self.assertRegex(description, f", {len(files)} files?$")
                seen.update(started)
        self.assertGreater(len(seen), len(FILES) // 2)
