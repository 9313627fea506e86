"""wfrun init, and the workflows that it writes, on real make, CMake and pytest projects."""

import json
import re

from harness import ROOT, Case

CMAKE = "cmake_minimum_required(VERSION 3.16)\nproject(sample C)\nadd_executable(sample main.c)\n"


class Init(Case):
    def program_exits(self, status):
        self.write("main.c", f"int main(void) {{ return {status}; }}\n")

    def makefile(self, rest):
        self.program_exits(0)
        self.write("Makefile", "sample: main.c\n\t$(CC) -o $@ main.c\n" + rest)

    def workflows(self):
        return sorted(path.name for path in self.repo.glob("ci/*.lua"))

    def files(self):
        return {path: path.read_bytes() for path in self.repo.rglob("*") if path.is_file() and ".git" not in path.parts}

    def test_a_make_project_passes_until_its_test_fails(self):
        self.makefile(".PHONY: test\ntest: sample\n\t./sample\n")
        self.commit()
        self.wfrun("init", has=["Wrote ci/make.lua", "wfrun ci/make.lua"], lacks=["only builds", "workspace.library"])
        self.assertEqual([found["file"] for found in self.json()], ["ci/coverage.lua", "ci/make.lua"])
        self.wfrun("check", "ci/make.lua")
        self.wfrun("ci/make.lua", has=["./sample"])
        self.program_exits(3)
        self.wfrun("ci/make.lua", status=1, has=["Error 3"])

    def test_check_stands_in_for_test(self):
        self.makefile("lint check:: sample ; X=1 ./sample\n")
        self.wfrun("init")
        self.wfrun("ci/make.lua", has=["X=1 ./sample"])

    def test_a_makefile_without_a_test_rule_only_builds(self):
        self.makefile("# test: later\ntest := 1\ntest: X = 1\n.PHONY: test\nunit-test:\n\techo test: no; false\n")
        self.wfrun("init", has=["only builds", "no rule for test or check"])
        self.wfrun("ci/make.lua", has=["-o sample"], lacks=["make test"])
        self.write("main.c", "not C")
        self.wfrun("ci/make.lua", status=1)

    def test_a_cmake_project_passes_beside_its_own_build_until_its_test_fails(self):
        self.program_exits(0)
        self.write("CMakeLists.txt", CMAKE + "enable_testing()\nadd_test(NAME exits_well COMMAND sample)\n")
        self.write("Makefile", "all:\n\tcmake -B build\n")
        self.sh("make")
        self.wfrun("init", lacks=["only builds"])
        self.assertEqual(self.workflows(), ["cmake.lua", "coverage.lua"])
        self.wfrun("ci/cmake.lua", has=["exits_well"])
        self.program_exits(1)
        self.wfrun("ci/cmake.lua", status=1, has=["ctest exited"])

    def test_a_cmake_project_without_tests_only_builds(self):
        self.program_exits(0)
        self.write("CMakeLists.txt", CMAKE + "# enable_testing()\n")
        self.wfrun("init", has=["only builds"])
        self.wfrun("ci/cmake.lua", has=["Built target sample"])

    def test_a_pytest_project_passes_until_its_test_fails(self):
        self.write("sums.py", "TOTAL = 2\n")
        self.write("tests/unit/test_sums.py", "import sums\ndef test_total():\n    assert sums.TOTAL == 2\n")
        self.wfrun("init")
        self.assertEqual(self.workflows(), ["coverage.lua", "pytest.lua"])
        self.wfrun("ci/pytest.lua", has=["1 passed"])
        self.write("sums.py", "TOTAL = 3\n")
        self.wfrun("ci/pytest.lua", status=1, has=["test_total"])

    def test_a_src_layout_is_importable_outside_a_repository(self):
        self.sh("rm -rf .git")
        self.write("src/sums/__init__.py", "TOTAL = 2\n")
        self.write("sums_test.py", "import sums\ndef test_total():\n    assert sums.TOTAL == 2\n")
        self.wfrun("init")
        self.wfrun("ci/pytest.lua", has=["1 passed"])

    def test_the_coverage_of_a_make_project_whose_makefile_sets_the_flags(self):
        self.makefile("CC = gcc -std=c99\nCFLAGS = -O0\nPROBE := $(shell echo 'int f() {}' | $(CC) -x c -c -o /dev/null -)\n"
                      "check: sample\n\t./sample\n")
        self.wfrun("init", has=["Wrote ci/coverage.lua", "wfrun ci/coverage.lua"])
        self.wfrun("ci/coverage.lua", has=["| main.c | 1 | 100.0% |", "| All | 1 |"])
        self.wfrun("artifacts", "--name", "coverage", "--output", "../report")
        self.assertIn("main.c", (self.scratch / "report/html/index.html").read_text())

    def test_the_coverage_of_a_cmake_project_with_python_tests_too(self):
        self.program_exits(0)
        self.write("CMakeLists.txt", CMAKE + 'set(CMAKE_C_FLAGS -Wall)\nenable_testing()\nadd_test(NAME it COMMAND sample)\n')
        self.write("src/sums/__init__.py", "def one():\n    return 1\n")
        self.write("tests/test_sums.py", "import sums\ndef test_nothing():\n    pass\n")
        self.write("setup.cfg", "[coverage:run]\nsource = sums\n[coverage:report]\nfail_under = 99\n")
        self.wfrun("init")
        self.wfrun("ci/coverage.lua",
                   has=["| main.c | 1 | 100.0% |", "| src/sums/\\_\\_init\\_\\_.py | 2 | 50.0% |", "| All | 3 |"])

    def test_a_makefile_of_commands_beside_pytest_is_not_measured(self):
        self.write("Makefile", "test:\n\tfalse\n")
        self.write("test_it.py", "def test_nothing():\n    pass\n")
        self.wfrun("init")
        self.wfrun("ci/coverage.lua", has=["| All | 2 | 100.0% |"])

    def test_coverage_without_tests_fails_and_init_says_so(self):
        self.makefile("")
        self.wfrun("init", has=["It fails until you give it a step that runs the tests"])
        self.wfrun("ci/coverage.lua", status=1, has=["no line was counted as run"])

    def test_each_kind_gets_a_file_at_the_root_from_any_folder(self):
        self.makefile("")
        self.write("pyproject.toml", "[tool.pytest.ini_options]\n")
        self.write("docs/index.md", "")
        self.wfrun("init", cwd=self.repo / "docs", has=["wfrun ../ci/make.lua", "wfrun ../ci/pytest.lua"])
        self.assertEqual(self.workflows(), ["coverage.lua", "make.lua", "pytest.lua"])

    def test_nothing_is_overwritten(self):
        self.makefile("")
        self.wfrun("init")
        for path in self.files():
            path.write_text("# mine\n")
        before = self.files()
        self.wfrun("init", has=["Kept  ci/make.lua", 'add "ci/.types"'], lacks=["Wrote"])
        self.assertEqual(self.files(), before)

    def test_a_dangling_link_and_the_other_settings_file_are_kept(self):
        self.makefile("")
        self.write(".luarc.jsonc", "{}")
        self.sh("mkdir ci; ln -s ../elsewhere ci/make.lua")
        self.wfrun("init", has=["Kept  ci/make.lua", "Kept  .luarc.jsonc", 'add "ci/.types"'])
        self.assertFalse((self.repo / "elsewhere").exists())
        self.assertFalse((self.repo / ".luarc.json").exists())

    def test_an_unknown_project_gets_nothing(self):
        self.write("pyproject.toml", "[project]\n")
        self.write("tools/test_data.py", "print(1)\n")
        before = self.files()
        self.wfrun("init", status=2, has=["no Makefile, CMakeLists.txt or pytest tests", str(self.repo)])
        self.assertEqual(self.files(), before)

    def test_a_file_in_the_way_is_named(self):
        self.makefile("")
        self.write("ci", "a script")
        self.wfrun("init", status=2, has=[f"{self.repo}/ci"], lacks=["Wrote"])

    def test_the_types_declare_every_member_of_every_public_module(self):
        self.makefile("")
        self.wfrun("init")
        [library] = json.loads((self.repo / ".luarc.json").read_text())["workspace.library"]
        for module in ROOT.glob("stdlib/wfrun/*.lua"):
            name = "wfrun" if module.stem == "init" else f"wfrun.{module.stem}"
            self.function(f"""dofile("{self.repo}/{library}/wfrun/{module.name}")
                              for key in pairs(require("{name}")) do note(key) end""")
            self.run_it()
            declared = (self.repo / library / "wfrun" / module.name).read_text()
            self.assertEqual(sorted(re.findall(r"^---.*\n(?:function )?M\.(\w+)", declared, re.M)), self.trace())
        text = "".join(path.read_text() for path in (self.repo / library).rglob("*.lua"))
        used = set(re.findall(r"wfrun\.[A-Z]\w+", text))
        self.assertEqual(used - set(re.findall(r"@(?:class|alias) (wfrun\.\w+)", text)), set())
