"""setup-python: its version files, the job's own installation, and the standalone builds."""

import io
import json
import platform
import tarfile
import zipfile

from faulty_http import Server, digest
from setup_case import CHECKOUT, SetupCase

RELEASES = "https://github.com/astral-sh/python-build-standalone/releases/download"
VERSION = "echo ${{ steps.s.outputs.python-version }}"


class Versions(SetupCase):
    def test_files_are_read_as_the_real_action_does(self):
        for version in ("3.90.0", "3.90.4", "3.91.1"):
            self.install("python", version, cached="Python")
        for name, text, found in (
                ("pyproject.toml", '[project]\nabout = """\n[x]\n"""\nrequires-python = ">=3.89,<3.91,!=3.90.4"', "3.90.4"),
                ("pyproject.toml", 'tool.poetry = { list = [1, "]"], dependencies = { python = "3.90.0" } } # c', "3.90.0"),
                ("Pipfile", '[[source]]\nurl = "x"\n[requires]\npython_version = "3.90"', "3.90.4"),
                (".tool-versions", "ruby 1\npython 3.90.0", "3.90.0"), (".python-version", "3.91\n3.90/envs/a", "3.90.4")):
            self.write(name, text)
            self.set_up("python", {"python-version-file": name}, VERSION, before=CHECKOUT)
            self.run_it("--offline", trace=[found])
        self.write("pyproject.toml", "a = 1\n[project\n")
        self.set_up("python", {"python-version-file": "pyproject.toml"}, ":", before=CHECKOUT)
        self.run_it("--offline", status=1, has=["pyproject.toml: line 2 is not TOML"])

    def test_other_kinds_of_python_are_taken_only_if_named(self):
        self.install("python", "3.90.1", cached="Python")
        self.install("python", "3.91.0-rc.1", cached="Python", says="3.91.0rc1")
        self.write(self.install("python", "3.90.2", cached="PyPy") / "PYPY_VERSION", "7.3.17")
        self.install("python", "3.90.3", script='[ "$1" != -VV ] || exec echo free-threading build')
        for wanted, found in ((">=3.90", "3.90.1"), ("3.91-dev", "3.91.0-rc.1"), ("3.90t", "3.90.3t"),
                              ("pypy-3.90-v7.3.x", "pypy3.90.2-7.3.17")):
            self.set_up("python", {"python-version": wanted}, VERSION)
            self.run_it("--offline", trace=[found])


class MachinesPython(SetupCase):
    def setUp(self):
        super().setUp()
        self.env["PATH"] = "/usr/bin:/bin"
        self.inputs = {"python-version": self.sh("python3 -V").split()[1]}

    def test_it_is_no_virtual_environment_and_has_no_packages_but_pip(self):
        self.write(self.sh("python3 -m site --user-site || :").strip() + "/mine.py", "")
        self.write("probe.py", """
            import os, pkgutil, sys, sysconfig
            print(sys.prefix == sys.base_prefix == os.environ["pythonLocation"])
            print(os.path.exists(sysconfig.get_path("stdlib") + "/EXTERNALLY-MANAGED"))
            own = {"_distutils_hack", "pkg_resources", "setuptools"}
            print(*{module.name for module in pkgutil.iter_modules(p for p in sys.path if p.endswith("-packages"))} - own)""")
        self.set_up("python", self.inputs, "python probe.py; echo $pythonLocation", before=CHECKOUT)
        for place in ("sandbox", "host"):
            self.run_it("--offline", "--isolation", place)
            first = self.trace()
            self.assertEqual(first[:3], ["True", "False", "pip"])
            self.run_it("--offline", "--isolation", place, trace=first)

    def test_pip_installs_programs_onto_the_path(self):
        with zipfile.ZipFile(self.repo / "demo-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("demo.py", "def main(): print('demo runs')")
            for name, text in (("METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1\n"), ("RECORD", ""),
                               ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
                               ("entry_points.txt", "[console_scripts]\ndemo = demo:main\n")):
                wheel.writestr(f"demo-1.dist-info/{name}", text)
        self.set_up("python", self.inputs | {"pip-install": "--no-index demo-1-py3-none-any.whl"},
                    "demo; ls $pythonLocation/lib/python3*/site-packages | grep demo.py; pip --version | cut -c-3",
                    before=CHECKOUT)
        self.run_it("--offline", trace=["demo runs", "demo.py", "pip"], lacks=["not on PATH"])


class StandaloneBuilds(SetupCase):
    def setUp(self):
        super().setUp()
        self.server = Server(self, {"/index": b""})
        self.env |= {"WFRUN_PYTHON_INDEX": self.server.url + "/index", "UV_PYTHON_INSTALL_MIRROR": self.server.url + "/mirror/"}

    def release(self, version, date="20250101", kind="gnu-install_only"):
        """Lists a build, and gives its path on the server."""
        files = {"bin/python3": f"#!/bin/sh\necho Python {version} {date}\n", "lib/pkgconfig/python.pc": "prefix=/install\n",
                 "lib/python3.90/_sysconfigdata_x.py": "build_time_vars = {'CC': 'clang -pthread', 'LIBDIR': '/install/lib'}\n"}
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            for name, text in files.items():
                entry = tarfile.TarInfo(f"python/{name}")
                entry.size, entry.mode, entry.uid = len(text), 0o755, 4242
                tar.addfile(entry, io.BytesIO(text.encode()))
        name = f"/{date}/cpython-{version}+{date}-{platform.machine()}-unknown-linux-{kind}.tar.gz"
        artifact = {"url": RELEASES + name.replace("+", "%2B"), "sha256": digest(archive.getvalue())}
        self.server.files["/mirror" + name] = archive.getvalue()
        self.server.files["/index"] += json.dumps({"version": f"{version}+{date}", "artifacts": [artifact]}).encode() + b"\n"
        return "/mirror" + name

    def test_the_newest_build_that_fits_is_installed_and_kept(self):
        self.release("3.90.2")
        self.release("3.90.10")
        self.release("3.90.10", "20250202")
        self.release("3.90.11", kind="musl-install_only")
        self.release("3.90.12", kind="gnu-freethreaded-install_only_stripped")
        self.release("3.91.0rc2")
        self.set_up("python", {"python-version": ">=3.90"}, """python; cd $pythonLocation; cat lib/pkgconfig/*; cd lib/python3.90
            /usr/bin/python3 -c 'from _sysconfigdata_x import build_time_vars as v; print(*v.values())'""")
        expected = ["Python 3.90.10 20250202", "prefix=${pcfiledir}/../.."]
        self.run_it()
        self.assertEqual(self.trace()[:2], expected)
        self.assertRegex(self.trace()[2], r"^cc -pthread /opt/hostedtoolcache/Python/3\.90\.10/\w+/lib$")
        self.run_it("--offline", trace=self.trace())
        for wanted, found in (("3.90t", "3.90.12t"), ("3.91-dev", "3.91.0-rc.2")):
            self.set_up("python", {"python-version": wanted}, VERSION)
            self.run_it(trace=[found])

    def test_fetch_gets_one_and_only_check_latest_looks_for_a_newer(self):
        self.release("3.90.1")
        self.set_up("python", {"python-version": "3.90"}, VERSION)
        self.wfrun("fetch", "ci.yml", has=["python 3.90"])
        self.release("3.90.2")
        self.run_it(trace=["3.90.1"])
        self.set_up("python", {"python-version": "3.90", "check-latest": True}, VERSION)
        self.run_it(trace=["3.90.2"])

    def test_a_build_with_another_checksum_is_refused(self):
        self.server.files[self.release("3.90.1")] += b"\0"
        self.set_up("python", {"python-version": "3.90"}, "echo ran")
        self.run_it(status=1, trace=[], has=["checksum mismatch"])
        self.run_it("--offline", status=2, trace=[])

    def test_a_workflows_variables_do_not_choose_who_answers(self):
        self.release("3.90.1")
        other = Server(self)
        self.yaml_steps(f"""
            - uses: actions/setup-python@v6
              with: {{python-version: '3.90'}}
              env: {{http_proxy: '{other.url}', WFRUN_PYTHON_INDEX: '{other.url}', UV_PYTHON_INSTALL_MIRROR: '{other.url}'}}""")
        self.run_it()
        self.assertEqual(other.requests, [])

    def test_a_python_without_pip_serves_only_offline(self):
        self.install("python", "3.90.5")
        self.release("3.90.1")
        self.set_up("python", {"python-version": "3.90"}, VERSION)
        self.run_it("--offline", trace=["3.90.5"], has=["has no pip"])
        self.run_it(trace=["3.90.1"])

    def test_what_is_not_listed_is_left_to_the_real_action(self):
        self.release("3.90.1")
        self.publish_action("actions/setup-python", "real", "git tag v6")
        self.set_up("python", {"python-version": "3.89"}, ":")
        self.run_it(trace=["real"])
