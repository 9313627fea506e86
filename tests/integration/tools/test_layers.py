"""tests/tools/layers finds each kind of violation, in a small tree that has none at first."""

import subprocess
import sys

from harness import ROOT, Case

RULES = """\
[layers]
top: LOWER
middle: base
base:
include:
lua: top
[groups]
LOWER: middle base
[parts]
middle: part
[clients]
wfrun.h: lua
[libraries]
stdio.h: top
[stored files]
run.json: base
[exceptions]
"""
TREE = {
    "core/layers.txt": RULES,
    "core/include/wfrun.h": "int wf_public(void);\n",
    "core/base/base.h": "struct wf_thing { int size; };\nint wf_base(void);\n",
    "core/base/base.c": '#include "base/base.h"\n#include <wfrun.h>\n'
                        'int wf_base(void) { return sizeof "run.json"; }\nint wf_public(void) { return 0; }\n',
    "core/middle/middle.h": "int wf_middle(void);\n",
    "core/middle/internal.h": '#include "middle/part/job_parts.h"\n',
    "core/middle/part/job_parts.h": "#pragma once\nstruct wf_job { int number; };\n",
    "core/middle/part/job.c": '#include "base/base.h"\n#include "middle/internal.h"\n'
                              '/* A comment may say "run.json", or\n#include "top/top.h" */\n'
                              "int wf_middle(void) { return wf_base(); }\n",
    "core/top/top.h": "int wf_top(void);\n",
    "core/top/top.c": '#include "middle/middle.h"\n#include <stdio.h>\nint wf_top(void) { return wf_middle(); }\n',
    "lua/client.c": "#include <wfrun.h>\nint wfl_client(void) { return wf_public(); }\n",
}


class Layers(Case):
    def check(self, changes=None):
        """Gives the lines that the check prints for the tree with some files added or replaced."""
        files = TREE | (changes or {})
        for name, text in files.items():
            (self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (self.scratch / name).write_text(text)
        for name in (name for name in files if name.endswith(".c")):
            target = (self.scratch / "build/obj" / name).with_suffix(".o")
            target.parent.mkdir(parents=True, exist_ok=True)
            subprocess.run(["cc", "-c", "-Icore", "-Icore/include", "-o", target, name], cwd=self.scratch, check=True)
        run = subprocess.run([sys.executable, ROOT / "tests/tools/layers", "--root", self.scratch, self.scratch / "build"],
                             capture_output=True, text=True)
        self.assertEqual((run.returncode, run.stderr), (1 if run.stdout else 0, ""))
        return run.stdout.splitlines()

    def test_a_tree_that_keeps_the_rules_passes(self):
        self.assertEqual(self.check(), [])

    def test_a_folder_without_a_line(self):
        self.assertEqual(self.check({"core/new/new.h": "", "core/top/inner/inner.h": ""}), [
            "core/new/new.h:1: folder: core/layers.txt has no line for new",
            "core/top/inner/inner.h:1: folder: core/layers.txt has no line for top/inner"])

    def test_a_line_that_names_an_unknown_folder(self):
        self.assertEqual(self.check({"core/layers.txt": RULES.replace("base:\n", "base: botom\n")}),
                         ["core/layers.txt:4: folder: botom has no line"])

    def test_lines_that_form_a_cycle(self):
        [line] = self.check({"core/layers.txt": RULES.replace("base:\n", "base: middle\n")})
        self.assertRegex(line, r"^core/layers.txt:(3: cycle: middle uses base uses middle|4: cycle: base uses middle uses base)$")

    def test_an_include_from_a_higher_folder(self):
        self.assertEqual(self.check({"core/base/bad.h": '\n#include "top/top.h"\n#include "../middle/middle.h"\n'}), [
            "core/base/bad.h:2: include: base may not use top, which has top/top.h",
            "core/base/bad.h:3: include: base may not use middle, which has ../middle/middle.h"])

    def test_a_symbol_from_a_higher_folder_that_no_header_declares(self):
        self.assertEqual(self.check({"core/middle/bad.c": "\nint wf_top(void);\nint wf_bad(void) { return wf_top(); }\n"}),
                         ["core/middle/bad.c:2: symbol: middle may not use top, which has wf_top"])

    def test_a_client_that_calls_what_the_public_header_lacks(self):
        self.assertEqual(self.check({"lua/bad.c": "int wf_base(void);\nint wfl_bad(void) { return wf_base(); }\n"}),
                         ["lua/bad.c:1: symbol: lua may not use base, which has wf_base"])

    def test_a_private_header_outside_its_folder(self):
        bad = '#include "middle/internal.h"\n#include "middle/part/job_parts.h"\nint wf_bad;\n'
        self.assertEqual(self.check({"core/top/bad.c": bad}), [
            "core/top/bad.c:1: private: middle/internal.h is private to middle",
            "core/top/bad.c:2: private: middle/part/job_parts.h is private to middle"])

    def test_a_private_header_inside_a_public_one(self):
        self.assertEqual(self.check({"core/middle/bad.h": '#include "middle/internal.h"\n'}),
                         ["core/middle/bad.h:1: private: a header that is not private passes middle/internal.h on"])

    def test_a_library_outside_its_folders(self):
        self.assertEqual(self.check({"core/base/bad.h": "#include <stdio.h>\n"}),
                         ["core/base/bad.h:1: library: only top may include stdio.h"])

    def test_a_stored_file_outside_its_folder(self):
        self.assertEqual(self.check({"core/top/bad.h": '#define OTHER "wfrun.json"\n#define RECORD "%s/run.json"\n'}),
                         ["core/top/bad.h:2: stored-file: only base may name run.json"])

    def test_two_structs_of_one_name(self):
        self.assertEqual(self.check({"core/top/bad.h": "struct wf_job;\ntypedef struct wf_thing {\n    int x;\n} thing;\n"}),
                         ["core/top/bad.h:2: struct: core/base/base.h defines struct wf_thing too"])

    def test_an_exception_excuses_one_kind_in_one_file(self):
        bad = '#include "top/top.h"\n#include <stdio.h>\n'
        self.assertEqual(self.check({"core/layers.txt": RULES + "core/base/bad.h: include\n", "core/base/bad.h": bad}),
                         ["core/base/bad.h:2: library: only top may include stdio.h"])

    def test_an_exception_that_is_not_needed(self):
        self.assertEqual(self.check({"core/layers.txt": RULES + "core/base/base.c: include\n"}),
                         ["core/layers.txt:18: exception: core/base/base.c has no violation of the kind 'include'"])
