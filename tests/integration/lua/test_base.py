"""ctx:base and ctx:changed_lines: what a run's source is compared with."""

import random
import re

from harness import Case

SHOW = """
    local base, lines = ctx:base(), ctx:changed_lines()
    note(base and base.kind, base and base.commit)
    for path, ranges in pairs(lines or {}) do
      for _, range in ipairs(ranges) do note(path, range[1], range[2]) end
    end
    assert(not io.open("/" .. os.getenv("TRACE") .. ".fail"), "told to fail")
    """


class Base(Case):
    def setUp(self):
        super().setUp()
        self.function(SHOW)
        self.sh("seq 40 > a.c")
        self.commit()
        self.first = self.head()

    def head(self):
        return self.sh("git rev-parse HEAD").strip()

    def change(self, script):
        self.sh(script)
        self.commit()
        return self.head()

    def test_a_branch_is_compared_with_where_it_left_the_default_one(self):
        self.change("sed -i s/^1$/theirs/ a.c")
        self.change(f"git checkout -qb topic {self.first}; sed -i 's/^5$/x/; s/^6$/y/; /^20$/d' a.c")
        self.sh("echo uncommitted >> a.c; printf '1\\n2' > 'new file.c'")
        self.run_it(trace=[f"merge base {self.first}", "a.c 5 6", "a.c 40 40", "new file.c 1 2"])

    def test_the_remotes_default_branch_beats_the_users(self):
        self.change("git update-ref refs/remotes/origin/main HEAD; echo 41 >> a.c")
        self.run_it(trace=[f"merge base {self.first}", "a.c 41 41"])
        self.sh("git update-ref refs/remotes/origin/main HEAD")
        self.run_it(trace=[f"merge base {self.head()}"])

    def test_a_renamed_file_has_only_its_edits_and_other_kinds_have_no_lines(self):
        self.sh("git mv a.c b.c; sed -i s/^7$/x/ b.c; ln -s b.c link; printf 'a\\0b\\n' > binary; chmod +x ci.lua")
        self.run_it(trace=[f"merge base {self.first}", "b.c 7 7"])

    def test_a_pull_requests_lines_are_those_of_its_merge(self):
        main = self.change("sed -i 1itheirs a.c")
        self.change(f"git checkout -qb topic {self.first}; sed -i s/^30$/x/ a.c")
        self.run_it("--event", "pull_request", trace=[f"merge base {main}", "a.c 31 31"])

    def test_the_lines_are_those_that_git_shows(self):
        chance = random.Random(22)
        for _ in range(5):
            lines = [str(number) for number in range(1, 41)]
            for _ in range(6):
                at = chance.randrange(len(lines))
                lines[at:at + chance.randrange(3)] = [f"new {chance.random()}" for _ in range(chance.randrange(3))]
            self.write("a.c", "\n".join(lines) + "\n")
            hunks = [(int(start), int(count or 1)) for start, count in re.findall(r"\+(\d+),?(\d*) @@", self.sh("git diff -U0"))]
            self.run_it(trace=[f"merge base {self.first}"] + [f"a.c {at} {at + count - 1}" for at, count in hunks if count])

    def test_a_base_that_cannot_be_found_raises(self):
        self.change("git checkout -q --orphan other; echo 41 >> a.c")
        self.run_it(status=1, has=["cannot find the base: the source has no commit in common with main"])
        self.sh("git branch -qD main")
        self.run_it(status=1, has=["cannot find the base: the repository has no default branch"])
        self.sh("rm -rf .git")
        self.run_it(status=1, has=["cannot find the base: the folder is no git repository"])

    def test_a_shallow_clone_says_how_to_get_its_base(self):
        self.change("git checkout -qb topic; echo 41 >> a.c")
        self.change("git checkout -q main; echo 0 > b.c")
        self.sh(f"git clone -q --depth 1 --no-single-branch file://{self.repo} ../clone; git -C ../clone checkout -q topic")
        self.run_it(cwd=self.scratch / "clone", status=1, has=["`git fetch --unshallow` gets one"])

    def test_a_night_is_compared_with_the_last_green_one(self):
        self.run_it("--cron", trace=["nil nil"])
        self.change("echo 41 >> a.c; touch ../trace.fail")
        self.run_it("--cron", status=1)
        self.change("echo 42 >> a.c")
        self.run_it("--cron", status=1, trace=[f"last green {self.first}", "a.c 41 42"])
        self.sh("echo 43 >> a.c; rm ../trace.fail; : > ../trace")
        self.wfrun("rerun", "--current")
        self.assertEqual(self.trace(), [f"last green {self.first}", "a.c 41 43"])

    def test_any_step_of_a_night_has_the_last_green_commit(self):
        self.sh("rm ci.lua")
        self.yaml_steps('- run: echo "${WFRUN_LAST_GREEN-none}" >> "$TRACE"')
        green = self.change("true")
        self.run_it("--cron", trace=["none"])
        self.change("echo 41 >> a.c")
        self.run_it("--cron", trace=[green])
        self.run_it(trace=["none"])

    def test_a_rerun_keeps_its_base_when_the_branches_move(self):
        self.change("git checkout -qb topic; echo 41 >> a.c")
        self.run_it()
        self.sh("git branch -f main; : > ../trace")
        self.wfrun("rerun")
        self.assertEqual(self.trace(), [f"merge base {self.first}", "a.c 41 41"])

    def test_a_bundle_carries_the_lines_without_the_history(self):
        self.function('local range = ctx:changed_lines()["a.c"][1] '
                      'print("lines:", range[1], range[2], ctx:changed_lines().private, ctx:base().commit)')
        self.change("git checkout -qb topic; echo 41 >> a.c")
        self.change("echo 42 >> a.c")
        self.write("private", "untracked")
        self.wfrun("ci.lua")
        self.wfrun("bundle", "-o", "../run.wfrun")
        self.sh("rm -rf ../state .git; mkdir ../elsewhere")
        expected = [f"lines:\t41\t42\tnil\t{self.first}"]
        self.wfrun("replay", "../run.wfrun", "--allow", "lua", cwd=self.scratch / "elsewhere", has=expected)
        self.wfrun("bundle", "-o", "../again.wfrun", cwd=self.scratch / "elsewhere")
        self.wfrun("replay", "../again.wfrun", "--allow", "lua", cwd=self.scratch / "elsewhere", has=expected)

    def test_a_warm_job_runs_again_when_its_lines_or_its_base_change(self):
        self.change("git checkout -qb topic; echo 41 >> a.c")
        self.run_it("--warm", trace=[f"merge base {self.first}", "a.c 41 41"])
        self.run_it("--warm", trace=[])
        self.change("echo 42 >> a.c")
        self.run_it("--warm", trace=[f"merge base {self.first}", "a.c 41 42"])
        self.sh("git branch -f main HEAD^")
        self.run_it("--warm", trace=[f"merge base {self.sh('git rev-parse main').strip()}", "a.c 42 42"])
