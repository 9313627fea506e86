"""Splits by learned and pinned timings, and `wfrun shard`."""

import json
import subprocess

from harness import WFRUN, Case

SUITE = """
wf.step({ junit = "r.xml", run = function(ctx)
  local seconds, mine = { ["t/a.py"] = 30, ["t/b.py"] = 10, ["t/c.py"] = 10, ["t/d.py"] = 10 }, {}
  local report = ""
  for _, item in ipairs(ctx:shard({ "t/a.py", "t/b.py", "t/c.py", "t/d.py" })) do
    mine[#mine + 1] = item:sub(3, 3)
    local case = '<testcase classname="t.%s.Case" name="x" time="%d"/>'
    report = report .. case:format(mine[#mine], seconds[item] // 2):rep(2)
  end
  note(table.concat(mine))
  if #mine > 0 then ctx:sh("cat > r.xml", { stdin = "<testsuite>" .. report .. "</testsuite>" }) end
  assert(os.getenv("FAIL") ~= os.getenv("SHARD_NUMBER"))
end })"""


class Shards(Case):
    def split(self, *args, **checks):
        return self.run_it("--parallel", "1", *args, **checks)

    def test_timings_are_learned_only_when_every_shard_has_passed(self):
        self.steps(SUITE, "shards = 2, fail_fast = false,")
        self.split("--env", "FAIL=2", status=1, trace=["ac", "bd"])
        self.split("--matrix", "shard=1", trace=["ac"])
        self.split("--matrix", "shard=2", trace=["bd"])
        self.split(trace=["ac", "bd"], lacks=["planned"])
        self.split(trace=["a", "bcd"], has=["1 item, planned 30", "3 items, planned 30"])
        self.assertEqual(len(list(self.state.glob("runs/5/timings/*.json"))), 1)

    def test_timings_can_be_exported_and_pinned(self):
        self.steps(SUITE, "shards = 2,")
        self.wfrun("timings", "--job", "a", status=2, has=["no learned timings"])
        self.split()
        self.wfrun("timings", has=["ci.lua"])
        timings = json.loads(self.wfrun("timings", "ci.lua", "--job", "a"))
        self.assertEqual(timings, {"t/a.py": 30, "t/b.py": 10, "t/c.py": 10, "t/d.py": 10})
        self.write("t.json", json.dumps(timings | {"t/d.py": 99}))
        self.steps(SUITE, 'shards = 2, timings = "t.json",')
        self.split(trace=["d", "abc"])
        self.write("t.json", '{"t/a.py": "long"}')
        self.split(status=1, has=["t.json: the timing of 't/a.py' must be a number"])

    def test_damaged_timings_are_set_aside(self):
        self.steps(SUITE, "shards = 2,")
        self.split()
        next(self.state.glob("timings/*/*.json")).write_text("{")
        self.split(trace=["ac", "bd"], has=["are set aside"])
        self.split(trace=["a", "bcd"], lacks=["set aside"])

    def test_a_shard_without_items_needs_no_report(self):
        self.steps(SUITE, "shards = 5,")
        self.split(trace=["a", "b", "c", "d", ""], has=["no items"])
        self.steps('wf.step({ junit = "r.xml", run = function(ctx) ctx:shard({}) end })', "shards = 2,")
        self.split(status=1, has=["no test report"])
        self.steps("""wf.step({ junit = "r.xml", run = 'echo a | "$WFRUN_BIN" shard --index $SHARD_NUMBER --total 2' })""",
                   "shards = 2,")
        self.split("--matrix", "shard=2")
        self.split("--matrix", "shard=1", status=1, has=["no test report"])

    def test_neither_does_a_yaml_job_that_wfrun_shard_left_idle(self):
        self.write(".wfrun.yml", "junit: {a: r.xml}")
        self.yaml_steps('- run: echo a | "$WFRUN_BIN" shard --index $PART --total 2')
        self.run_it("--env", "PART=2")
        self.run_it("--env", "PART=1", status=1, has=["no step wrote a test report"])

    def test_shards_that_disagree_fail(self):
        self.steps('wf.step({ run = function(ctx) ctx:shard({ "a", ctx.matrix.shard }) end })', "shards = 2,")
        self.split(status=1, has=["different items"])

    def test_the_command(self):
        def shard(text, *args):
            run = subprocess.run([WFRUN, "shard", *args], input=text.encode(), cwd=self.repo, env=self.env,
                                 capture_output=True)
            return run.returncode, (run.stdout + run.stderr).decode()

        (self.repo / "t.json").write_text('{"B": 9, "b": 1, "é c": 1}\r\n', encoding="utf-8-sig")
        self.assertEqual([shard("é c\r\n\nb\nB", "--index", index, "--total", "2", "--timings", "t.json")
                          for index in "12"], [(0, "B\n"), (0, "é c\nb\n")])
        for text in ("é c \nb\t\n B  \n", "é c\rb\rB\r", "é c\u00a0 \r\r\n\u00a0\n\u00a0b\u2028B\u0085"):
            self.assertEqual([shard(text, "--index", index, "--total", "2", "--timings", "t.json") for index in "12"],
                             [(0, "B\n"), (0, "é c\nb\n")])
        self.assertEqual(shard("a\n", "--index", "3", "--total", "3"), (0, ""))
        for text, index, total, cause in (("a", "3", "2", "from 1 to N"), ("a", "1", "0", "--total takes"),
                                          ("a\na", "1", "2", "listed twice"), ("ab\0c", "1", "2", "NUL")):
            status, output = shard(text, "--index", index, "--total", total)
            self.assertEqual(status, 2)
            self.assertIn(cause, output)
