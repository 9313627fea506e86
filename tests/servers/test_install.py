"""wfrun as it reaches a user: built from an archive or a clone, installed, and used once the source is gone."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import ROOT, WFRUN, Case

BUILD = Path(WFRUN).parent
MAKE = f"make --silent -j{os.cpu_count()} WERROR=1"
HOST = """
    local run <close> = require("wfrun").run("ci/coverage.lua", { jobs = "build" })
    for event in run:events() do
      if event.type == "job.end" then print(event.id, event.result) end
    end"""
# The package goes into layers over the system's folders, which only this mount namespace sees.
LAYERS = """
    mount -t tmpfs tmpfs ../layers
    for name in usr etc var; do
      mkdir ../layers/$name ../layers/$name.work
      mount -t overlay overlay -o lowerdir=/$name,upperdir=$PWD/../layers/$name,workdir=$PWD/../layers/$name.work /$name
    done"""


class Install(Case):
    def setUp(self):
        super().setUp()
        shutil.copytree(ROOT / "workflows/coverage", self.repo, dirs_exist_ok=True)
        shutil.copytree(ROOT / "docs/examples", self.scratch / "examples")
        self.commit()
        self.write("../host.lua", HOST)
        self.prefix, self.source = self.scratch / "prefix", self.scratch / "source"
        self.env = {name: value for name, value in self.env.items() if not name.startswith("LUA_")
                    and name not in ("BUILD", "CC", "CFLAGS", "CPPFLAGS", "LDFLAGS", "PREFIX", "DESTDIR", "INSTRUMENT")}
        self.env |= {"PKG_CONFIG_PATH": f"{self.prefix}/lib/pkgconfig", "PATH": f"{self.env['PATH']}:/usr/sbin:/sbin",
                     "APPARMOR_DIR": f"{self.scratch}/apparmor.d"}

    def stand_in_for_apparmor(self):
        """Its programs only note in the trace what they are asked to do."""
        self.write("../tools/aa-enabled", "#!/bin/sh")
        self.write("../tools/apparmor_parser", '#!/bin/sh\necho "$2 $(grep ^profile "$3")" >> "$TRACE"')
        self.sh("chmod +x ../tools/*")
        self.env["PATH"] = f"{self.scratch}/tools:{self.env['PATH']}"

    def make(self, words, folder=None):
        return self.sh(f"cd '{folder or self.source}'; {MAKE} {words}", timeout=1800)

    def files(self, folder):
        return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())

    def need_git(self):
        if not (ROOT / ".git").exists():
            self.skipTest("this source is no git repository")

    def use_the_prefix(self):
        """Deletes the source, and then uses the program, both libraries and the module."""
        shutil.rmtree(self.source)
        self.program = self.prefix / "bin/wfrun"
        self.wfrun("ci/coverage.lua", has=["| All | 51 |"])
        self.assertEqual(self.sh(f"LUA_CPATH='{self.prefix}/lib/lua/5.4/?.so' lua5.4 ../host.lua"), "build\tsuccess\n")
        examples = [path for path in (self.scratch / "examples").iterdir() if path.suffix in (".c", ".cpp")]
        self.assertEqual({path.suffix for path in examples}, {".c", ".cpp"})
        for path in examples:
            compiler = "cc" if path.suffix == ".c" else "c++"
            self.sh(f"{compiler} -Wall -Wextra -Werror -o ../host {path} $(pkg-config --cflags --libs wfrun)")
            self.assertIn("libwfrun.so.0", self.sh("readelf --dynamic ../host"))
            self.run_example(f"LD_LIBRARY_PATH={self.prefix}/lib")
        # A host may have names of its own that the library uses inside.
        self.write("../clash.c", "int wf_arena_free, wf_fail, wfl_stdlib;")
        self.sh("cc -o ../host ../examples/host.c ../clash.c "
                "$(pkg-config --cflags --static --libs wfrun | sed s/-lwfrun/-l:libwfrun.a/)")
        self.assertNotIn("libwfrun", self.sh("readelf --dynamic ../host"))
        self.run_example("")

    def run_example(self, variables):
        self.assertEqual(self.sh(f"{variables} ../host"), "hello, world\n")

    def test_from_the_archive_with_clang_and_as_a_rock(self):
        self.need_git()
        archive = self.make(f"dist BUILD={self.scratch}/dist", ROOT).strip()
        self.sh(f"mkdir ../source; tar -xf {archive} -C ../source --strip-components 1")
        self.assertEqual(self.files(self.source), sorted(self.sh(f"git -C '{ROOT}' ls-files").splitlines()))
        # The rock comes first, so that it is made from nothing but the source.
        rock = f"luarocks --lua-version 5.4 --tree {self.scratch}/rocks make --deps-mode none CC=clang CFLAGS=-O0"
        self.sh(f"cd ../source; WERROR=1 {rock} lua/wfrun-dev-1.rockspec; cd lua; {rock}", timeout=1800)
        self.make(f"CC=clang CFLAGS=-O0 LDFLAGS=-Wl,-rpath,/marker install PREFIX={self.prefix}")
        for name in ("bin/wfrun", "lib/libwfrun.so"):
            self.assertRegex(self.sh(f"readelf --dynamic --string-dump .comment {self.prefix}/{name}"), r"(?s)/marker.*clang")
        again = self.source / self.make("dist").strip()
        self.assertEqual(again.read_bytes(), Path(archive).read_bytes())
        self.use_the_prefix()
        self.assertEqual(self.sh(f"LUA_CPATH='{self.scratch}/rocks/lib/lua/5.4/?.so' lua5.4 ../host.lua"), "build\tsuccess\n")

    def test_from_a_clone_with_a_distribution_s_flags(self):
        self.need_git()
        self.sh(f"git clone -q 'file://{ROOT}' ../source")
        self.make(f"CC=gcc CFLAGS='-O0 -flto=auto -fexceptions' LDFLAGS=-Wl,-z,now install PREFIX={self.prefix}")
        self.assertEqual(self.sh("git -C ../source status --porcelain"), "")
        self.use_the_prefix()

    def test_as_a_debian_package(self):
        if os.geteuid() or subprocess.run(["unshare", "--mount", "true"]).returncode:
            self.skipTest("dpkg needs root, and a mount namespace to keep the package off this machine")
        self.env["DPKG_DEB_COMPRESSOR_TYPE"] = "gzip"  # far quicker than the default
        package = ROOT / self.make(f"deb BUILD='{BUILD}'", ROOT).splitlines()[-1]
        depends = self.sh(f"dpkg-deb --field '{package}' Depends")
        for name in ("libc6", "liblua5.4", "libyaml", "libgit2", "libcurl", "libarchive", "libssl", "libexpat",
                     "libsqlite3", "libcmark-gfm0", "libcmark-gfm-extensions"):
            self.assertRegex(depends, rf"(^|, ){name}")
        self.stand_in_for_apparmor()
        self.write("../inside", LAYERS + f"""
    cp '{package}' ../wfrun.deb
    mount -t tmpfs tmpfs '{ROOT}'
    rm -f /var/lib/man-db/auto-update  # or man-db indexes every page of the machine
    rm -rf /etc/apparmor.d/abi
    dpkg --install ../wfrun.deb
    test ! -e /etc/apparmor.d/usr.bin.wfrun
    mkdir -p /etc/apparmor.d/abi; touch /etc/apparmor.d/abi/4.0
    dpkg --install ../wfrun.deb
    grep userns, /etc/apparmor.d/usr.bin.wfrun
    /usr/bin/wfrun ci/coverage.lua
    lua5.4 ../host.lua
    cc -o ../host ../examples/host.c $(pkg-config --cflags --libs wfrun)
    ../host
    dpkg --purge wfrun
    find ../layers/usr ../layers/etc -path '*wfrun*' -printf 'left: %p\\n'""")
        output = self.sh("mkdir ../layers; unshare --mount bash -e ../inside", timeout=600)
        self.assertRegex(output, r"(?s)\| All \| 51 \|.*build\tsuccess\nhello, world")
        self.assertNotIn("left:", output)
        profile = 'profile usr.bin.wfrun "/usr/bin/wfrun" flags=(unconfined) {'
        self.assertEqual(self.trace(), [f"--replace {profile}", f"--remove {profile}"])

    def test_the_apparmor_profile_is_loaded_where_apparmor_can_read_it(self):
        self.stand_in_for_apparmor()
        folder, words = self.scratch / "apparmor.d", f"BUILD='{BUILD}' PREFIX={self.scratch}/link"
        self.write("../apparmor.d/abi/3.0", "")
        self.sh("mkdir '../a [b]'; ln -s 'a [b]' ../link")
        self.make(f"install {words}", ROOT)
        self.assertEqual((self.files(folder), self.trace()), (["abi/3.0"], []))
        self.write("../apparmor.d/abi/4.0", "")
        self.make(f"install {words} DESTDIR={self.scratch}/stage", ROOT)
        self.assertEqual((len(self.files(Path(f"{self.scratch}/stage{folder}"))), self.trace()), (1, []))
        self.make(f"install {words}", ROOT)
        [installed] = folder.glob("*.a..b..bin.wfrun")
        profile = f'profile {installed.name} "{self.scratch}/a ?b?/bin/wfrun" flags=(unconfined) {{'
        self.assertIn(f"{profile}\n  userns,", installed.read_text())
        self.make(f"uninstall {words}", ROOT)
        self.assertEqual((installed.exists(), self.trace()), (False, [f"--replace {profile}", f"--remove {profile}"]))

    def test_destdir_holds_everything_and_uninstall_takes_it_away(self):
        stage = self.scratch / "a stage"
        words = f"BUILD='{BUILD}' DESTDIR='{stage}' PREFIX='/opt/wf run' LIBDIR='/opt/wf run/lib64'"
        self.sh(f"umask 077; cd '{ROOT}'; {MAKE} install {words}; {MAKE} install {words}", timeout=1800)
        root = stage / "opt/wf run"
        self.assertLessEqual({
            "bin/wfrun", "include/wfrun.h", "lib64/libwfrun.so", "lib64/libwfrun.so.0", "lib64/libwfrun.a",
            "lib64/lua/5.4/wfrun.so", "share/wfrun/events.schema.json",
            "share/man/man1/wfrun.1", "share/man/man3/libwfrun.3", "share/man/man7/wfrun-events.7",
            "share/bash-completion/completions/wfrun", "share/zsh/site-functions/_wfrun",
            "share/fish/vendor_completions.d/wfrun.fish", "share/wfrun/types/workflow.lua", "share/wfrun/types/module.lua",
            "share/wfrun/types/wfrun/init.lua"}, set(self.files(root)))
        self.assertEqual([path for path in root.rglob("*") if not path.stat().st_mode & 0o004], [])
        self.env["PKG_CONFIG_PATH"] = str(root / "lib64/pkgconfig")
        self.assertEqual(self.sh("eval printf '%s,' $(pkg-config --cflags --libs wfrun); pkg-config --modversion wfrun"),
                         "-I/opt/wf run/include,-L/opt/wf run/lib64,-lwfrun," + self.wfrun("--version").removeprefix("wfrun "))
        (root / "bin/other").touch()
        self.make(f"uninstall {words}", ROOT)
        self.assertEqual((self.files(stage), (root / "share/wfrun").exists()), (["opt/wf run/bin/other"], False))
        self.assertIn("must be absolute", self.sh(f"cd '{ROOT}'; ! {MAKE} install BUILD='{BUILD}' PREFIX=here 2>&1"))

    def test_lua_is_found_under_each_distribution_s_name(self):
        folder = self.scratch / "pkgconfig"
        for name, version in (("lua5.4", "5.4.6"), ("lua-5.4", "5.4.6"), ("lua54", "5.4.6"), ("lua", "5.4.6"), ("lua", "5.3.6")):
            shutil.rmtree(folder, ignore_errors=True)
            self.write(f"{folder}/{name}.pc",
                       f"Name: Lua\nDescription: Lua\nVersion: {version}\nLibs: -lmarked\nCflags: -I/marked\n")
            commands = self.sh(f"cd '{ROOT}'; PKG_CONFIG_LIBDIR={folder} make -n BUILD=/none CPPFLAGS=-DGIVEN /none/wfrun 2>&1")
            found = [bool(re.search(pattern, commands)) for pattern in ("-isystem /marked.*-DGIVEN", "-lmarked")]
            self.assertEqual(found, [version.startswith("5.4")] * 2, name)
