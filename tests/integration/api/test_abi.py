"""The library's symbols and its header's ABI only ever grow."""

import subprocess
from pathlib import Path

import abi
from harness import WFRUN, Case

BUILD = Path(WFRUN).parent
LIBRARY = BUILD / "libwfrun.so"


class Abi(Case):
    def record(self, name, *changes):
        """Describes the header with some (old, new) texts replaced."""
        folder, text = self.scratch / name, abi.HEADER.read_text()
        folder.mkdir()
        for old, new in changes:
            self.assertIn(old, text)
            text = text.replace(old, new)
        (folder / "wfrun.h").write_text(text)
        abi.describe(folder, LIBRARY, folder / "wfrun.h")
        return folder

    def test_the_record_holds(self):
        now = self.record("now")
        self.assertEqual("\n".join(abi.breaks(abi.RECORD, now)), "")
        self.assertEqual(abi.additions(abi.RECORD, now), [], "`make abi` records what is new")

    def test_the_libraries_export_the_header_and_nothing_else(self):
        for library in (LIBRARY, BUILD / "libwfrun.a"):
            names = [name for name in abi.exported(library) if not name.startswith("__")]  # a sanitizer's
            self.assertEqual(names, abi.functions(abi.HEADER), library)
        self.assertEqual(abi.exported(BUILD / "lua/wfrun.so"), ["luaopen_wfrun"])
        self.assertIn("soname: [libwfrun.so.0]", abi.output("readelf", "--dynamic", LIBRARY))

    def test_run_plan_check_and_eval_reach_the_engine_only_through_the_header(self):
        def names(flag, *patterns):
            files = [file for pattern in patterns for file in (BUILD / "obj").glob(pattern)]
            lines = abi.output("nm", "--extern-only", "--portability", flag, *files).splitlines()
            return {line.split()[0] for line in lines if line.startswith(("wf_", "wfl_"))}

        allowed = set(abi.functions(abi.HEADER)) | names("--defined-only", "core/base/*.o")
        files = ["commands/run", "commands/plan", "commands/check", "commands/eval", "flags",
                 "console/messages", "console/console", "console/output"]
        used = names("--undefined-only", *(f"core/cli/{name}.o" for name in files))
        self.assertLessEqual({"wf_run_start", "wf_plan", "wf_check", "wf_eval"}, used)
        self.assertEqual(used - allowed, set())
        for_options = {"wf_option_table", "wf_words_add", "wf_run_set_private_options"}
        self.assertEqual(names("--undefined-only", "core/cli/options.o") - allowed, for_options)

    def test_the_header_stands_alone_in_c_and_cpp(self):
        for compiler, language, standard in (("cc", "c", "c99"), ("c++", "c++", "c++11")):
            run = subprocess.run([compiler, f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-fsyntax-only", "-x", language,
                                  abi.HEADER], capture_output=True, text=True)
            self.assertEqual((run.returncode, run.stderr), (0, ""))

    def test_the_check_tells_a_break_from_an_addition(self):
        old = self.record("old")
        version = abi.constants(old)["WF_OPTIONS_VERSION"]
        bump = (f"WF_OPTIONS_VERSION {version}", f"WF_OPTIONS_VERSION {version + 1}")
        grow = ("} wf_options;", "const char *later; } wf_options;")
        additions = self.record("added", bump, grow, ("WF_OK = 0,", "WF_OK = 0, WF_ELATER = -99,"),
                                ("} wf_verdict;", ", WF_LATER } wf_verdict; int wf_later(wf_run *run);"))
        self.assertEqual(abi.breaks(old, additions), [])
        for number, changes in enumerate((
                [grow], [bump, grow, ("bool strict;", "bool first, strict;")],
                [bump, grow, ("unsigned parallel;", "long parallel;")],
                [("message[1024]", "message[512]")], [("WF_EINVAL = -2", "WF_EINVAL = -20")],
                [("double wf_value_number", "float wf_value_number")], [("wf_value_free(", "wf_value_drop(")])):
            with self.subTest(changes):
                self.assertNotEqual(abi.breaks(old, self.record(f"broken-{number}", *changes)), [])
