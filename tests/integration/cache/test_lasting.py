"""The setting `lasting-caches`: what a YAML job has again in its next run, and what it never has."""

import json
import os
import pwd
import signal
import subprocess
import tempfile
import textwrap
from pathlib import Path

import boxes
import package_server

# Adds a mark to a folder that lasts unchecked, and notes how many there are then.
MARK = 'mkdir -p ~/.npm/_cacache; cd ~/.npm/_cacache; mktemp -p . > /dev/null; ls | wc -l >> $TRACE'
WAIT = 'echo waiting >> $TRACE; until grep -q go $TRACE; do sleep 0.02; done'


class Case(boxes.BoxCase):
    def setUp(self):
        super().setUp()
        self.env["PATH"] = boxes.SYSTEM_PATH
        self.trace_file.chmod(0o666)
        self.settings(f"lasting-caches: [{self.repo}]\n")

    def keys(self):
        """Those of the job that choose its place."""
        return {}

    def job(self, *steps, **keys):
        steps = [{"run": textwrap.dedent(step)} if isinstance(step, str) else step for step in steps]
        job = {"runs-on": "ubuntu-latest", "steps": [{"uses": "actions/checkout@v4"}, *steps]} | self.keys() | keys
        self.write("ci.yml", json.dumps({"on": "push", "jobs": {"a": job}}))

    def stored(self):
        return sorted(path.name for path in self.state.glob("lasting/*/*") if path.is_dir())


class Compilers:
    """What holds in every place that has ccache."""

    def compile(self, flags=""):
        self.job(f"""export CCACHE_STATSLOG=$RUNNER_TEMP/log
                     cc -Ifirst -Isecond {flags} -c it.c; cc it.o; ./a.out || echo $? >> $TRACE
                     grep -x 'cache_miss\\|.*_cache_hit' $CCACHE_STATSLOG | sed 's/.*_//' >> $TRACE""")

    def test_c_goes_through_ccache_and_a_header_that_hides_another_is_seen(self):
        self.write("it.c", "#include <it.h>\nint main(void) { return STATUS; }\n")
        self.write("first/other.h", "")
        self.write("second/it.h", "#define STATUS 1\n")
        self.compile()
        self.run_it(trace=["1", "miss"], has=["lasting caches: none yet"])
        self.run_it(trace=["1", "hit"], has=["lasting caches: ccache\n"])
        self.write("first/it.h", "#define STATUS 2\n")
        self.run_it(trace=["2", "miss"])


class Packages:
    """The real tools, in a box. Each job changes the package that it has unpacked."""

    def setUp(self):
        super().setUp()
        self.server = package_server.Server(self)

    def run_words(self):
        return [*super().run_words(), "--host-port", str(self.server.server_port)]

    def check_two_runs(self):
        for _ in range(2):
            self.run_it(trace=["stock"])
            self.assertEqual(self.server.downloads, 1)

    def go_job(self, *steps):
        self.job(*steps, env={"GOPROXY": self.server.url + "/go", "GOSUMDB": "off", "GOFLAGS": "-mod=mod"})

    def go_program(self):
        self.write("go.mod", "module it\ngo 1.19\nrequire example.com/gadget v1.0.0\n")
        self.write("it.go", 'package main\nimport "example.com/gadget"\nfunc main() { println(gadget.Word) }\n')

    def test_go_modules(self):
        self.go_program()
        self.go_job("""go run . 2>&1 | tail -1 >> $TRACE
                       cd $(go env GOMODCACHE)/example.com/gadget@*; chmod u+w gadget.go
                       echo 'package gadget; const Word = "changed"' > gadget.go""")
        self.check_two_runs()

    def test_npm(self):
        self.write("package.json", '{"dependencies": {"gadget": "1.0.0"}}')
        self.job(f"""npm install --registry {self.server.url}/npm --no-audit --no-update-notifier
                     node -r gadget -e '' >> $TRACE; : > node_modules/gadget/index.js""")
        self.check_two_runs()

    def test_pip(self):
        self.job(f"""test ! -e ~/.cache/pip/wheels; mkdir -p ~/.cache/pip/wheels/built
                     /usr/bin/pip install --target lib --trusted-host 127.0.0.1 -i {self.server.url}/pip gadget
                     /usr/bin/python3 lib/gadget.py >> $TRACE; : > lib/gadget.py""")
        self.check_two_runs()


class InTheSandbox(Compilers, Packages, Case):
    variant = "user"

    def test_a_comment_that_decides_a_warning_is_seen(self):
        source = "int main(int n, char **w) {\nswitch (n) { case 1: n++; /* %s */\ncase 2: n++; }\nreturn n; }\n"
        self.compile("-Werror=implicit-fallthrough")
        self.write("it.c", source % "fall through")
        self.run_it(trace=["3", "miss"])
        self.write("it.c", source % "not intended")
        self.run_it(status=1, has=["may fall through"])

    def test_only_the_compilers_that_there_are_get_a_link(self):
        for name in ("z80-none-elf-gcc", "g++-99.1", "afl-gcc", "gcc-wrapper"):
            self.write(self.home / "bin" / name, "#!/bin/sh\n")
            (self.home / "bin" / name).chmod(0o755)
        self.env["PATH"] += f":{self.home}/bin"
        self.job("""for name in z80-none-elf-gcc g++-99.1 afl-gcc gcc-wrapper clang-99; do
                      basename $(realpath $(command -v $name || echo none)) >> $TRACE; done""")
        self.run_it(trace=["ccache", "ccache", "afl-gcc", "gcc-wrapper", "none"])

    def test_a_build_that_runs_ccache_itself_sees_a_new_compiler(self):
        self.env["PATH"] = f"{self.home}/bin:{self.env['PATH']}"
        self.write("it.c", "int main(void) { return 0; }\n")
        self.job("ccache $(command -v cc) -c it.c; nm it.o | grep -c gcov_init >> $TRACE || true")
        for flag, found in (("", "0"), ("-fprofile-arcs", "1")):
            self.write(self.home / "bin/cc", f'#!/bin/sh\nexec /usr/bin/gcc {flag} "$@"\n')
            (self.home / "bin/cc").chmod(0o755)
            self.run_it(trace=[found])

    def test_go_compiles_once_but_tests_each_time_also_with_setup_go(self):
        self.write("go.mod", "module it\ngo 1.19\n")
        self.write("go.sum", "")
        self.write("it.go", "package it\nconst N = 1\n")
        self.write("it_test.go", 'package it\nimport "testing"\nfunc TestIt(t *testing.T) { t.Log(N) }\n')
        steps = ("go build -v . 2>> $TRACE", "go test -vet=off . | grep -c cached >> $TRACE || true")
        self.go_job(*steps)
        self.run_it(trace=["it", "0"])
        self.run_it(trace=["0"])
        # The action's entry has the first version's result, as on GitHub, and never one for the second.
        self.go_job({"uses": "actions/setup-go@v5"}, *steps)
        self.run_it(trace=["0"])
        self.write("it.go", "package it\nconst N = 2\n")
        self.run_it(trace=["it", "0"])
        self.run_it(trace=["0"])

    def test_go_sees_a_change_to_a_header_outside_the_package(self):
        self.write("go.mod", "module it\ngo 1.19\n")
        self.write("it.go", 'package main\n// #include "include/it.h"\nimport "C"\nfunc main() { println(C.N) }\n')
        self.go_job("go run . 2>> $TRACE")
        for number in "12":
            self.write("include/it.h", f"#define N {number}\n")
            self.run_it(trace=[number])

    def test_go_checks_a_stored_module_against_go_sum(self):
        self.go_program()
        self.go_job("go mod download example.com/gadget; cat go.sum >> $TRACE")
        self.run_it()
        self.write("go.sum", self.trace_file.read_text())
        [module] = self.state.glob("lasting/**/v1.0.0.zip")
        module.write_bytes(package_server.zipped({"example.com/gadget@v1.0.0/gadget.go": "package gadget"}))
        self.run_it(status=1, has=["checksum mismatch"])


class InAContainer(Compilers, Packages, Case):
    """The image's GOPATH and CARGO_HOME are outside the job's home."""
    variant = "container"

    def keys(self):
        return {"container": self.image("machine")}

    def run_words(self):
        return [*super().run_words(), *boxes.MACHINE_SHARES]

    def test_cargo_has_the_images_folder_and_a_volume_there_stands(self):
        script = "mkdir -p /cargo/git/db; cd /cargo/git/db; mktemp -p . > /dev/null; ls | wc -l >> $TRACE"
        self.job(script)
        self.run_it(trace=["1"])
        self.run_it(trace=["2"])
        self.job(script, container={"image": "machine:1", "volumes": ["own:/cargo"]})
        self.run_it(trace=["1"])


class OnTheHost(Compilers, Case):
    variant = "host"

    def run_words(self):
        return [*super().run_words(), "--isolation", "host"]

    def test_the_users_own_caches_stay_theirs(self):
        self.job(MARK)
        self.run_it(trace=["1"])
        self.run_it(trace=["2"])
        self.assertEqual((len(os.listdir(self.home / ".npm/_cacache")), os.listdir(self.state / "lasting")), (2, []))


class BesideTheUsersDocker(Compilers, Case):
    """The sandbox's home is then outside the job's folder."""
    variant = "allow_docker"

    def run_words(self):
        return [*super().run_words(), "--allow", "docker"]


class Cargo(Case):
    variant = "cargo"

    def setUp(self):
        super().setUp()
        self.server = package_server.Server(self)
        toolchain = subprocess.run([boxes.program("rustc"), "--print", "sysroot"], capture_output=True, text=True, check=True,
                                   env=os.environ | {"HOME": pwd.getpwuid(os.geteuid()).pw_dir})  # where rustup has it
        self.env["PATH"] = f"{toolchain.stdout.strip()}/bin:{self.env['PATH']}"
        self.write(".cargo/config.toml", f'registries.own.index = "sparse+{self.server.url}/cargo/"')
        self.write("src/lib.rs", "")

    def run_words(self):
        """The variables give a cargo before 1.68 such a registry."""
        return [*super().run_words(), "--host-port", str(self.server.server_port), "--env", "RUSTC_BOOTSTRAP=1",
                "--env", "CARGO_UNSTABLE_SPARSE_REGISTRY=true"]

    def depend_on(self, source):
        self.write("Cargo.toml", f'package = {{ name = "it", version = "1.0.0" }}\ndependencies.gadget = {{ {source} }}\n')

    def test_a_crate_lasts_but_not_its_sources_nor_a_part_of_it(self):
        self.depend_on('version = "1", registry = "own"')
        self.job("""cargo fetch; cd ~/.cargo/registry
                    grep -o stock src/*/*/src/lib.rs >> $TRACE; sed -i s/stock/changed/ src/*/*/src/lib.rs
                    truncate -s -${CUT:-0} cache/*/*.crate""")
        for cut, downloads in ((0, 1), (9, 1), (0, 2)):
            self.run_it("--env", f"CUT={cut}", trace=["stock"])
            self.assertEqual(self.server.downloads, downloads)

    def test_a_git_dependency_lasts_but_not_its_checkout(self):
        source = self.scratch / "gadget"
        self.write(source / "Cargo.toml", 'package = { name = "gadget", version = "1.0.0" }\n')
        self.write(source / "src/lib.rs", "// stock\n")
        commit = self.sh(f"cd {source}; git init -q; git add .; git commit -qm First; git rev-parse HEAD").strip()
        self.depend_on(f'git = "file://{source}", rev = "{commit}"')
        self.job("cargo fetch $FLAG; cd ~/.cargo/git/checkouts/*/*/src; cat lib.rs >> $TRACE; : > lib.rs")
        self.run_it("--share", source, trace=["// stock"])
        self.run_it("--env", "FLAG=--offline", trace=["// stock"])


class Rules(Case):
    def test_only_the_users_own_setting_gives_them(self):
        self.job(MARK)
        (self.home / "link").symlink_to(self.scratch)
        for setting, counts in (("", "11"), (f"[{self.repo}/below, {self.scratch}/re]", "11"), ("~/link", "12"), ("/", "34")):
            self.settings(f"lasting-caches: {setting}\n" if setting else "")
            for count in counts:
                self.run_it(trace=[count])
        self.write(".wfrun.yml", "lasting-caches: /\n")
        self.run_it(status=2, has=["a repository cannot set 'lasting-caches'"])

    def test_a_bad_value_is_named(self):
        self.job(MARK)
        for value, words in (("true", "needs a path that starts with / or ~/, not 'true'"), ("[me/app]", "not 'me/app'"),
                             ("~/src/*", "takes no patterns"), ("{go: true}", "lasting-caches")):
            self.settings(f"lasting-caches: {value}\n")
            self.run_it(status=2, has=["config.yml:1:", words])

    def test_they_are_apart_by_repository_system_job_and_cell(self):
        self.settings("lasting-caches: /\n")
        self.job(MARK, strategy={"matrix": {"n": [1, 2]}})
        self.run_it(trace=["1", "1"])
        self.run_it(trace=["2", "2"])
        self.run_it("-P", f"ubuntu-latest={self.image('tiny')}", trace=["1", "1"])
        self.run_it("-P", f"ubuntu-latest={self.image('app')}", trace=["1", "1"])
        self.run_it("-P", "ubuntu-latest=app:1", trace=["2", "2"])
        self.sh("""sed -i 's/"a":/"b":/' ci.yml""")
        self.run_it(trace=["1", "1"])
        self.repo = self.repo.rename(self.scratch / "namesake")
        self.run_it(trace=["1", "1"])

    def test_a_warm_run_neither_takes_nor_leaves_them(self):
        self.job(MARK)
        self.run_it(trace=["1"])
        self.run_it("--warm", trace=["1"])
        self.run_it(trace=["2"])

    def test_nor_does_a_shell_in_a_warm_job(self):
        self.job(MARK + "; false")
        self.run_it("--warm", status=1, trace=["1"])
        self.wfrun("shell", "--", "true")
        self.run_it(status=1, trace=["1"])

    def test_a_run_from_a_bundle_does_not_get_them(self):
        self.job("test -e ~/.npm/_cacache && echo found-$((1 + 1)); mkdir -p ~/.npm/_cacache; false")
        self.commit()
        self.wfrun("ci.yml", status=1)
        self.wfrun("bundle", "-o", self.scratch / "run.bundle")
        self.wfrun("replay", self.scratch / "run.bundle", status=1, has=["Run test -e"], lacks=["found-2"])
        self.wfrun("ci.yml", status=1, has=["found-2"])

    def test_a_failed_job_leaves_them_and_has_them_when_it_goes_on(self):
        self.job({"id": "last", "run": MARK + "; false"})
        self.run_it(status=1, trace=["1"])
        self.wfrun("rerun", "--from-step", "last", status=1)
        self.assertEqual(self.trace(), ["1", "2"])
        self.run_it(status=1, trace=["3"])

    def test_neither_another_run_nor_gc_touches_those_in_use(self):
        self.job(MARK, {"run": WAIT, "if": "vars.WAIT"})
        self.run_it(trace=["1"])
        run = self.start("--var", "WAIT=yes")
        self.wait_for("waiting")
        self.wfrun(*self.run_words(), has=["in use elsewhere"])
        self.wfrun("gc", "--all")
        self.assertEqual(self.trace(), ["1", "2", "waiting", "1"])
        self.sh("echo go >> $TRACE")
        self.assertEqual(run.wait(60), 0)
        self.run_it(trace=["3"])

    def test_a_cancelled_job_leaves_them_and_a_killed_one_loses_them(self):
        self.job(MARK, {"run": WAIT, "if": "vars.WAIT"})
        for number, count in ((signal.SIGINT, "2"), (signal.SIGKILL, "1")):
            run = self.start("--var", "WAIT=yes")
            self.wait_for("waiting")
            self.send(run, number)
            run.wait(60)
            self.run_it(trace=[count])

    def test_gc_removes_the_least_recently_used_to_fit_cache_size(self):
        self.job("mkdir -p ~/.npm/_cacache; cd ~/.npm/_cacache; head -c 600000 /dev/urandom > ${{ matrix.name }}",
                 strategy={"matrix": {"name": ["old", "new"]}, "max-parallel": 1})
        self.run_it()
        self.wfrun("gc")
        self.assertEqual(self.stored(), ["npm", "npm"])
        self.settings("cache-size: 1M\n")
        self.wfrun("gc")
        self.assertEqual([path.name for path in self.state.glob("lasting/*/npm/_cacache/*")], ["new"])
        self.wfrun("gc", "--all")
        self.assertEqual(os.listdir(self.state / "lasting"), [])

    def test_a_workflow_may_cache_and_remove_the_same_folders(self):
        self.job({"uses": "actions/cache@v4", "with": {"path": "~/.npm", "key": "npm"}}, MARK)
        for count in "123":
            self.run_it(trace=[count], lacks=["warning"])
        self.settings("")
        self.run_it(trace=["2"])
        self.settings("lasting-caches: /\n")
        self.job("rm -r ~/.npm", MARK)
        self.run_it(trace=["1"])

    def test_a_grant_of_the_folder_stands(self):
        self.job(MARK)
        self.run_it(trace=["1"])
        (self.home / ".npm").mkdir()
        self.run_it("--mount", self.home / ".npm", trace=["1"])
        self.run_it(trace=["2"])

    def test_links_that_a_job_leaves_are_not_followed(self):
        own = self.home / "own"
        for name in ("db/file", "download/v1.ziphash", "cache/registry/it-1.0.0.crate", "00/00-a"):
            self.write(own / name, "")
        self.job(f"""mkdir -p ~/.cargo/registry ~/.npm ~/go/pkg/mod/cache/download ~/.cache/go-build/01
                     ln -s {own} ~/.cargo/git; ln -s {own}/db ~/.npm/_cacache; ln -s {own}/cache ~/.cargo/registry
                     ln -s {own}/download ~/go/pkg/mod/cache/download/link
                     ln -s {own}/00 ~/.cache/go-build; mkfifo ~/.cache/go-build/01/01-a""")
        self.run_it(lacks=["warning"])
        self.assertEqual((sum(path.is_file() for path in own.rglob("*")), self.stored()), (4, ["go-build", "go-modules"]))

    def test_of_uvs_cache_only_the_downloaded_wheels_last(self):
        """Debian has no uv, so the job lays out the folder as uv does."""
        self.job("""mkdir -p ~/.cache/uv; cd ~/.cache/uv; echo $UV_LINK_MODE * archive-v0/* >> $TRACE
                    mkdir -p archive-v0/{wheel,built,environment} wheels-v6/pypi/gadget sdists-v9 environments-v2 simple-v25
                    ln -sfn ../../../archive-v0/wheel wheels-v6/pypi/gadget/1.0-py3-none-any
                    ln -s ../archive-v0/built sdists-v9; ln -s ../archive-v0/environment environments-v2""")
        self.run_it()
        self.run_it(trace=["copy archive-v0 wheels-v6 archive-v0/wheel"])

    def test_they_are_copied_if_the_cache_folder_is_on_another_file_system(self):
        other = tempfile.TemporaryDirectory(dir="/dev/shm")
        self.addCleanup(other.cleanup)
        self.job(MARK)
        del self.env["WFRUN_HOME"]
        self.env |= {"XDG_STATE_HOME": str(self.state), "XDG_CACHE_HOME": other.name}
        for count in "12":
            self.run_it(trace=[count], lacks=["warning"])
        self.assertEqual([path.name for path in Path(other.name).glob("wfrun/lasting/*/npm/*")], ["_cacache"])


class WithSubordinateIds(Case, boxes.MachineCase):
    variant = "ids"

    def test_what_root_or_an_images_user_has_made_lasts_and_can_be_removed(self):
        self.job(MARK, "sudo mkdir -m 700 ~/.npm/_cacache/$GITHUB_RUN_ID; sudo touch ~/.npm/_cacache/$GITHUB_RUN_ID/file")
        self.run_it(trace=["1"])
        self.run_it(trace=["3"])
        self.job(MARK, container=self.image("app"))
        self.run_it(trace=["1"])
        self.run_it(trace=["2"])
        self.assertEqual({path.lstat().st_uid for path in self.state.glob("lasting/**/*")}, {self.uid})
        self.wfrun("gc", "--all")
        self.assertEqual(os.listdir(self.state / "lasting"), [])
