"""For tests of the built-in setup actions. Made-up installations have versions that no real one has."""

import json
import platform

from git_server import RemoteCase

SAYS = {"python": "Python {}", "node": "v{}", "go": "go version go{} linux/amd64", "java": 'openjdk version "{}" Temurin'}
ARCH = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
CHECKOUT = "- uses: actions/checkout@v4\n"


class SetupCase(RemoteCase):
    def setUp(self):
        """Hides this machine's version managers, whose versions would all be asked."""
        super().setUp()
        self.env["PATH"] = ":".join(folder for folder in self.env["PATH"].split(":") if not folder.endswith("/shims"))
        for name in ("PYENV_ROOT", "NVM_DIR"):
            self.env.pop(name, None)

    def program_at(self, path, script):
        self.write(path, f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def install(self, tool, version, cached=None, complete=True, says=None, script=""):
        """On the PATH, or in the tool cache. The program runs `script`, and then says its version."""
        home = self.state / "tools" / cached / version / ARCH if cached else self.scratch / "installed" / tool / version
        self.program_at(home / "bin" / tool, f"{script}\necho '{SAYS[tool].format(says or version)}'")
        if not cached:
            self.env["PATH"] += f":{home}/bin"
        elif complete:
            home.with_suffix(".complete").touch()
        return home

    def set_up(self, tool, inputs, script, before="", ref=None):
        ref = ref or ("v5" if tool == "java" else "v6")
        self.yaml_steps(f"{before}- {{id: s, uses: actions/setup-{tool}@{ref}, with: {json.dumps(inputs)}}}\n"
                        f"- run: {json.dumps('exec >> $TRACE; ' + script)}")
