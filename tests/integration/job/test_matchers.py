"""Problem matchers, by the rules of GitHub's runner."""

import json
import shutil

from harness import ROOT
from setup_case import CHECKOUT, SetupCase

GCC = {"regexp": r"^(.+?):(\d+):(\d+): (\w+): (.*?)(?: \[(.*)\])?$",
       "file": 1, "line": 2, "column": 3, "severity": 4, "message": 5, "code": 6}
ADD = "- run: echo ::add-matcher::m.json\n"


def matcher(*patterns, owner="m", **keys):
    return {"owner": owner, "pattern": list(patterns), **keys}


def saying(regexp, **keys):
    return matcher({"regexp": regexp, "message": 1}, **keys)


class Matchers(SetupCase):
    def save(self, *matchers, name="m.json"):
        self.write(name, json.dumps({"problemMatcher": matchers}))

    def annotations(self, *keys):
        return [tuple(note.get(key) for key in keys) if len(keys) > 1 else note.get(keys[0])
                for note in self.json("show")["notes"] if "level" in note]

    def match(self, output, *keys):
        """Prints the output with the matchers of m.json, and gives these keys of each annotation."""
        (self.repo / "output").write_bytes(output.encode(errors="surrogateescape"))
        self.yaml_steps(CHECKOUT + ADD + "- run: cat output")
        self.run_it("--quiet")
        return self.annotations(*keys or ["message"])

    def test_gcc_in_colour_on_the_host_and_in_a_sandbox(self):
        self.save(matcher(GCC))
        self.write("src/a.c", "int f(void) {\n  int unused; return missing; }\n")
        self.yaml_steps(CHECKOUT + ADD + "- run: LC_ALL=C gcc -Wall -Wno-return-type -fdiagnostics-color -c $PWD/src/a.c")
        for run, place in enumerate(("sandbox", "host"), 1):
            self.run_it("--isolation", place, status=1, has=["a: error: src/a.c:2: 'missing' undeclared"])
            self.assertEqual(self.annotations("level", "file", "line", "col", "code"),
                             [("error", "src/a.c", "2", "22", None), ("warning", "src/a.c", "2", "7", "-Wunused-variable")])
            log = (self.state / f"runs/{run}/logs/1.log").read_text().split("\n")
            self.assertIn("unused variable", log[self.annotations("log_line")[1] - 1])

    def test_several_patterns_need_consecutive_lines_and_the_last_may_loop(self):
        head, kind, item = ({"regexp": "^in (.*)", "code": 1}, {"regexp": "^as (.*)", "severity": 1},
                            {"regexp": "^- (.*)", "message": 1})
        output = "in a\nas warning\n- 1\n- 2\ngap\n- 3\nin b\ngap\nas error\n- 4\nin c\nin d\nas NOTICE\n- 5\n"
        self.save(matcher(head, kind, item | {"loop": True}))
        self.assertEqual(self.match(output, "code", "level", "message"),
                         [("a", "warning", "1"), ("a", "warning", "2"), ("d", "notice", "5")])
        self.save(matcher(head, kind, item))
        self.assertEqual(self.match(output), ["1", "5"])
        self.save(saying("^- (2)", owner="first"), matcher(head, kind, item | {"loop": True}))
        self.assertEqual(self.match("in a\nas error\n- 1\n- 2\n- 3\n", "code", "message"), [("a", "1"), (None, "2")])

    def test_severities_numbers_and_messages(self):
        self.save(matcher({"regexp": r"^(\w*),(.*),(.*)", "severity": 1, "line": 2, "message": 3}, severity="Warning"),
                  saying("^(info),", owner="next"))
        output = ",007,a\r\nERROR,x,b\ninfo,1,c\nerror,1, \nx\rnotice,99999999999,d"
        self.assertEqual(self.match(output, "level", "line", "message"),
                         [("warning", "7", "a"), ("error", None, "b"), ("error", None, "info"), ("notice", None, "d")])

    def test_files(self):
        self.save(matcher({"regexp": r"^(.*)\|(.*)\|", "fromPath": 1, "file": 2, "message": 0}, fromPath="own/lib/default.proj"))
        self.write("lib/a.c", "")
        lines = ["|a.c|", "own/x.proj|lib/../lib/a.c|", "x|$PWD/own/lib/a.c|", "x|made.c|",
                 "x|missing.c|", "x|/etc/passwd|", "x|own|"]
        self.yaml_steps("- {uses: actions/checkout@v4, with: {path: own}}\n- run: touch made.c; echo ::add-matcher::own/m.json\n"
                        + "".join(f'- run: echo "{line}"\n' for line in lines) + "- run: echo \"::error file=$PWD/own/b.c::x\"")
        self.run_it()
        self.assertEqual(self.annotations("file"), ["lib/a.c", "lib/a.c", "lib/a.c", "made.c", None, None, None, "own/b.c"])

    def test_adding_replacing_and_removing(self):
        self.save(saying("(a)", owner="One"), saying("(b)", owner="two"))
        self.save(saying("(c)", owner="one"), name="other.json")
        self.yaml_steps(CHECKOUT + """- run: |
            echo abc; for n in $(seq 300); do echo ::add-matcher::m.json; done; echo abc
            echo ::add-matcher::other.json; echo abc; echo a
            echo '::remove-matcher owner=ONE::'; echo abc
            echo ::remove-matcher::m.json; echo abc
            echo '::remove-matcher owner=two::m.json'; echo ::add-matcher::""")
        self.run_it()
        self.assertEqual(self.annotations("message"),
                         ["a", "c", "b", "remove-matcher needs either an owner or a file", "add-matcher needs a file"])

    def test_patterns_are_read_as_dotnet_reads_them(self):
        self.write("m.json", "\ufeff" + r"""{ // as people save it
            "ProblemMatcher": [
              {"owner": "a", "pattern": [{"regexp": "^(?<first>[\\w-.]+) (\\u00e9.)\\_$", "Message": "1", "code": 2},]},
              {"owner": "b", "pattern": [{"regexp": "(?<=a+)(b)", "message": 1}]}]}""".replace("\n", "\r\n"))
        self.assertEqual(self.match("\udcff\na-b.c éü_\n", "message", "code"), [("éü", "a-b.c")])
        self.wfrun("show", has=["the matcher 'b': pattern 1: 'regexp': "])

    def test_an_invalid_file_fails_the_step_and_says_why(self):
        message = {"regexp": "(a)", "message": 1}
        cases = {
            "a matcher has no 'owner'": [matcher(message, owner="")],
            "two matchers have the owner 'M'": [matcher(message), matcher(message, owner="M")],
            "the matcher 'm': 'severity' must be error, warning or notice, not 'info'": [matcher(message, severity="info")],
            "the matcher 'm': 'pattern' must be a list of 1 to 64": [matcher()],
            "the matcher 'm': no pattern sets 'message'": [matcher({"regexp": "a"})],
            "the matcher 'm': pattern 1: 'regexp': missing closing parenthesis": [saying("(a")],
            "the matcher 'm': pattern 1: 'message' must be the number of a group, from 0 to 0": [saying("a")],
            "the matcher 'm': pattern 2: an earlier pattern sets 'message' too": [matcher(message, message)],
            "the matcher 'm': pattern 1: only the last of several": [matcher(message | {"loop": True})],
            "the matcher 'm': pattern 2: a pattern with 'loop' must set": [matcher(message, {"loop": True})],
            "it must be an object with the list": "[]",
            "line 1": "{",
            "a job may add at most 256": [saying("(z)", owner=str(n)) for n in range(257)],
        }
        for number, content in enumerate(cases.values()):
            self.write(f"{number}.json", content if isinstance(content, str) else json.dumps({"problemMatcher": content}))
        names = [*(f"{number}.json" for number in range(len(cases))), "absent", "pipe"]
        self.yaml_steps(CHECKOUT + "- run: mkfifo pipe\n" +
                        "".join(f"- {{if: always(), run: 'echo ::add-matcher::{name}; echo a'}}\n" for name in names))
        self.run_it(status=1)
        errors = [step["error"] for step in self.json("show")["jobs"][0]["steps"] if "error" in step]
        self.assertEqual(len(errors), len(names))
        for name, error, cause in zip(names, errors, [*cases, "cannot read", "it is not a regular file"]):
            self.assertRegex(error, f"^add-matcher {name}: ")
            self.assertIn(cause, error)
        self.assertEqual(self.annotations("message"), [])

    def test_a_pattern_that_never_ends_is_left_out_of_its_step(self):
        self.save(saying(r"^((?:\w+ ?)+)$"), saying("(!)", owner="next"))
        self.write("output", ("a" * 60 + "!\n") * 200 + "same step\n")
        self.yaml_steps(CHECKOUT + ADD + "- run: cat output\n- run: echo next step")
        self.run_it("--quiet", has=["the problem matcher 'm' took too long on a line"])
        self.assertEqual(self.annotations("message"), ["!"] * 10 + ["next step"])

    def test_each_level_has_its_own_limit_and_secrets_stay_masked(self):
        self.save(matcher({"regexp": r"^(\w+): (.*)", "severity": 1, "message": 2}))
        self.write("output", "warning: w\n" * 40 + "error: hun\033[1mter2-pass\n" + f"error: {'x' * 5000}\n")
        self.yaml_steps(CHECKOUT + ADD + "- run: echo ::add-mask::hunter2-pass; cat output")
        self.run_it()
        self.assertEqual(self.annotations("message"), ["w"] * 10 + ["***", "x" * 4096 + "…"])

    def test_workers_and_functions_are_matched_without_their_labels(self):
        self.save(saying("^bad (.*)"))
        self.steps("""wf.checkout(), wf.step({ run = function(ctx)
            print("::add-matcher::m.json") print("bad print")
            ctx:each({ "a", "b", "c" }, { workers = 3 }, function(_, item) ctx:sh("echo fine; echo bad " .. item) end)
            end })""")
        self.run_it()
        log = (self.state / "runs/1/logs/1.log").read_text().split("\n")
        self.assertEqual(sorted((text, log[line - 1]) for text, line in self.annotations("message", "log_line")),
                         [("a", "[a] bad a"), ("b", "[b] bad b"), ("c", "[c] bad c"), ("print", "bad print")])

    def test_a_rerun_from_a_later_step_has_them_and_another_job_does_not(self):
        self.save(saying("^bad (.*)"))
        self.yaml("""
            a: {runs-on: ubuntu-latest, steps: [{uses: actions/checkout@v4}, {run: "echo ::add-matcher::m.json"},
                                                {run: rm m.json}, {id: last, run: echo bad a; false}]}
            b: {runs-on: ubuntu-latest, needs: a, if: always(), steps: [{run: echo bad b}]}""")
        self.run_it(status=1)
        self.assertEqual(self.annotations("message"), ["a"])
        self.wfrun("rerun", "--from-step", "last", status=1)
        self.assertEqual(self.annotations("message"), ["a"])

    def test_the_setup_actions_add_theirs(self):
        shutil.copytree(ROOT / "tests/integration/cli/outputs", self.repo / "outputs")
        for name in ("c.go", "a.ts", "a.js", "A.java"):
            self.write(name, "")
        self.write("a.py", "raise ValueError('no port')")
        show = 'sed "s,/work/calc,$PWD," outputs/{}.txt'.format
        cases = {
            "go": (show("go-build"),
                   [("c.go", "2", "8", '"os" imported and not used'), ("c.go", "3", "23", "undefined: missing")]),
            "node": (f"{show('tsc')} | head -1; {show('eslint')} | head -3; echo 'a.js: line 1, col 2, Error - No. (rule)'",
                     [("a.ts", "1", "7", "Type 'string' is not assignable to type 'number'."),
                      ("a.js", "1", "16", "'require' is not defined "), ("a.js", "1", "2", "No.")]),
            "python": ("/usr/bin/python3 a.py || true", [("a.py", "1", None, "no port")]),
            "java": (f"{show('javac')}; echo '[ERROR] A.java:[1,2] no'; echo 'Exception in thread \"main\" a.B: why'",
                     [("A.java", "1", None, "cannot find symbol"), ("A.java", "1", "2", "no"), (None, None, None, "why")]),
        }
        for tool, (script, expected) in cases.items():
            with self.subTest(tool):
                self.install(tool, "91.2.3")
                inputs = {"java": {"distribution": "temurin"}, "go": {"cache": False}}.get(tool, {})
                inputs[f"{tool}-version"] = "91.2.3"
                self.set_up(tool, inputs, f"exec >&2; {script}", before=CHECKOUT)
                self.run_it("--offline", "--isolation", "host")
                found = self.annotations("level", "file", "line", "col", "message")
                self.assertEqual([note[1:] for note in found if note[0] == "error"], expected)
