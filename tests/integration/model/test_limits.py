"""Input past a limit is refused by name, in little time and memory. Input just inside it is accepted."""

import json
from pathlib import Path

from harness import SANITIZER, WFRUN, Case

MIB = 1 << 20
IS_INSTRUMENTED = SANITIZER or b"GCOV_PREFIX" in Path(WFRUN).read_bytes()


def job(keys="", steps="[{run: 'true'}]"):
    return f"{{runs-on: x, {keys} steps: {steps}}}"


def workflow(keys="", **steps):
    return f"on: push\njobs:\n  a: {job(keys, **steps)}\n"


def matrix(text):
    return workflow(f"strategy: {{matrix: {{{text}}}}},")


def holding(value):
    """A workflow that has `value` inside 6 levels, and 20 nodes beside it."""
    return matrix(f"a: [{value}]")


def lua(code, keys="matrix = { a = { t } }", steps="steps = { wf.step({ run = 'true' }) }"):
    """A workflow whose `code` may change the table `t`."""
    return (f"local wf, t = require('wfrun'), {{}} {code}\n"
            f"return wf.workflow({{ jobs = {{ wf.job('a', {{ {keys}, {steps} }}) }} }})")


def condition(expression):
    return workflow(steps=json.dumps([{"run": "true", "if": expression}]))


def numbers(count):
    return list(range(count))


def repeat(pattern, count):
    return "".join(pattern.replace("#", str(number)) for number in range(count))


def nest(levels):
    return "[" * levels + "]" * levels


def aliases(levels, width, leaf="x"):
    return f"[&a0 [{leaf}], " + "".join(f"&a{n} [{f'*a{n - 1}, ' * width}], " for n in range(1, levels)) + "]"


def quadrupled(times):
    """An expression that gives 16 times 4 to the power of `times` bytes."""
    return "format('{0}{0}{0}{0}', " * times + "'0123456789abcdef'" + ")" * times


class Limits(Case):
    caps = ()

    def as_user(self, *words):
        return ["prlimit", *self.caps, *words] if self.caps else list(words)

    def capped(self, memory, *args, **checks):
        """A refusal takes under a second of CPU time; the rest is for slow machines. Instrumented builds need more."""
        self.caps = ["--cpu=100"] if IS_INSTRUMENTED else ["--cpu=4", f"--{memory}={256 * MIB}"]
        try:
            return self.wfrun(*args, **checks)
        finally:
            self.caps = ()

    def put(self, text):
        name = "ci.lua" if text.startswith("local wf") else "ci.yml"
        (self.repo / name).write_text(text)
        return name

    def refused(self, limit, *texts):
        for text in texts:
            with self.subTest(text[:100]):
                self.capped("as", "run", self.put(text), status=2, has=["limit of " + limit])

    def accepted(self, *texts):
        for text in texts:
            with self.subTest(text[:100]):
                self.wfrun("plan", self.put(text))

    def run_capped(self, text, **checks):
        """Threads reserve address space that they never use, so here the cap is on writable memory."""
        return self.capped("data", self.put(text), "--isolation", "host", "--env", f"DATA={self.scratch}/data", **checks)

    def fails(self, limit, *texts):
        """Only the job `a` fails."""
        for text in texts:
            with self.subTest(text[:100]):
                self.run_capped(text + "  after: " + job("needs: a, if: always(),", "[{run: echo went on}]"), status=1,
                                has=["limit of " + limit, "| went on"])

    def given(self, data, keys):
        """A workflow whose job `a` has these keys, in which JSON is what fromJSON makes of an earlier job's output."""
        (self.scratch / "data").write_text(f"o={data}\n")
        return (workflow("needs: first, " + keys.replace("JSON", "fromJSON(needs.first.outputs.o)")) + "  first: "
                + job("outputs: {o: '${{ steps.s.outputs.o }}'},", "[{id: s, run: 'cat $DATA >> $GITHUB_OUTPUT'}]") + "\n")

    def test_a_file_may_have_4_mib(self):
        self.accepted(workflow().ljust(4 * MIB, "#"))
        self.refused("4 MiB", workflow().ljust(4 * MIB + 1, "#"), lua("").ljust(4 * MIB + 1))
        self.write("called.yml", "#" * (4 * MIB + 1))
        self.refused("4 MiB", "on: push\njobs: {a: {uses: ./called.yml}}")
        with open(self.repo / "ci.yml", "w") as file:
            file.truncate(300 * MIB)
        self.capped("as", "check", "ci.yml", status=2, has=["limit of 4 MiB"])
        (self.repo / "ci.yml").unlink()
        self.write("big/action.yml", "#" * (4 * MIB + 1))
        self.fails("4 MiB", workflow(steps="[{uses: $/big}]"))

    def test_yaml_may_have_100_levels(self):
        self.accepted(holding(nest(94)))
        self.refused("100 levels", holding(nest(95)), holding(aliases(200, 1)), "[" * 4_000_000, "{a: " * 1_000_000,
                     "- " * 2_000_000, "? " * 2_000_000, "[\n" * 2_000_000, "".join(" " * n + "a:\n" for n in range(2500)))

    def test_yaml_may_have_a_million_nodes(self):
        ones = "[&a [" + "1," * 999 + "]" + ", *a" * 998
        self.wfrun("check", self.put(holding(ones + ", 1" * 979 + "]")))
        self.refused("1,000,000 nodes", holding(ones + ", 1" * 980 + "]"), holding(aliases(30, 9)))

    def test_a_million_nodes_without_aliases_are_refused(self):
        self.refused("1,000,000 nodes", "[" + "1," * 1_000_000, "[" + "{a: 1}," * 340_000, "[" + f"{nest(90)}," * 12_000,
                     "[" + "&a ," * 1_000_000)

    def test_aliases_and_tags_cannot_multiply_text_or_expressions(self):
        self.refused("64 MiB", holding(aliases(5, 9, "x" * MIB)), f"%TAG !a! {'x' * MIB}\n--- [{'!a!b [], ' * 100_000}]")
        self.refused("100 %TAG", repeat("%TAG !t#! x\n", 200_000) + "---")
        self.refused("500,000 operands", holding(aliases(5, 14, f"'${{{{ {'1 || ' * 200}1 }}}}'")),
                     condition("${{1||1||1||1||1||1||1||1||1}}" * 130_000))

    def test_countless_faults_are_cut_short(self):
        strangers = "on: push\njobs:\n" + repeat(f"  job-#: {job('needs: jb-#,')}\n", 10_000)
        for text, first in ("{" + repeat("k#: 1,", 300_000) + "}", "unknown key 'k0'"), (strangers, "no such job"):
            self.capped("as", "check", self.put(text), status=2, has=[first])
        warned = "on: push\njobs:\n" + repeat(f"  j#: {job(f'strategy: {{matrix: {{a: {numbers(257)}}}}},')}\n", 201)
        self.capped("as", "check", self.put(warned + f"  z: {job('needs: none,')}"), status=2, has=["no such job"])

    def test_an_expression_may_have_50_levels(self):
        self.accepted(condition("!" * 49 + "true"), condition("github" + ".a" * 49), condition("1 || " * 4000 + "1"))
        self.refused("50 levels", *map(condition, (
            "!" * 50 + "true", "github" + ".a" * 50, "1" + "==1" * 5000, "(" * 10_000 + "1" + ")" * 10_000,
            "toJSON(" * 2000 + "1" + ")" * 2000, "github[" * 2000 + "1" + "]" * 2000)))
        self.refused("21,000 characters", condition("1||" * 1_000_000 + "1"))

    def test_an_expression_cannot_multiply_text(self):
        self.run_capped(condition(quadrupled(10)))
        self.fails("16 MiB", condition(quadrupled(30)), condition("toJSON(" * 45 + "'\"'" + ")" * 45))
        self.fails("64 MiB", condition(" && ".join([quadrupled(10)] * 60)), condition(f"${{{{ {quadrupled(10)} }}}}" * 60))

    def test_an_expression_cannot_multiply_values(self):
        data = "[" + "1," * 400_000 + "]"
        self.run_capped(self.given(data, "if: JSON.* != 1,"))
        self.fails("1,000,000 values in all", *(
            self.given(data, "if: " + text + ",") for text in (" && ".join(["JSON"] * 200), "JSON.* && JSON.*")))

    def test_json_past_what_is_left_of_the_limit_is_refused_before_it_is_built(self):
        data = "[" + "1," * 990_000 + "]"
        self.run_capped(self.given(data, "if: JSON != 1,"))
        self.fails("1,000,000 values in all", *(self.given(data, f"if: {text},") for text in ("JSON && JSON", "JSON.*")))

    def test_explaining_a_condition_cannot_multiply_work(self):
        self.run_capped(condition("false && " + " && ".join([quadrupled(10)] * 60)))
        self.run_capped(self.given("[" + "1," * 400_000 + "]", "if: false" + " && JSON" * 50 + ","))
        self.run_capped(self.given("x" * 4 * MIB, "if: " + " && ".join(["needs.first.outputs.o"] * 100) + ","))

    def test_explaining_operands_that_fail_cannot_multiply_work(self):
        for data in "[" + "1," * 1_000_001 + "]", "[" + "1," * 400_000 + "?", "[" + "1," * 90_000 + "?":
            self.run_capped(self.given(data, "if: false" + " && JSON" * 50 + ","))
            self.wfrun("why", has=["not reached"])
        self.run_capped(self.given('"' * 9 * MIB, "if: false" + " && toJson(needs)" * 50 + ","))

    def test_json_may_have_100_levels_and_a_million_values(self):
        keys = "env: {A: '${{ JSON != 1 }}'},"
        self.run_capped(self.given(nest(100), keys))
        self.run_capped(self.given("[" + "1," * 999_999 + "]", keys))
        for data in nest(101), "[" * 4_000_000, "{a:" * 1_000_000:
            self.fails("100 levels", self.given(data, keys))
        for data in "[" + "1," * 1_000_000 + "]", "[" + "{a:1}," * 1_000_000, "[" + f"{nest(90)}," * 12_000:
            self.fails("1,000,000 values", self.given(data, keys))
        (self.scratch / "data").write_text('{"a":' * 500_000)
        self.capped("as", self.put(workflow()), "--payload", self.scratch / "data", status=2, has=["limit of 100 levels"])

    def test_a_matrix_may_have_4096_cells(self):
        square = f"a: {numbers(64)}, b: {numbers(64)}"
        self.accepted(matrix(square), matrix(f"include: [{repeat('{a: #},', 4096)}]"),
                      matrix(f"{square}, c: [1, 2], exclude: [{{c: 1}}], include: [{repeat('{a: #, d: #},', 64)}]"))
        self.refused("4,096 cells", *map(matrix, (
            f"a: {numbers(4097)}", repeat("k#: [1, 2, 3, 4], ", 40), f"include: [{repeat('{a: #},', 4097)}]",
            f"{square}, include: [{{a: 64}}]", f"{square}, c: [1, 2], exclude: [{{a: 1}}]",
            f"a: {numbers(4097)}, {repeat('k#: [1], ', 20_000)}", f"a: {numbers(4097)}, b: [{aliases(5, 13)}]")))
        for data in f"{{{square}, c: [1, 2]}}", f"{{include: [{'{a: 1},' * 50_000}]}}":
            self.fails("4,096 cells", self.given(data, "strategy: {matrix: '${{ JSON }}'},"))

    def test_a_matrix_past_githubs_256_cells_is_a_warning(self):
        self.wfrun("check", self.put(matrix(f"a: {numbers(256)}")))
        self.wfrun("check", self.put(matrix(f"a: {numbers(257)}")), status=1, has=["257 cells; GitHub allows 256"])

    def test_matrices_cannot_multiply_work(self):
        many = f"a: {numbers(4096)}"
        self.refused("5,000,000 comparisons", matrix(f"{many}, include: [{repeat('{a: x#},', 4096)}]"),
                     matrix(f"a: {numbers(256)}, b: {numbers(256)}, exclude: [{'{b: x},' * 3800}{repeat('{a: #},', 239)}]"))
        self.refused("1,000,000 nodes", matrix(f"{many}, b: [{aliases(5, 13)}]"),
                     matrix(f"{many}, include: [{{{repeat('k#: 1, ', 20_000)}}}]"))
        self.refused("64 MiB", matrix(f"{many}, b: [{'x' * MIB}]"))
        self.refused("100,000 jobs", matrix(f"a: {numbers(64)}, b: {numbers(64)}").replace("  a: {r", "  a: &job {r")
                     + repeat("  j#: *job\n", 5000))

    def test_lua_has_the_same_limits(self):
        deep, twice = "for _ = 1, %d do t = { t } end", "for _ = 1, 60 do t = { t, t } end"
        self.accepted(lua(deep % 94), lua("for i = 1, 64 do t[i] = i end", "matrix = { a = t, b = t }"),
                      lua("", "shards = 4096"))
        self.refused("100 levels", lua(deep % 95), lua(deep % 100_000), lua("for i = 1, 50000 do t['k' .. i] = t end"))
        self.refused("1,000,000 values", lua(twice), lua("t = { print } " + twice), lua("for i = 1, 1e6 do t[i] = 1 end"))
        self.refused("64 MiB", lua("t = { ('x'):rep(1e6) } " + twice))
        self.refused("4,096 cells", lua("for i = 1, 100 do t[i] = i end", "matrix = { a = t, b = t, c = t, d = t }"),
                     lua("", "shards = 1e9"), lua("", "shards = 2049, matrix = { a = { 1, 2 } }"))
        self.function(f"local t = {{}} {twice} ctx:shard(t)")
        self.capped("data", "ci.lua", status=1, has=["limit of 1,000,000 values"])

    def calls(self, levels, width=1, keys=""):
        for level in range(1, levels):
            jobs = repeat(f"j#: {{{keys} uses: ./{level + 1}.yml}}, ", width) if level + 1 < levels else f"a: {job()}"
            self.write(f"{level}.yml", f"on: workflow_call\njobs: {{{jobs}}}")
        return "on: push\njobs: {a: {uses: ./1.yml}}"

    def test_workflows_may_be_nested_10_deep(self):
        self.refused("10\n", self.calls(11), lua("", "uses = './1.yml'", ""))
        self.refused("10\n", self.calls(30, 300))
        self.refused("100,000 jobs", self.calls(10, 30))
        self.refused("100,000 jobs", self.calls(10, 1, f"strategy: {{matrix: {{a: {numbers(200)}}}}},"))
        self.put(lua("", "uses = './ci.yml'", ""))
        self.capped("as", self.put("on: workflow_call\njobs: {a: {uses: ./ci.lua}}"), "--allow", "lua", status=2,
                    has=["calls itself"])
        self.run_capped(self.calls(10), has=["1 job passed"])

    def uses(self, levels, width=1):
        """As on GitHub, the job's own steps are the first level."""
        for level in range(1, levels):
            steps = f"{{uses: $/{level + 1}}}, " * width if level + 1 < levels else "{shell: sh, run: echo innermost}"
            self.write(f"{level}/action.yml", f"runs: {{using: composite, steps: [{steps}]}}")
        return workflow(steps="[{uses: $/1}]")

    def test_actions_may_be_nested_10_deep(self):
        self.run_capped(self.uses(10), has=["| innermost"])
        self.fails("10\n", self.uses(11))
        self.fails("10\n", self.uses(30, 300))
        for keys in "uses: $/1", "uses: ./1, if: always()", "uses: ./1, continue-on-error: true":
            self.write("1/action.yml", f"runs: {{using: composite, steps: [{f'{{{keys}}}, ' * 30}]}}")
            self.fails("10\n", workflow(steps="[{uses: actions/checkout@v4}, {uses: ./1}]"), workflow(steps=(
                "[{uses: actions/checkout@v4}, {uses: $/1}]")))

    def test_actions_cannot_multiply_steps(self):
        self.fails("10,000 steps", self.uses(10, 300))
        self.fails("10,000 steps", self.uses(10, 4))
        self.capped("data", "fetch", self.put(self.uses(10, 300)), has=["limit of 10,000 steps"])
        self.write("2/action.yml", f"runs: {{using: composite, steps: [{'{shell: sh, run: x, if: false}, ' * 99}]}}")
        for extra, status in ("", 0), ("{shell: sh, run: x, if: false}", 1):
            self.write("1/action.yml", f"runs: {{using: composite, steps: [{'{uses: $/2}, ' * 100}{extra}]}}")
            self.run_capped(workflow(steps="[{uses: $/1}, {uses: $/1}]"), status=status)

    def test_what_a_step_hands_over_has_limits(self):
        def writing(start, size, target):
            script = f"{{ printf '{start}'; head -c {size - len(start) - 1} /dev/zero | tr '\\0' x; echo; }} {target}"
            return workflow(steps=json.dumps([{"run": script}]))

        command, output, summary = "::set-output name=o::", '> "$GITHUB_OUTPUT"', '> "$GITHUB_STEP_SUMMARY"'
        for text in writing(command, 2 * MIB, ""), writing("o=", 16 * MIB, output), writing("#", MIB, summary):
            self.run_capped(text, lacks=["limit of"])
        self.fails("2 MiB", writing(command, 3 * MIB, ""))
        self.fails("16 MiB", writing("o=", 16 * MIB + 1, output), workflow(steps="[{run: truncate -s 300M $GITHUB_ENV}]"))
        self.run_capped(writing("#", MIB + 1, summary), has=["limit of 1 MiB, and was dropped"])
