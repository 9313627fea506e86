"""After any series of changes, a warm run has the verdict, outputs and artifacts of a clean one."""

import collections
import hashlib
import json
import random
import subprocess

import harness
from warm_case import CHECKOUT, WarmCase, job, uses

# A source's lines `use NAME` take in include/NAME, as a compiler's would, and are listed as its dependencies.
MAKEFILE = """\
OBJECTS := $(patsubst src/%,build/%.o,$(sort $(wildcard src/*)))
build/program: $(OBJECTS) Makefile
\tcat /dev/null $(OBJECTS) > $@
build/%.o: src/% Makefile
\t@mkdir -p build
\t@used=$$(sed -n 's,^use ,include/,p' $<); echo $@: $$used > $@.d; cat $< $$used > $@
-include $(OBJECTS:=.d)
"""
JOBS = {
    "build": job(CHECKOUT, {"id": "make", "run": "make; echo lines=$(wc -l < build/program) >> $GITHUB_OUTPUT"},
                 uses("upload-artifact", name="build", path="build/program\nbuild/*.o"),
                 outputs={"lines": "${{ steps.make.outputs.lines }}"}),
    "test": job(CHECKOUT, uses("download-artifact", name="build", path="got"),
                """mkdir -p logs
                   for case in cases/${{ matrix.half }}*; do
                     [ -e $case ] || continue
                     echo "$(test -x $case && echo runs) $(grep -cf $case got/program)" > logs/${case##*/}
                   done
                   ls got > logs/objects; ! grep -q broken got/program""",
                uses("upload-artifact", name="logs-${{ matrix.half }}", path="logs") | {"if": "always()"},
                needs="build", strategy={"fail-fast": False, "matrix": {"half": ["a", "b"]}}),
    "docs": job(CHECKOUT, {"id": "sum", "run": "echo sum=$(cat docs/* | cksum) >> $GITHUB_OUTPUT"},
                outputs={"sum": "${{ steps.sum.outputs.sum }}"}),
    "report": job(uses("download-artifact", pattern="logs-*"),
                  "grep -r . logs-* | sort > all; echo ${{ needs.build.outputs.lines }} >> all",
                  uses("upload-artifact", name="all", path="all"), needs=["build", "test"]),
}
NAMES = ["a1", "a2", "a3", "b1", "b2", "b3"]


class EqualsClean(WarmCase):
    def files(self):
        return sorted(path for folder in ("src", "include", "cases", "docs", "unread") for path in (self.repo / folder).glob("*"))

    def state_of_files(self):
        return {path: (path.read_text(), path.stat().st_mode) for path in self.files()}

    def text(self, rng, folder):
        lines = [f"word{rng.randrange(4)}" + "!" * rng.randrange(20) for _ in range(rng.randint(1, 2))]
        headers = sorted(path.name for path in self.repo.glob("include/*"))
        if folder == "src" and headers and rng.random() < 0.6:
            lines.append(f"use {rng.choice(headers)}")
        return "\n".join(lines + ["broken"] * (folder == "src" and rng.random() < 0.1)) + "\n"

    def change(self, rng, history):
        path = rng.choice(self.files())
        other = path.with_name(rng.choice(NAMES))
        kind = rng.choice(["edit"] * 6 + ["add", "rename", "delete", "mode", "revert", "revert", "commit"])
        if kind in ("edit", "add"):
            (path if kind == "edit" else other).write_text(self.text(rng, path.parent.name))
        elif kind == "rename":
            path.rename(other)
        elif kind == "delete" and len(list(path.parent.iterdir())) > 1:
            path.unlink()
        elif kind == "mode":
            path.chmod(path.stat().st_mode ^ 0o111)
        elif kind == "commit":
            self.commit()
        elif kind == "revert":
            for present in self.files():
                present.unlink()
            for earlier, (text, mode) in rng.choice(history).items():
                earlier.write_text(text)
                earlier.chmod(mode)
        return f"{kind} {path.relative_to(self.repo)} {other.name}"

    def outcome(self, *args):
        """Runs the workflow. Gives all that must not depend on how, and the ways in which the jobs started."""
        run = subprocess.run(self.as_user(self.program, *self.run_words(), "--json", *args), cwd=self.repo, env=self.env,
                             capture_output=True, text=True, timeout=120)
        events = [json.loads(line) for line in run.stdout.splitlines()]
        ends = [event for event in events if event["type"] == "job.end"]
        artifacts = {}
        for label in self.state.glob(f"runs/{events[-1]['run']}/artifacts/*/label.json"):
            archive = label.with_name("files.tar.zst")
            names, content = (subprocess.run(["tar", flags, archive], capture_output=True, check=True).stdout
                              for flags in ("-tf", "-xOf"))
            artifacts[json.loads(label.read_text())["name"]] = (names.split(), hashlib.sha256(content).hexdigest())
        return ((run.returncode, {end["name"]: (end["result"], end["outputs"]) for end in ends}, artifacts),
                [end["warm"]["start"] for end in ends if "warm" in end])

    def check(self, seed, rounds):
        rng = random.Random(seed)
        self.write("Makefile", MAKEFILE)
        self.jobs(**JOBS)
        for folder in ("include", "src", "cases", "docs", "unread"):
            for name in rng.sample(NAMES, 3):
                self.write(f"{folder}/{name}", self.text(rng, folder).replace("broken\n", ""))
        self.commit()
        history, changes, starts, statuses = [], [], collections.Counter(), set()
        for _ in range(rounds):
            warm, started = self.outcome("--warm")
            self.assertEqual(warm, self.outcome()[0], f"seed {seed}, after {changes}")
            starts.update(started)
            statuses.add(warm[0])
            if warm[0] == 0:
                history.append(self.state_of_files())
            changes += [self.change(rng, history) for _ in range(rng.choice([1, 1, 2]))]
        return set(starts), statuses

    def test_random_changes(self):
        self.assertEqual(self.check(1, 200 if harness.SOAK else 8 if harness.SANITIZER else 24)[0], {"reused", "warm", "clean"})

    def test_random_changes_with_red_runs(self):
        self.assertEqual(self.check(2, 200 if harness.SOAK else 24)[1], {0, 1})
