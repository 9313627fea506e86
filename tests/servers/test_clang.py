"""Coverage under clang: its notes, which have an older format than gcc's, and its source-based profiles."""

import json

from coverage_case import MAIN, SIGN, CoverageCase
from integration.stdlib import test_recipes

FLAGS = "-fprofile-instr-generate -fcoverage-mapping"


class Clang(test_recipes.DownloadedBuild):
    compiler, gcov = "clang", "llvm-cov gcov"
    after_both_tests, after_the_first = "| All | 11 | 72.7% |", "| All | 11 | 63.6% |"  # clang counts one more line


class WithoutOptions(CoverageCase):
    def setUp(self):
        super().setUp()
        self.write("sign.c", SIGN)
        self.write("main.c", MAIN)

    def test_notes_are_read_by_llvm_cov(self):
        self.write("unrun.c", '#include "sign.c"\nint unrun(void) {\nreturn 1;\n}\n')
        script = "clang -c *.c; clang main.o sign.o; ./a.out"
        hand = json.loads(self.sh("mkdir ../hand; cp *.c ../hand; cd ../hand; " + script.replace("clang", "clang --coverage")
                                  + "; gcovr --gcov-executable 'llvm-cov gcov' --json-summary"))
        self.pipeline(f'coverage.instrument(), wf.step("{script}")')
        self.run_it()
        self.check_totals(hand["line_total"], hand["line_covered"])
        self.pipeline(f'coverage.instrument(), wf.step("{script}; truncate -s -8 sign.gcda")')
        self.run_it(status=1, has=["sign.gcda cannot be read: it is cut short"])

    def test_profiles_of_a_downloaded_build_agree_with_llvm_cov(self):
        self.write("unrun.c", "int unrun(void) {\nreturn 0;\n}\n")
        self.write("CMakeLists.txt", """
            cmake_minimum_required(VERSION 3.21)
            project(it C)
            enable_testing()
            add_library(sign SHARED sign.c)
            add_executable(it main.c)
            add_library(unrun SHARED unrun.c)
            target_link_libraries(it sign)
            add_test(NAME a COMMAND it)
            add_test(NAME b COMMAND it 1)
            add_test(NAME c COMMAND it 1 2)
            """)
        build = f"CC=clang CFLAGS='{FLAGS}' cmake -B build; cmake --build build"
        hand = json.loads(self.sh(f"""cp -r . ../hand; cd ../hand
            {{ {build}; LLVM_PROFILE_FILE=$PWD/%p.%m.profraw ctest --test-dir build; }} >&2
            llvm-profdata merge *.profraw -o all
            llvm-cov export -instr-profile=all build/it -object build/libsign.so -object build/libunrun.so"""))
        self.lua(f"""local coverage = require("wfrun.coverage")
            local build = wf.job("build", {{ steps = {{ wf.checkout(), "{build}",
              wf.upload({{ name = "build", path = "build" }}) }} }})
            local test = wf.job("test", {{ needs = build, shards = 2, steps = {{ wf.checkout(),
              wf.download({{ name = "build", path = "build" }}), require("wfrun.ctest").step(), coverage.collect() }} }})
            return wf.workflow({{ jobs = {{ wf.job("report", {{ needs = test, steps = {{ coverage.report(),
              wf.upload({{ name = "report", path = "coverage-report" }}) }} }}) }} }})""")
        self.run_it(has=["| sign.c | 7 | 100.0% |", "| unrun.c | 3 | 0.0% |"])
        lines = hand["data"][0]["totals"]["lines"]
        self.check_totals(lines["count"], lines["covered"])

    def test_a_cut_profile_is_named(self):
        self.pipeline(f"clang {FLAGS} *.c; ./a.out; cp default.profraw cut.profraw; truncate -s $SIZE cut.profraw")
        for size in ("0", "20", "-9"):
            self.run_it("--env", f"SIZE={size}", status=1, has=["cut.profraw", "cannot be read"])
