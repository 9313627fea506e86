"""The coverage recipe: each kind of counts against its tool run by hand, the changed lines, and bad input."""

import json
import os
import re
import shutil
from pathlib import Path

from coverage_case import MAIN, SIGN, CoverageCase
from harness import ROOT

BUILD = "gcc --coverage -c *.c; gcc --coverage main.o sign.o"
PYTHON = Path(shutil.which("pytest")).read_text().split()[0][2:]  # the one that has pytest-cov


class Gcov(CoverageCase):
    def setUp(self):
        super().setUp()
        self.write("sign.c", SIGN)
        self.write("main.c", MAIN)

    def test_shards_add_up_to_what_gcovr_gives_in_every_format(self):
        """The unrun programs include sign.c: one as the others have it, and one with another line."""
        self.write("sign.c", SIGN + "int other(void) {\n#ifdef OTHER\nreturn 1;\n#else\nreturn 2;\n#endif\n}\n")
        self.write("a <b>.c", '#include "sign.c"\nint a(void) {\nreturn 1; // LCOV_EXCL_LINE\n}\n')
        self.write("z.c", '#define OTHER\n#include "sign.c"\n')
        self.sh("mkdir ../hand; cp *.c ../hand")
        hand = json.loads(self.sh(f"cd ../hand; {BUILD}; ./a.out; ./a.out 1; gcovr --json-summary"))
        self.pipeline(f"{BUILD}; ./a.out $(seq 2 $SHARD_NUMBER) || true; true", job="shards = 2,", report="")
        self.run_it(has=["| a \\<b>.c | 1 | 0.0% |", "| sign.c | 9 |"])
        folder = self.check_totals(hand["line_total"], hand["line_covered"])
        self.assertIn("BRDA:2,0,0,1\nBRDA:2,0,1,1\n", (folder / "lcov.info").read_text())
        self.assertIn("FNDA:2,sign\n", (folder / "lcov.info").read_text())
        self.assertIn("a &lt;b&gt;.c", self.pages(folder))
        self.assertIn("LCOV_EXCL_LINE", self.pages(folder))
        metrics = self.json("show")["jobs"][-1]["metrics"]
        self.assertAlmostEqual(metrics[0]["value"], 100 * hand["line_covered"] / hand["line_total"])

    def test_a_file_that_is_cut_anywhere_is_named(self):
        self.pipeline(f"{BUILD}; ./a.out; truncate -s $SIZE $FILE")
        for name, size in (("sign.gcda", "-4"), ("sign.gcda", "-9"), ("sign.gcda", "0"), ("sign.gcno", "-3"), ("main.gcno", "0")):
            self.run_it("--env", f"FILE={name}", "--env", f"SIZE={size}", status=1,
                        has=[f"{name} cannot be read: it is cut short"])

    def test_notes_that_end_before_a_functions_lines_are_cut(self):
        self.pipeline(f"{BUILD}; truncate -s $(grep -obUaP '\\0\\0E\\x01' sign.gcno | sed 's/:.*//;q') sign.gcno; ./a.out")
        self.run_it(status=1, has=["sign.gcno cannot be read: it is cut short"])

    def test_a_header_counts_although_gcovr_gives_up_on_other_notes_that_have_it(self):
        self.write("h.h", "static int h(void) {\nreturn 1;\n}\n")
        self.write("z.c", '#include "h.h"\nint z(void) {\nreturn h();\n}\n')
        script = f"cp z.c gone.c; {BUILD}; rm gone.c; ./a.out"
        hand = json.loads(self.sh(f"mkdir ../hand; cp *.[ch] ../hand; cd ../hand; {script}; gcovr --json-summary"))
        self.pipeline(script)
        self.run_it(has=["| h.h | 2 | 0.0% |", f"| All | {hand['line_total']} |"])

    def test_files_chooses_among_builds(self):
        self.pipeline("mkdir x y; for in in x y; do gcc --coverage *.c -o $in/it; done; x/it; y/it 1", 'files = "x/*.gc*"')
        self.run_it(has=["| sign.c | 6 | 50.0% |"])

    def test_counts_are_found_if_the_prefix_strips_too_much_or_too_little(self):
        """Release 0.1.0's sample strips as many folders as the testing job's workspace has."""
        self.pipeline("mkdir b; gcc --coverage *.c -o b/it; slashes=${PWD//[^\\/]}\n"
                      "GCOV_PREFIX=$PWD GCOV_PREFIX_STRIP=$((${#slashes} + OFF)) b/it")
        for off in (-1, 1):
            self.run_it("--env", f"OFF={off}", has=["| sign.c | 6 | 50.0% |"])

    def test_gcovrs_root_may_be_outside_the_workspace(self):
        self.sh(f"mkdir ../far; mv *.c ../far; cd ../far; {BUILD}; ./a.out")
        self.pipeline("true", f'args = {{ "--root", "{self.scratch}/far" }}')
        self.run_it(has=["| sign.c | 6 | 50.0% |"])

    def test_the_counts_that_release_0_1_0_stored_are_merged(self):
        """The first cell does what that release's coverage.collect did."""
        name = "counts.test.it.1-of-2"
        self.lua(f"""local coverage = require("wfrun.coverage")
            local test = wf.job("test", {{ shards = 2, steps = {{ wf.checkout(), "{BUILD}; ./a.out $(seq 2 $SHARD_NUMBER)",
              "gcovr --json {name}.json; truncate -s $SIZE {name}.json",
              wf.upload({{ when = "matrix.shard == 1", name = "{name}", path = "{name}.json" }}),
              coverage.collect({{ when = "matrix.shard == 2", id = "it" }}) }} }})
            return wf.workflow({{ jobs = {{ wf.job("report", {{ needs = test, steps = {{ coverage.report() }} }}) }} }})""")
        self.run_it("--env", "SIZE=+0", has=["| sign.c | 6 | 83.3% |", "| All | 8 | 87.5% |"])
        self.run_it("--env", "SIZE=-9", status=1, has=[f"{name} cannot be read: it is cut short"])

    def test_paths_start_at_the_repository_wherever_it_is_and_gcovr_starts(self):
        self.sh("mkdir -p lib/src; mv *.c lib/src")
        self.branch_off()
        self.write("lib/src/sign.c", SIGN.replace("return 1", "return +1"))
        self.pipeline(f"cd here/lib/src; {BUILD}; ./a.out", 'working_directory = "here/lib", args = { "-r", "src" }',
                      job='isolation = "sandbox",')
        self.sh("""sed -i 's/wf.checkout()/wf.checkout({ path = "here" })/' ci.lua""")
        self.run_it(has=["| lib/src/main.c | 2 |", "| lib/src/sign.c | 1 | 0.0% | 6 |"])

    def test_counts_that_came_with_the_source_are_passed_over(self):
        self.sh("mkdir old; gcc --coverage main.c sign.c -o old/it; old/it 1; old/it 1 2")
        self.pipeline(f"{BUILD}; ./a.out")
        self.run_it(has=["| sign.c | 6 | 50.0% |", "Passed over old/it-sign.gcda"])

    def test_instrumented_objects_come_from_ccache_with_their_notes(self):
        self.pipeline("""require("wfrun.ccache").step(), coverage.instrument(),
                         wf.step("gcc -c main.c; gcc -c sign.c; gcc *.o; ./a.out")""")
        for hits in (0, 2):
            self.run_it(has=[f"ccache: {hits} of 2 hits", "| sign.c | 6 | 50.0% |"])

    def test_a_build_outside_the_workspace(self):
        self.pipeline('cd "$RUNNER_TEMP"; gcc --coverage "$GITHUB_WORKSPACE"/*.c; ./a.out',
                      'working_directory = "${{ runner.temp }}", args = { "--root", "${{ github.workspace }}", "." }')
        self.run_it(has=["| sign.c | 6 | 50.0% |"])

    def test_a_changed_source_that_no_test_built_counts_as_not_run(self):
        self.branch_off()
        self.write("new/unbuilt.c", "/* a\n   b */\n#include <stdio.h>\nint f(void)\n{\n\n  return 1; // c\n}\n")
        for name in ("filtered.c", "tests/a.c", "sign_test.c", "inline.h", "tools/b.c", "script.py"):
            self.write(name, f"int f{len(name)}(void) {{ return 1; }}\n")
        self.write("table.c", "int table[] = { 1 };\n")
        self.pipeline(f"{BUILD}; rm sign_test.gcno; ./a.out", 'args = { "--exclude", "filtered.c" }',
                      'html = false, diff_threshold = 1, exclude = "tools"')
        self.run_it(status=1, has=["| new/unbuilt.c | 2 | 0.0% | 4-7 (no test built or loaded this file) |",
                                   "| All changed | 2 |", "| All | 8 |"])


class Python(CoverageCase):
    def setUp(self):
        super().setUp()
        self.write("pkg/__init__.py", '"""A docstring."""\n')
        self.write("pkg/sign.py", '''
            """A docstring."""
            def sign(n):
                if n < 0:
                    return -1
                if n == 0:  # pragma: no cover
                    return 0
                if n > 9:
                    return max(n,
                               10)
                return 1
            ''')
        self.write("pkg/unused.py", "x = 1\n")
        self.write("pkg/omitted.py", "x = 1\n")
        self.write(".coveragerc", "[run]\nbranch = True\nsource = pkg\nomit = pkg/omit*\n")
        for name, number in (("a", -1), ("b", 1)):
            self.write(f"test_{name}.py", f"from pkg.sign import sign\ndef test_it(): assert sign({number}) == {number}\n")

    def hide_gcovr(self):
        folder = self.scratch / "bin"
        folder.mkdir()
        for name in "bash sh find xargs mkdir rm sed pwd printf env pytest".split():
            (folder / name).symlink_to(shutil.which(name))
        return ["--env", f"PATH={folder}"]

    def test_pytests_shards_agree_with_coverage_py_and_need_no_gcovr(self):
        self.branch_off()
        self.sh("sed -i 's/ 10)/ 11)/' pkg/sign.py; echo y = 2 | tee -a pkg/omitted.py > outside.py")
        hand = json.loads(self.sh(f"cp -r . ../hand; cd ../hand; {PYTHON} -m coverage run -m pytest >&2; "
                                  f"{PYTHON} -m coverage json -q -o -"))["totals"]
        self.pipeline('pytest.step({ args = "--cov" })', job="shards = 2,", report="")
        self.run_it(*self.hide_gcovr(),
                    has=["| pkg/sign.py | 1 | 0.0% | 8 |", "| All changed | 1 |", "| pkg/unused.py | 1 | 0.0% |"])
        folder = self.check_totals(hand["num_statements"], hand["covered_lines"])
        self.assertIn("pragma: no cover", self.pages(folder))
        self.assertIn('filename="pkg/sign.py"', (folder / "cobertura.xml").read_text())
        self.assertIn(f"BRF:{hand['num_branches']}\nBRH:{hand['covered_branches']}\n", (folder / "lcov.info").read_text())

    def test_the_settings_sources_say_which_unloaded_files_count(self):
        self.write("lib/far/__init__.py", "")
        self.branch_off()
        for name in ("pkg/new/a.py", "lib/far/new/a.py", "script.py"):
            self.write(name, "x = 1\n")
        self.pipeline('pytest.step({ args = "--cov", env = { PYTHONPATH = "lib" } })')
        for sources, changed in (("source_pkgs = pkg", 1), ("source = pkg, far", 3)):
            self.write(".coveragerc", f"[run]\n{sources}\n")
            self.run_it(has=[f"| All changed | {changed} | 0.0% |"])

    def test_one_test_alone_is_not_judged(self):
        self.pipeline('pytest.step({ args = "--cov" }), coverage.collect(), coverage.report({ threshold = 100 })')
        self.run_it(status=1, has=["below the threshold"])
        self.wfrun("rerun", "--test", "test_a.test_it", has=["Coverage is not measured"], lacks=["metric"])

    def test_parallel_files_of_another_job_and_cut_ones(self):
        self.lua(f"""local coverage = require("wfrun.coverage")
            local test = wf.job("test", {{ steps = {{ wf.checkout(),
              "for n in -1 1; do echo \\"import pkg.sign as s; s.sign($n)\\" > it.py; {PYTHON} -m coverage run -p it.py; done",
              "set -- .coverage.*; truncate -s $SIZE $1", wf.upload({{ name = "data", path = ".coverage.*" }}) }} }})
            return wf.workflow({{ jobs = {{ wf.job("report", {{ needs = test, steps = {{ wf.checkout(),
              wf.download({{ name = "data", path = "data" }}), coverage.collect(),
              coverage.report({{ html = false }}) }} }}) }} }})""")
        self.run_it("--env", "SIZE=+0", has=["| pkg/sign.py | 6 | 83.3% |"])
        for size in ("-1", "0"):
            self.run_it("--env", f"SIZE={size}", status=1, has=["data/.coverage.", "cannot be read: it is cut short"])


class Lcov(CoverageCase):
    """With lcov files, whose counts the tests can choose."""

    def counts(self, ran, missed=0, source="it.js"):
        lines = "".join(f"DA:{line + 1},{int(line < ran)}\n" for line in range(ran + missed))
        return f"TN:\nSF:{source}\n{lines}end_of_record\n"

    def measure(self, text, report=""):
        self.write("counts", text)
        self.pipeline("cp counts lcov.info", report=f"html = false, {report}")

    def test_shards_agree_with_lcov_whatever_form_their_paths_have(self):
        self.write("web/src/a.js", "one\ntwo\nthree\n")
        self.write("1", "\ufeffTN:\r\nSF:src/a.js\r\nFN:1,3,f\r\nFNDA:1,f\r\n"
                        "DA:1,1,hash\r\nDA:2,0\r\nDA:3,0\r\nend_of_record\r\n")
        self.write("2", "SF:/far/away/web/src/a.js\nBRDA:2,0,a > b,-\nDA:1,5000000000\nDA:2,1\nend_of_record\n"
                        "SF:/usr/include/stdio.h\rDA:1,0\rend_of_record\rSF:../../gone.js\nDA:7,0\nend_of_record")
        self.write("fixtures/lcov.info", self.counts(9))
        self.pipeline("mkdir web/out; cp $SHARD_NUMBER web/out/any.info", job="shards = 2,", report="")
        self.run_it(has=["| web/src/a.js | 3 | 66.7% |", "| gone.js | 1 | 0.0% |", "Passed over fixtures/lcov.info"])
        folder = self.check_totals(4, 2)
        self.assertIn("FN:1,f\nFNDA:1,f\n", (folder / "lcov.info").read_text())
        self.assertIn("DA:1,5000000001\n", (folder / "lcov.info").read_text())
        self.assertIn("three", self.pages(folder))

    def test_names_that_xml_cannot_hold(self):
        """lcov 1 writes the first file's name in Latin-1, and the second has such a name."""
        self.branch_off()
        self.write("é.js", "one\ntwo\n")
        self.write(os.fsdecode(b"\xfc.js\a "), "three\n")
        (self.repo / "counts").write_text(self.counts(1, 1, "é.js") + self.counts(1, 0, "ü.js\a "), "latin-1")
        for renderer in ("", f'python = "{PYTHON}"'):
            self.pipeline("cp counts lcov.info", report=renderer)
            self.run_it(has=["| é.js | 2 | 50.0% | 2 |", "| All changed | 3 | 66.7% |"])
            folder = self.reports()
            self.assertIn("three", self.pages(folder))
            self.assertIn('filename="ü.js??"', (folder / "cobertura.xml").read_text())

    def test_files_names_what_to_read(self):
        self.write("kept/counts.txt", self.counts(1, 1))
        self.pipeline("echo cut > lcov.info", 'files = "${{ vars.FILES }}"')
        self.run_it("--var", "FILES=kept/*", has=["| All | 2 | 50.0% |"])
        self.run_it("--var", "FILES=other/*", status=1, has=["no coverage file matches other/*"])

    def test_a_cut_file_is_named(self):
        whole = self.counts(2) * 2
        for text in (whole[:-4], whole[:-14], whole[:-16], whole + "TN:\n", "", whole[:20] + "\n" + whole):
            self.measure(text)
            self.assertRegex(self.run_it(status=1), r"lcov.info(:\d+)?: the lcov file is cut short")

    def test_an_info_file_is_known_after_comments_and_when_little_is_left(self):
        self.write("counts", "#by lcov 2\n" + self.counts(1, 1))
        self.pipeline("cp counts a.info; echo Some notes > b.info; tail -n +2 counts > rest; head -c $SIZE rest > c.info")
        self.run_it("--env", "SIZE=999", has=["| All | 2 | 50.0% |"])
        self.assertIn("DA:1,2\n", (self.reports() / "lcov.info").read_text())
        for size in (0, 2):
            self.run_it("--env", f"SIZE={size}", status=1, has=["c.info: the lcov file is cut short"])

    def test_exclude_takes_the_globs_of_other_keys(self):
        names = ("a.js", "b.js", "gen/deep/c.js", "gen/kept.js", "lib/d.min.js")
        self.measure("".join(self.counts(2 ** power, source=name) for power, name in enumerate(names)),
                     'exclude = { "[b-z].js", "./gen/", "!gen/kept.js", "**/*.min.js" }')
        self.run_it(has=["| All | 9 |"])

    def test_a_job_that_measures_nothing_is_warned_of(self):
        self.write("counts", self.counts(1))
        self.lua("""local coverage = require("wfrun.coverage")
            local function job(id, shards, script)
              return wf.job(id, { shards = shards, steps = { wf.checkout(), script, coverage.collect() } })
            end
            local needs = { job("some", 2, "[ $SHARD_NUMBER = 1 ] || cp counts lcov.info"), job("none", 2, "true"),
                            job("single", nil, "true") }
            local report = wf.job("report", { needs = needs, steps = { coverage.report({ html = false }) } })
            return wf.workflow({ jobs = { report } })""")
        self.assertEqual(self.run_it("--quiet", has=["single: warning: This job has measured no lines",
                                                     "No cell of none has measured"]).count("warning:"), 2)

    def test_a_warm_run_takes_no_counts_from_an_earlier_one(self):
        self.write("1", "SF:it.js\nDA:1,1\nDA:2,0\nend_of_record\n")
        self.write("2", "SF:it.js\nDA:1,0\nDA:2,1\nend_of_record\n")
        self.pipeline("for test in $(cat tests); do cp $test $test.info; done")
        for tests, percent in (("1 2", "100.0%"), ("1", "50.0%"), ("1 2", "100.0%")):
            self.write("tests", tests)
            self.run_it("--warm", has=[f"| All | 2 | {percent} |"])

    def test_thresholds_are_met_exactly_or_not_at_all(self):
        self.measure(self.counts(577, 423), "threshold = 57.7")
        self.run_it()
        self.measure(self.counts(2999, 1), "threshold = 100")
        self.run_it(status=1, has=["| All | 3000 | 99.9% |", "coverage is 99.96%, below the threshold of 100%"])

    def test_the_changed_lines_that_did_not_run_are_named_and_judged(self):
        name = "a,b|c.js"
        self.write(name, "same\n" * 8)
        self.branch_off()
        self.write(name, "same\nnew\nnew\nnew\nnew\nsame\nnew\nnew\n" + "same\n" * 6)
        counts = f"SF:{name}\nDA:1,0\nDA:2,1\nDA:3,0\nDA:5,0\nDA:7,1\nDA:8,0\nend_of_record\n"
        self.measure(counts, "diff_threshold = 40")
        row = "| a,b\\|c.js | 5 | 40.0% | 3-5, 8 |"
        self.run_it(has=[row, f"{name}:3", "No test ran the changed lines 3-5", "No test ran the changed line 8"])
        self.wfrun("show", has=[row])
        self.assertEqual([(found["name"], round(found["value"])) for found in self.json("show")["jobs"][-1]["metrics"]],
                         [("coverage", 33), ("changed-line coverage", 40)])
        self.measure(counts, "threshold = 30, diff_threshold = 40.01")
        self.run_it(status=1, has=["changed-line coverage is 40.00%, below the threshold of 40.01%"])
        self.assertIn(row, (self.reports() / "coverage.md").read_text())

    def test_a_bundle_replays_with_its_base(self):
        self.branch_off()
        self.write("it.js", "one\ntwo\n")
        self.measure(self.counts(1, 1), "diff_threshold = 100")
        self.commit()
        self.wfrun("ci.lua", status=1)
        self.wfrun("bundle", "--output", "../run.wfrun")
        self.sh("rm -rf .git")
        self.env["WFRUN_HOME"] = str(self.scratch / "elsewhere")
        self.wfrun("replay", "run.wfrun", cwd=self.scratch, status=1, has=["| it.js | 2 | 50.0% | 2 |"])

    def test_a_language_has_several_extensions(self):
        self.branch_off()
        self.write("new.mjs", "one\n")
        self.measure(self.counts(1), "diff_threshold = 1")
        self.run_it(status=1, has=["| new.mjs | 1 | 0.0% |"])

    def test_a_change_without_code_passes(self):
        self.write("it.js", "one\n")
        self.branch_off()
        self.write("it.js", "one\n// two\n")
        self.measure(self.counts(1), "diff_threshold = 100")
        self.run_it(has=["No line of code has changed since"])

    def test_a_missing_base_fails_only_with_diff_threshold(self):
        self.commit()
        self.sh("git branch -m lonely")
        self.measure(self.counts(1))
        self.run_it(has=["the base cannot be found", "default branch"])
        self.measure(self.counts(1), "diff_threshold = 0")
        self.run_it(status=1, has=["the changed lines cannot be judged", "default branch"])

    def test_nights_start_without_a_base_and_go_on_from_the_last_green_one(self):
        self.write("it.js", "one\n")
        self.measure(self.counts(1, 1), "threshold = 30, diff_threshold = 100")
        self.commit()
        self.run_it("--cron")
        self.wfrun("logs", has=["There is no base yet"])
        self.write("it.js", "one\ntwo\n")
        self.write("counts", self.counts(1, 2))
        self.commit()
        self.run_it("--cron", status=1, has=["changed-line coverage is 0.00%"])
        self.wfrun("logs", "--job", "report", has=["(last green)", "Down by 16.67 points from 50.0% at the base"])


class Manual(CoverageCase):
    def test_the_examples(self):
        page = (ROOT / "docs/coverage.md").read_text()
        cmake, shown, python = re.findall(r"^```\w+\n(.*?)^```", page, re.S | re.M)
        self.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.21)\nproject(it C)\nenable_testing()\n"
                                     "add_executable(it main.c sign.c)\n"
                                     "add_test(a it)\nadd_test(b it 1)\nadd_test(c it 1 2)\n")
        self.write("main.c", MAIN)
        self.write("sign.c", SIGN)
        self.write("ci.lua", cmake)
        self.commit()
        self.run_it()
        self.sh("git checkout -qb topic; sed -i 's/^return 1;/if (n > 9)\\nreturn 2;\\n&/' sign.c")
        output = re.sub(r"(?m)^report +\| ?", "", self.run_it(status=1))
        for line in shown.splitlines():
            self.assertIn(re.sub("since [0-9a-f]+", "since " + self.sh("git rev-parse --short=7 main").strip(), line), output)

        self.write("test_it.py", "def test_it():\n    pass\n")
        self.pipeline(python.replace("coverage.collect(),", "").strip().rstrip(","), job="shards = 2,")
        self.run_it(has=["| test_it.py | 2 | 100.0% |"])
