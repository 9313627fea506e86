"""What a sandbox shows of the user's files: toolchains, grants, and hints about what it hides."""

import os
import socket

import boxes

HIDDEN = "not-for-jobs"


class UserFiles(boxes.BoxCase):
    def setUp(self):
        super().setUp()
        self.env = {name: value for name, value in self.env.items()
                    if name == "WFRUN_HOME" or not name.endswith(("_HOME", "_ROOT", "_DIR"))}
        self.env["PATH"] = boxes.SYSTEM_PATH

    def file(self, name, text=HIDDEN):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
        return path

    def script(self, name, body, interpreter="/bin/sh"):
        path = self.file(name, f"#!{interpreter}\n{body}")
        path.chmod(0o755)
        return path

    def link(self, name, target):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).symlink_to(target)

    def on_path(self, *folders):
        self.env["PATH"] = ":".join([*(str(self.home / folder) for folder in folders), self.env["PATH"]])

    def shell(self, *lines):
        """One step, whose output is the trace. It fails if it can read a file that was made without a text."""
        search = f"if grep -rs {HIDDEN} {self.scratch} ~/.[a-z]* --exclude=trace --exclude='*.sh' -l; then exit 9; fi"
        self.yaml_steps("- run: |\n    exec >> $TRACE\n" + "".join(f"    {line}\n" for line in (*lines, search)))

    def test_a_version_manager_works_from_its_root_without_its_credentials(self):
        self.script(".pyenv/shims/tool", 'exec "$PYENV_ROOT/versions/1.0/bin/tool"')
        self.script(".pyenv/versions/1.0/bin/tool", "echo managed")
        self.script(".nvm/versions/node/v1/bin/node", "echo unlisted")
        self.script(".local/share/uv/python/cpython-3/bin/python", "echo uv")
        for name in (".pyenv/versions/1.0/pip.conf", ".nvm/versions/node/v1/etc/npmrc", ".local/share/uv/credentials/x",
                     ".ssh/id_ed25519"):
            self.file(name)
        self.on_path(".pyenv/shims")
        self.shell("tool; $NVM_DIR/versions/node/v1/bin/node; $UV_PYTHON_INSTALL_DIR/cpython-3/bin/python",
                   "touch $PYENV_ROOT/versions/1.0/bin/installed; echo mine > $PYENV_ROOT/versions/1.0/pip.conf")
        self.run_it(trace=["managed", "unlisted", "uv"])
        self.assertEqual(os.listdir(self.home / ".pyenv/versions/1.0/bin"), ["tool"])
        self.assertIn(HIDDEN, (self.home / ".pyenv/versions/1.0/pip.conf").read_text())

    def test_rustup_and_mise_find_what_they_look_for_in_the_home(self):
        self.script(".cargo/bin/rustup", 'cat "$RUSTUP_HOME/settings.toml"; echo "[$CARGO_HOME]"')
        self.file(".rustup/settings.toml", "stable")
        self.file(".cargo/credentials.toml")
        self.file(".local/share/mise/installs/go/1/VERSION", "1")
        self.file(".config/mise/config.toml", f'[env]\nKEY = "{HIDDEN}"\n[tools]\ngo = "1"\n[settings]\nx = "{HIDDEN}"')
        self.env["CARGO_HOME"] = str(self.home / ".cargo")
        self.shell("~/.cargo/bin/rustup; touch $(readlink ~/.cargo/bin/rustup).new; cat ~/.config/mise/config.toml")
        self.run_it("--inherit-env", trace=["stable", "[]", "[tools]", 'go = "1"'])

    def test_a_prefix_shows_its_parts_and_no_more(self):
        self.script("sw/bin/plain", 'cat "${0%/*}/../lib/a" "${0%/*}/../share/b"')
        self.file("sw/lib/a", "lib")
        self.file("sw/share/b", "share")
        self.script("conda/bin/whole", 'cat "${0%/*}/../ssl/c"')
        self.file("conda/ssl/c", "conda")
        self.file("conda/conda-meta/history", "")
        self.script("bin/own", "echo own")
        self.script(".local/bin/near", "echo near")
        for name in ("sw/src/notes", "conda/.condarc", "conda/envs/b/.condarc", "share/photo", ".local/share/near/history"):
            self.file(name)
        self.on_path("sw/bin", "conda/bin", "bin", ".local/bin")
        self.shell("plain; whole; own; near")
        self.run_it(trace=["lib", "share", "conda", "own", "near"])

    def test_a_project_on_the_path_shows_its_programs_and_not_its_secrets(self):
        self.script("tools/tool", 'cat "${0%/*}/data/text"')
        self.script("tools/.scripts/other", "echo other")
        self.file("tools/data/text", "data")
        self.link("tools/.system", "/usr/bin")
        for name in (".secrets", ".env.local", ".envrc", ".ssh/id", "deploy.pem", "secrets.yml", "data/.env", "data/.git/config"):
            self.file(f"tools/{name}")
        self.file("bin/.git/config")
        self.on_path("tools", "tools/.scripts", "bin")
        self.shell("tool; other")
        self.run_it(trace=["data", "other"])

    def test_a_grant_below_work_appears_beside_the_workspace(self):
        self.file("work/data/file", "data")
        self.file("work/project/project/file", "not the job's")
        self.shell("cat ~/work/data/file; ls -A")
        for grant in ("work", "work/data"):
            self.run_it("--share", str(self.home / grant), trace=["data"])

    def test_links_and_interpreters_are_followed(self):
        self.sh(f"/usr/bin/python3 -m venv --without-pip {self.home}/.local/share/pipx/venvs/app")
        venv = self.home / ".local/share/pipx/venvs/app"
        (next(venv.glob("lib/*/site-packages")) / "app.py").write_text("print('app')")
        self.script(".local/bin/app", "import app", venv / "bin/python")
        self.script("tools/x-1/bin/x", 'cat "$(dirname "$(readlink -f "$0")")/../lib/data"')
        self.file("tools/x-1/lib/data", "linked")
        self.link("tools/x", "x-1")
        self.link(".local/bin/x", "../../tools/x/bin/x")
        self.link(".local/bin/single", self.script("projects/single", "echo single"))
        self.link(".local/bin/text", self.file("notes"))
        self.link(".local/bin/folder", self.file("projects/other").parent)
        self.link("profile", ".local")
        self.on_path("profile/bin")
        self.shell("app; x; single")
        self.run_it(trace=["app", "linked", "single"])

    def test_the_path_shows_no_private_folder(self):
        for name in ("file", ".local/share/file", ".ssh/file", "../repo/.venv/bin/file", "../repo/ignored", "../other/file"):
            self.file(name)
        self.write(".gitignore", ".venv\nignored\n")
        self.link(".local/bin/built", self.script("../repo/.venv/bin/built", HIDDEN))
        self.on_path(".", "..", ".local/share", ".local/bin", ".ssh", "../repo", "../repo/.venv/bin", "../state")
        self.env |= {"PYENV_ROOT": str(self.home), "TMPDIR": str(self.home), "XDG_CACHE_HOME": str(self.home / ".cache")}
        self.write(".wfrun.yml", f"env: {{PATH: '{self.scratch}/other:/usr/bin:/bin', SSL_CERT_FILE: {self.home}/file}}")
        self.shell('echo "[$PYENV_ROOT$TMPDIR$XDG_CACHE_HOME]"')
        self.run_it(trace=["[]"])
        (self.repo / ".wfrun.yml").unlink()
        self.shell(f"tr : '\\n' <<< $PATH | grep {self.scratch}")
        self.run_it(trace=[f"{self.home}/.local/bin"])

    def test_certificates_and_inherited_libraries_stay_in_sight(self):
        self.env |= {"SSL_CERT_FILE": str(self.file("ca.pem", "ca")), "LD_LIBRARY_PATH": str(self.file("libs/a", "a").parent)}
        self.shell(f'cat $SSL_CERT_FILE; test -x "$WFRUN_BIN"; cat {self.home}/libs/a || echo hidden')
        self.run_it(trace=["ca", "hidden"])
        self.settings("inherit-env: [LD_LIBRARY_PATH]")
        self.run_it(trace=["ca", "a"])

    def test_a_home_behind_a_link_keeps_its_toolchains_and_grants(self):
        self.script("bin/tool", "echo tool")
        self.file("out/file", "")
        (self.scratch / "link").symlink_to("home")
        self.env |= {"HOME": f"{self.scratch}/link", "PATH": f"{self.scratch}/link/bin:{self.env['PATH']}"}
        self.shell(f"tool; touch {self.scratch}/link/out/a ~/out/b")
        self.run_it("--mount", self.scratch / "link/out", trace=["tool"])
        self.assertEqual(sorted(os.listdir(self.home / "out")), ["a", "b", "file"])

    def test_a_share_is_read_but_not_changed(self):
        self.file("data/file", "data")
        self.file(".cargo/config.toml", "cargo")
        self.file("beside")
        self.settings("share: [~/data, ~/.cargo]")
        self.shell(f"cat {self.home}/data/file ~/data/file ~/.cargo/config.toml; rm ~/data/file")
        self.run_it(trace=["data", "data", "cargo"])
        self.run_it("--share", self.home / "beside", status=1, has=["exited with status 9"])
        self.assertTrue((self.home / "data/file").exists())

    def test_a_share_may_hold_the_checkout_and_the_state_but_shows_no_other_job(self):
        self.yaml_steps("- run: echo kept > file; false")
        self.run_it(status=1)
        self.yaml_steps(f"- run: ls {self.repo} {self.state}/runs/1/run.json >> $TRACE; test ! -e {self.state}/work/1")
        self.run_it("--share", self.scratch)
        self.assertIn("ci.yml", self.trace())

    def test_a_shared_file_is_a_copy_that_a_kept_job_does_not_keep(self):
        config = self.file(".gitconfig", "[a]\n\tb = shared-value")
        self.yaml_steps("- run: git config --global a.c new; git config --global --list | cut -d= -f1 >> $TRACE; false")
        self.run_it("--share", config, status=1, trace=["a.b", "a.c"])
        self.assertNotIn("new", config.read_text())
        self.assertEqual(self.sh(f"grep -rsl shared-value {self.state} || true"), "")

    def test_sharing_a_toolchains_credential_file_shows_it(self):
        settings = self.file(".pyenv/versions/1.0/pip.conf", "index")
        self.shell(f"cat {settings}")
        self.run_it("--share", settings, trace=["index"])

    def test_lua_reads_a_share_but_cannot_write_through_a_cover(self):
        data, settings = self.file("data/file", "data"), self.file(".pyenv/pip.conf")
        self.function(f'note(io.open("{data}"):read(), (io.open("{data}", "w")), (io.open("{settings}", "w")))')
        self.run_it("--isolation", "sandbox", "--share", data.parent, trace=["data nil nil"])

    def test_no_socket_in_a_share_or_a_toolchain_can_be_reached(self):
        self.on_path(self.script("bin/tool", "").parent)
        paths = [self.home / "bin/agent", self.file("data/file", "").with_name("agent")]
        for path in paths:
            server = socket.socket(socket.AF_UNIX)
            self.addCleanup(server.close)
            server.bind(str(path))
            server.listen()
        connect = "import socket, sys; print(socket.socket(socket.AF_UNIX).connect_ex(sys.argv[1]) == 0)"
        self.shell(*(f"python3 -c '{connect}' {path}" for path in paths))
        self.run_it("--share", self.home / "data", trace=["False", "False"])
        self.run_it("--mount", self.home / "data", trace=["False", "True"])

    def test_a_repositorys_action_folders_show_no_more_than_an_action(self):
        self.write("action.yml", "runs: {using: composite, steps: [{shell: sh, run: 'cat $GITHUB_ACTION_PATH/.secrets "
                                 "$GITHUB_ACTION_PATH/.git/config >> $TRACE || true'}]}")
        self.write(".secrets", "KEY=value")
        self.yaml_steps("- uses: own/action@v1")
        self.write(".wfrun.yml", "actions: {own/action@v1: .}")
        self.run_it(trace=[])
        for folder in ("../home", ".git"):
            self.write(".wfrun.yml", f"actions: {{own/action@v1: {folder}}}")
            self.run_it(status=2, has=[".wfrun.yml:1:", "a repository cannot name a folder outside its files"])

    def hints(self, script, *args):
        self.yaml_steps(f"- run: |\n    {script}")
        output = self.run_it(*args, status=1)
        return [line.split("because ")[1] for line in output.splitlines() if "may have failed because" in line]

    def test_the_summary_names_the_grant_for_a_hidden_path(self):
        data, spaced, plain = self.file("../disk/data").resolve(), self.file("my files/a"), self.file(".toolrc")
        self.on_path(self.script("../repo/.venv/bin/linter", "").parent.resolve())
        self.write(".venv/pyvenv.cfg", "")
        for script, path in ((f"cat {data}", data), (f"test -f {data}", data), (f"cat '{spaced}'", f"'{spaced}'"),
                             ("cat ~/.toolrc", plain), (f"touch {data}.new", data.parent), ("linter", self.repo / ".venv")):
            with self.subTest(script):
                self.assertEqual({hint.split("; ")[1] for hint in self.hints(script)}, {f"--share {path} shows it"})
        self.yaml_steps(f"- {{run: 'true', working-directory: {data.parent}}}")
        self.run_it(status=1, has=[f"--share {data.parent} shows it"])

    def test_a_hint_warns_of_keys_and_is_not_in_the_log(self):
        self.file(".ssh/id_ed25519")
        self.assertIn("every step and action could read them", self.hints("cat ~/.ssh/id_ed25519")[0])
        self.wfrun("logs", lacks=["--share"])

    def test_there_is_no_hint_where_no_grant_would_help(self):
        data = self.file("data/file")
        self.file(".cache/pip/file")
        self.assertEqual(self.hints(f"echo cached in ~/.cache/pip; cat {self.home}/missing ~/missing /usr/missing"), [])
        self.assertEqual(self.hints(f"rm {data}; cat {data}", "--share", data.parent), [])

    def test_the_summary_names_the_grant_for_a_port_of_the_loopback(self):
        with socket.socket() as listening, socket.socket() as closed:
            for server in (listening, closed):
                server.bind(("127.0.0.1", 0))
            listening.listen()
            port = listening.getsockname()[1]
            self.assertIn(f"--host-port {port} lets", self.hints(f": > /dev/tcp/127.0.0.1/{port}", "--offline")[0])
            self.assertEqual(self.hints(f": > /dev/tcp/127.0.0.1/{closed.getsockname()[1]}", "--offline"), [])


class UserFilesAsUser(UserFiles):
    variant = "user"
