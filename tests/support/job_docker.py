"""The base of the tests of a job's own Docker engine. They run in the namespaces of engine_host.py."""

import textwrap

import boxes
import engine_host


class DockerCase(engine_host.EngineCase):
    """Runs wfrun as "root", as a user with subordinate "ids", or as one with "one-id". The image tiny:1 is stored."""
    variant = "ids"

    def setUp(self):
        super().setUp()
        if self.variant == "one-id":
            self.become(boxes.STRANGER, *self.host.enter)
            self.has_many_ids = False
        self.env["PATH"] = f"{boxes.SYSTEM_PATH}:{self.env['PATH']}"
        self.store("tiny")

    def store(self, name):
        """Puts a test image into wfrun's store, and returns its reference. `image` puts one into the registry."""
        return boxes.BoxCase.image(self, name)

    def script(self, *steps, keys=""):
        """Writes a job of `run` steps. In them, `note WORD...` adds a line to the trace."""
        written = "".join(textwrap.indent('- run: |\n    note() { echo "$*" >> "$TRACE"; }\n', "    ") +
                          textwrap.indent(textwrap.dedent(step).strip() + "\n", "        ") for step in steps)
        keys = textwrap.indent(textwrap.dedent(keys).strip(), "  ")
        self.yaml(f"a:\n  runs-on: ubuntu-latest\n{keys}\n  steps:\n{written}")
