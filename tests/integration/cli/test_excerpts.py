"""A failed step is explained by the lines that matter. The files in outputs/ are what tools that take long to install
printed for small failing programs."""

import json
import re
import shutil
import textwrap
from pathlib import Path

from harness import Case

OUTPUTS = Path(__file__).with_name("outputs")
TABLE = "seq -f 'src/file%g.c   10   0  100%%' 60"
VERDICT = "error: the command exited with status 1"


class Excerpts(Case):
    def fail_after(self, *commands, noise=TABLE):
        """Runs each command in a step that then prints a long table and fails. Gives those steps."""
        steps = "".join(f"- if: always()\n  run: {json.dumps(f'({command}) 2>&1 || true; {noise}; exit 1')}\n"
                        for command in commands)
        self.yaml_steps("- uses: actions/checkout@v4\n" + steps)
        self.summary = self.run_it("--quiet", status=1)
        return self.failed_steps()

    def failed_steps(self):
        return [step for job in self.json("show")["jobs"] for step in job["steps"] if "excerpt" in step]

    def texts(self, step):
        return [line["text"] for line in step["excerpt"]]

    def assert_shows(self, step, *patterns, lacks=()):
        """Each pattern is in the excerpt and in the summary, in order, and the table is not."""
        text = "\n".join(self.texts(step))
        self.assertRegex(text, "(?s)" + ".*".join(patterns) + f".*{VERDICT}$")
        self.assertIn(textwrap.indent(text, "  | "), self.summary)
        for unwanted in ("100%", "\033", *lacks):
            self.assertNotIn(unwanted, text)

    def test_a_secret_with_a_colour_inside_is_neither_shown_nor_stored(self):
        self.yaml_steps("- run: echo error KEY=${{ secrets.KEY }} | grep --color=always made-; exit 1\n")
        self.run_it("--secret", "KEY=made-up-token", status=1, has=["| error KEY=***"], lacks=["up-token"])
        self.assertEqual(self.stored_files_with("up-token"), [])

    def test_a_secret_in_utf_16_is_masked(self):
        self.yaml_steps("- run: echo KEY=${{ secrets.KEY }} | iconv -t UTF-16LE; exit 1\n")
        output = self.run_it("--secret", "KEY=made-up-token", status=1, has=["| KEY=***"])
        self.assertNotIn("up-token", output.replace("\0", ""))
        self.assertEqual(self.stored_files_with("\0".join("up-token")), [])

    def test_a_coloured_secret_is_masked_all_along_a_line_that_is_stored_in_pieces(self):
        self.yaml_steps("- run: for i in {1..200000}; do printf '%s, ' ${{ secrets.KEY }}; done | grep --color=always -e -up-\n")
        self.run_it("--quiet", "--secret", "KEY=made-up-token")
        log = self.wfrun("logs", "1", "--job", "a")
        self.assertEqual(log.count("***, "), 200000)
        self.assertNotRegex(log.replace("***, ", ""), "made|token|31m")

    def test_a_secret_is_masked_in_a_long_line_that_is_mostly_control_characters(self):
        self.yaml_steps("""
            - run: |
                KEY=${{ secrets.KEY }}
                nuls() { head -c "$1" /dev/zero; }
                for i in {1..30}; do printf %s "${KEY::5}"; nuls 200000; printf '%s, ' "${KEY:5}"; nuls 100000; done
            """)
        self.run_it("--quiet", "--secret", "KEY=made-up-token")
        self.assertEqual(self.wfrun("logs", "1", "--job", "a").replace("\0", "").count("***, "), 30)

    def test_compilers_show_their_first_errors_and_no_warnings(self):
        self.write("a.c", "int f(void) { int unused; return missing; }\nint g(void) { return f(1); }\n")
        self.write("link.c", "int nowhere(void);\nint main(void) { return nowhere(); }\n")
        self.write("many.c", "".join(f"int f{n}(void) {{ return missing{n}; }}\n" for n in range(40)))
        self.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(x NONE)\nmessage(FATAL_ERROR \"no zlib\")")
        make, link, many, cmake = self.fail_after("make a CC=gcc CFLAGS='-Wall -fdiagnostics-color'", "gcc link.c",
                                                  "gcc -c many.c", "cmake -B build .")
        self.assert_shows(make, r"^a.c:1:34: error: .missing. undeclared", r"\| +\^~+", "a.c:2:22: error: too",
                          r"make: \*\*\*", lacks=["warning"])
        self.assert_shows(link, "undefined reference to .nowhere")
        self.assert_shows(many, "^many.c:1:", "missing1", "missing39", lacks=["missing20"])
        self.assertEqual([step.get("excerpt_partial") for step in (make, many)], [None, True])
        self.assertIn("the log has more failures than these", self.summary)
        self.assert_shows(cmake, "^CMake Error at CMakeLists.txt:3", "no zlib")

    def test_python_and_node_show_failed_tests_with_their_messages(self):
        self.write("test_x.py", """
            import unittest
            def test_passes(): print("error: this is expected")
            def test_sum(): assert [1, 2, 3] == [1, 2, 4]
            class Keys(unittest.TestCase):
                def test_port(self): {}["port"]
            """)
        self.write("x.test.js", "require('node:test')('adds', () => require('assert').ok(false, 'two and two'))")
        pytest, native, unittest, node = self.fail_after("pytest -s --color=yes", "pytest --tb=native -rN", "python3 -m unittest",
                                                         "node --test --test-reporter=tap x.test.js")
        self.assert_shows(native, "^_+ test_sum _+", "AssertionError: assert", "test_port", "KeyError: 'port'")
        self.assert_shows(pytest, "^_+ test_sum _+", "At index 2 diff: 3 != 4", "test_x.py:3: AssertionError",
                          "E +KeyError: 'port'", "FAILED test_x.py::Keys::test_port", lacks=["this is expected"])
        self.assert_shows(unittest, "^ERROR: test_port", 'test_x.py", line 5', "KeyError: 'port'")
        self.assert_shows(node, "^not ok 1 - adds", "two and two")

    def write_ctest_project(self):
        self.write("CMakeLists.txt", r"""
            cmake_minimum_required(VERSION 3.20)
            project(x NONE)
            enable_testing()
            add_test(NAME good COMMAND true)
            add_test(NAME parse COMMAND sh -c "seq 30; printf '\\033[31mexpected 3\\033[0m but got 4'; exit 1")
            add_test(NAME unit COMMAND sh -c "./unit; seq 30; exit 1")
            """)
        self.write("unit.cc", "#include <gtest/gtest.h>\nTEST(Math, Adds) { EXPECT_EQ(1 + 1, 3); }")
        self.sh("c++ unit.cc -o unit $(pkg-config --cflags --libs gtest_main)")

    def test_ctest_shows_each_failed_test_with_its_own_output(self):
        self.write_ctest_project()
        shown, plain, verbose = self.fail_after("cmake . && ctest --output-on-failure", "ctest", "ctest -V")
        self.assert_shows(shown, r"#2: parse \.+\*+Failed", "expected 3 but got 4", r"#3: unit", "unit.cc:2: Failure",
                          "Which is: 2", "Math.Adds", r"2 - parse \(Failed\)", lacks=["good"])
        self.assert_shows(plain, "#2: parse", "#3: unit", r"3 - unit \(Failed\)")
        self.assert_shows(verbose, "#2: parse", "3: unit.cc:2: Failure", "3: +Which is: 2", "#3: unit")

        self.steps('wf.checkout(), wf.step({ run = "cmake ." }), require("wfrun.ctest").step({ dir = "." })')
        self.run_it("--quiet", status=1,
                    has=["a: parse: 12 | 13 | ", "30 | expected 3 but got 4", "a: unit: unit.cc:2: Failure | Expected"])
        messages = [test["message"] for test in self.failed_steps()[0]["tests"]["failures"]]
        self.assertEqual(messages[0].split("\n"), [*map(str, range(12, 31)), "expected 3 but got 4"])

    def test_the_recorded_output_of_other_tools(self):
        expected = {
            "cargo-build": ["^error: cannot find macro `nope`", "src/lib.rs:2:10", r"error\[E0425\]",
                            "expected `String`, found `i32`"],
            "cargo-build-script": ["^error: failed to run custom build", "--- stderr", "`openssl` was not found", "hint 19"],
            "cargo-link": ["^  = note: rust-lld: error: undefined symbol: nope", "referenced by main.rs:1"],
            "cargo-nocapture": [r'^test res \.\.\. Error: "no port"\nFAILED', "panicked at src/lib.rs:4", "two and two"],
            "cargo-nocapture-threads": ['^Error: "no port"', "test res", "two and two", r"test sum \.\.\. FAILED"],
            "cargo-test": [r"^test res \.\.\. FAILED", 'Error: "no port"', "panicked at src/lib.rs:2:40",
                           "two and two", "right: 4"],
            "clang-template": ["^./t.h:1:.* error", "t.cc:2:.* in instantiation of"],
            "eslint": ["^/work/calc/a.js", "1:16  error  'require' is not defined"],
            "go-build": ['^./c.go:2:8: "os" imported and not used', "undefined: missing"],
            "go-test": ["^--- FAIL: TestAdd", "want 4", "TestSub/neg", "got 1", "want -1", "nil map", "c_test.go:6"],
            "go-test-v": [r"^    c_test.go:4: Add\(2, 2\)", "--- FAIL: TestAdd", "got 1", "want -1", "TestSub/neg", "nil map"],
            "javac": ["^A.java:1: error: cannot find symbol"],
            "jest": ["^  ● sum › adds", "Expected: 4", "Received: 0", "a.test.js:2:57", '"b": 3', "Cannot find module './nope'"],
            "mocha": [r"^  1\) sum", "throws:", "TypeError: Cannot read", "a.js:4:29", "adds:", "0 !== 4"],
            "tsc": ["^a.ts:1:7 - error TS2322", "Cannot find name 'foo'"],
            "vitest": ["^ FAIL  a.test.js > sum > adds", r"expected \+0 to be 4", "a.test.js:2:57", "sum > objects"],
        }
        shutil.copytree(OUTPUTS, self.repo / "outputs")
        self.assertEqual(sorted(expected), sorted(path.stem for path in OUTPUTS.iterdir()))
        for name, step in zip(expected, self.fail_after(*(f"cat outputs/{name}.txt" for name in expected))):
            with self.subTest(name):
                self.assert_shows(step, *expected[name], lacks=["node_modules", "backtrace", "unused", ": fine", "as planned",
                                                                "test result", "Test Suites", "problems"])

    def test_tests_past_the_first_few_are_still_named(self):
        self.write("out", "".join(f"--- FAIL: Test{n} (0.00s)\n" + f"    a_test.go:1: message {n}\n" * 50 for n in range(30)))
        step, = self.fail_after("cat out")
        self.assert_shows(step, "message 2", "Test3 ", "Test12 ", "Test29 ", "message 29", lacks=["message 3", "Test13"])

    def test_the_tail_is_the_last_resort(self):
        nothing, suspect, located, bare = self.fail_after(
            "echo hello", "for n in $(seq 30); do echo fatal: $n; done", "echo '::error file=a.c,line=3::bad%0Aworse'",
            "echo '::error::see above'", noise="seq 100")
        self.assertEqual(self.texts(nothing), [*map(str, range(81, 101)), VERDICT])
        self.assertEqual(self.texts(suspect), [*(f"fatal: {n}" for n in range(23, 31)), *map(str, range(81, 101)), VERDICT])
        self.assertEqual(self.texts(located), ["error: a.c:3: bad", "worse", VERDICT])
        self.assertEqual(self.texts(bare), ["error: see above", *map(str, range(81, 101)), VERDICT])

    def test_a_later_cause_is_shown_beside_an_error_that_the_step_survived(self):
        self.write("probe.c", "#include <nope.h>\n")
        self.write("test_x.py", "def test_a(): assert 1 == 2\n")
        self.write("Makefile", "all:\n\t-gcc -c probe.c\n\t@echo not as it was; seq 8; false\n")
        self.write("u.c", '#include <stdio.h>\nint main(int n, char **v) { n += 2147483647; return puts("3 is not 4"); }')
        copy, footer, words, make, sanitized, linted = self.fail_after(
            "gcc -c probe.c; seq 30; cp absent b", "pytest test_x.py", "pytest test_x.py; echo The upload was refused; echo bye",
            "make", "gcc -fsanitize=undefined u.c; ./a.out",
            "seq -f 'a.py:%g:80: E501 line too long' 15; echo b.py:3: error: Incompatible types", noise="true")
        self.assert_shows(copy, "^probe.c:1", "cp: cannot stat", lacks=["\n30\n"])
        self.assert_shows(footer, "FAILED test_x.py::test_a - assert 1 == 2", lacks=["1 failed"])
        self.assert_shows(words, "FAILED test_x.py", "upload was refused", lacks=["1 failed", "bye"])
        self.assert_shows(make, "probe.c:1", "not as it was")
        self.assert_shows(sanitized, "runtime error: signed", "3 is not 4")
        self.assert_shows(linted, "^a.py:1:", "a.py:12:", "b.py:3: error", lacks=["a.py:13"])

    def test_failed_tests_share_the_room_for_their_output(self):
        self.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(x NONE)\nenable_testing()\n" + "".join(
            f'add_test(NAME t{n} COMMAND sh -c "echo first{n}; seq {lines}; echo last{n}; exit 1")\n'
            for n, lines in enumerate([10, 90, 90, 90], 1)))
        self.write("a.bats", '@test "runs" {\n  seq 40\n  run echo "no port"\n  false\n}\n')
        one, four, bats = self.fail_after("cmake . && ctest --output-on-failure -R t1", "ctest --output-on-failure",
                                          "bats --tap --print-output-on-failure a.bats")
        self.assertEqual(self.texts(one)[1:13], ["first1", *map(str, range(1, 11)), "last1"])
        self.assert_shows(four, *(f"first{n}.*last{n}" for n in range(1, 5)), "1 - t1")
        self.assertEqual(len(four["excerpt"]), 24 + 4 + 1)
        self.assert_shows(bats, "^not ok 1 runs", "line 4", "Last output:\n# no port")

    def test_a_long_output_in_a_report_keeps_its_end_in_the_summary(self):
        output = "".join(f"line {n} of what this test has to say\n" for n in range(50)) + "5%&#13;" * 9000 + "no port"
        self.write("out", f'<testsuite><testcase name="t" status="fail"><system-out>{output}</system-out></testcase></testsuite>')
        self.steps('wf.checkout(), wf.step({ run = "cp out r.xml; exit 1", junit = "r.xml" })')
        self.run_it("--quiet", status=1, has=["t: line 31 of", "line 49 of what this test has to say | no port"])

    def test_nodes_spec_reporter_shows_each_failure_once(self):
        self.write("x.test.js", """const {describe, it} = require('node:test');
            describe('sums', () => { it('adds', () => require('assert').strictEqual(2, 3)); it('passes', () => {}) })""")
        step, = self.fail_after("node --test --test-reporter=spec x.test.js")
        self.assert_shows(step, "✖ adds", "2 !== 3", "x.test.js:2", lacks=["passes", "node:internal"])
        self.assertEqual(sum("2 !== 3" in text for text in self.texts(step)), 1)

    def test_an_error_in_a_template_names_the_line_that_uses_it(self):
        self.write("t.h", "template <class T> int f(T t) { return t.x; }\n")
        self.write("t.cc", '#include "t.h"\nint main() { return f(1); }\n')
        gcc, = self.fail_after("g++ -c t.cc")
        self.assert_shows(gcc, r"^t.cc:2:\d+: +required from here", "t.h:1:.* error")

    def test_a_banner_or_a_numbered_list_hides_no_error(self):
        headings = ["____ Build ____", " Build ".center(80, "_"), "  1) fetch", "test fetch ... started"]
        scripts = [f"echo '{heading}'; seq 12; echo error: no branch" for heading in headings]
        for step in self.fail_after(*scripts, noise="seq 30"):
            self.assertEqual(self.texts(step)[-22:-20], ["error: no branch", "11"])

    def test_a_progress_bar_counts_with_its_last_state_that_is_not_blank(self):
        bars = [f"seq {states} | tr '\\n' '\\r'; echo no port" for states in (3000, 90000)]
        for step in self.fail_after(*bars, r"printf 'no port\r       \r\033[K\r\n'", noise="true"):
            self.assertEqual(self.texts(step), ["no port", VERDICT])

    def test_a_step_that_hangs_also_shows_how_far_it_got(self):
        self.steps('wf.step({ run = "echo a.c:1:1: error: old; seq 50; sleep 60", timeout_minutes = 0.01 })')
        self.run_it(status=1)
        self.assertEqual(self.texts(self.failed_steps()[0]),
                         ["a.c:1:1: error: old", "46", "47", "48", "49", "50", "error: the step timed out after 0.01 minutes"])

    def test_only_the_last_attempt_counts(self):
        self.steps('wf.step({ run = "echo >> n; echo a.c:$(wc -l < n):1: error: no; exit 1", retry = { attempts = 2 } })')
        self.run_it(status=1)
        self.assertEqual(self.texts(self.failed_steps()[0]), ["a.c:2:1: error: no", VERDICT])

    def test_a_workers_lines_are_told_from_the_others(self):
        self.write("out", "[one] --- FAIL: TestA (0.00s)\n[two] ok\n[one]     a_test.go:4: got 1\n[one] FAIL\n[one]     more")
        step, = self.fail_after("cat out")
        self.assertEqual(self.texts(step), ["[one] --- FAIL: TestA (0.00s)", "[one]     a_test.go:4: got 1", VERDICT])

    def test_each_line_has_its_number_in_the_log(self):
        self.yaml_steps(r"""
            - run: seq 70000; echo '::warning::early'; echo '::group::one'; echo inside; echo '::endgroup::'; echo ::group::two
            - run: |
                head -c 300000 /dev/zero | tr '\0' x; echo
                printf '10%%\r\033[1ma.c:1:1: error: \377 no\033[0m\r\n'
                printf 'b.c:1:1: error: %s\n' "$(yes é | head -400 | tr -d '\n')"
                seq 70000; exit 1
            """)
        self.run_it("--quiet", status=1)
        run = self.json("show")
        stored = (self.state / "runs/1/logs/1.log").read_bytes()
        log = stored.decode(errors="replace").split("\n")
        self.assertEqual([log[note["log_line"] - 1] for note in run["notes"] if "log_line" in note], ["warning: early"])
        first, second = run["jobs"][0]["steps"]
        self.assertEqual([stored[group["log_offset"]:group["log_end"]] for group in first["groups"]],
                         [b"--- one\ninside\n", b"--- two\n"])
        self.assertEqual(self.texts(second), ["a.c:1:1: error: \ufffd no", "b.c:1:1: error: " + "é" * 142 + "…", VERDICT])
        self.assertEqual([line.get("marked") for line in second["excerpt"]], [True, True, None])
        for line in second["excerpt"]:
            self.assertIn(line["text"][:20], log[line["log_line"] - 1])

    def test_the_digest_and_runs_without_the_newer_keys_or_their_log(self):
        first, second = self.fail_after("echo a.c:1:1: error: first", "echo b.c:1:1: error: second")
        self.commit()
        self.run_it("--cron", status=1, has=["| a.c:1:1: error: first", "| b.c:1:1: error: second"], lacks=["100%\n"])
        journal = self.state / "runs/2/events.jsonl"
        journal.write_text(re.sub(r',"log_end":\d+', "", journal.read_text()))
        self.assertEqual([step["excerpt"] for step in self.failed_steps()], [first["excerpt"], second["excerpt"]])
        (self.state / "runs/2/logs/1.log").unlink()
        self.assertEqual(self.failed_steps()[0]["excerpt"][-2:], [{"text": "src/file60.c   10   0  100%"}, {"text": VERDICT}])
