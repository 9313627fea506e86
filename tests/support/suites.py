"""Small pytest and CTest suites whose tests note each attempt in the trace."""

import collections
import textwrap

from harness import Case

ATTEMPT = """import os, pytest
def attempt(name):
    with open(os.environ["TRACE"], "a+") as file:
        print(name, file=file)
        file.seek(0)
        return file.read().splitlines().count(str(name))
"""


class Suites(Case):
    def lua(self, text):
        super().lua('local pytest, ctest = require("wfrun.pytest"), require("wfrun.ctest") ' + textwrap.dedent(text).lstrip())

    def python(self, name, text):
        """Writes a test file in which `attempt(NAME)` gives the number of that attempt."""
        self.write(name, ATTEMPT + textwrap.dedent(text) + "\n")

    def cmake(self, scripts, more=""):
        """Writes a project with a test for each script, in which `$n` is the number of the attempt."""
        lines = ["cmake_minimum_required(VERSION 3.21)", "project(it NONE)", "enable_testing()"]
        for number, (name, script) in enumerate(scripts.items()):
            self.write(f"{number}.sh", f"""echo '{name}' >> "$TRACE"; n=$(grep -cxF '{name}' "$TRACE")\n{script}\n""")
            lines.append(f'add_test(NAME "{name}" COMMAND sh ${{CMAKE_SOURCE_DIR}}/{number}.sh)')
        self.write("CMakeLists.txt", "\n".join([*lines, textwrap.dedent(more), ""]))

    def attempts(self):
        return dict(collections.Counter(self.trace()))

    def counts(self):
        """How many tests passed, failed and were skipped in the last run."""
        steps = [step["tests"] for job in self.json("show")["jobs"] for step in job["steps"] if "tests" in step]
        return tuple(sum(tests[kind] for tests in steps) for kind in ("passed", "failed", "skipped"))
