"""No script or command file with a secret outlives a wfrun that is killed outright."""

import signal
import subprocess

import boxes

SECRET = "plum-orchard-77"
# It goes on writing the secret to a command file, so the files must go after the step and not before.
LEAK = 'echo "A=${{ secrets.TOKEN }}" >> "$GITHUB_ENV"'
BUSY = f'{LEAK}; echo ready >> "$TRACE"; while :; do {LEAK}; sleep 0.01; done'


class KilledScripts(boxes.BoxCase):
    def job(self, script):
        self.yaml(f"""
            a:
              runs-on: ubuntu-latest
              steps:
                - id: only
                  run: |
                    {script}
            """)

    def holders(self):
        try:
            return self.stored_files_with(SECRET)
        except FileNotFoundError:
            return ["one that is being removed"]

    def kill_when_ready(self, *words):
        self.trace_file.chmod(0o666)
        run = subprocess.Popen(self.as_user(self.program, *words[:1], "-s", f"TOKEN={SECRET}", *words[1:]), cwd=self.repo,
                               env=self.env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.addCleanup(lambda: (run.kill(), run.wait()))
        self.wait_for("ready")
        self.assertNotEqual(self.holders(), [])
        self.send(run, signal.SIGKILL)
        self.wait_until(lambda: not self.job_processes() and not self.holders(), "the step and its scripts are gone")

    def test_on_the_host(self):
        self.job(BUSY)
        self.kill_when_ready(*self.run_words(), "--isolation", "host")

    def test_in_the_sandbox(self):
        self.job(BUSY)
        self.kill_when_ready(*self.run_words())

    def test_in_a_functions_container_after_another_has_ended(self):
        self.function(f"""
            ctx:container({{ image = "{self.image('tiny')}" }}):close()
            assert(io.open(ctx.github.event_path)):close()
            local box = ctx:container({{ image = "tiny:1" }})
            box:sh([[: {SECRET[:4]}]] .. [[{SECRET[4:]}; echo ready >> "$TRACE"; sleep 300]])""")
        self.kill_when_ready(*self.run_words())

    def test_in_a_kept_job_that_from_step_has_opened(self):
        self.job(f'[ "$GITHUB_RUN_ATTEMPT" = 2 ]; {BUSY}')
        self.run_it("-s", f"TOKEN={SECRET}", status=1)
        self.kill_when_ready("rerun", "--from-step", "only")

    def test_in_a_kept_job_that_shell_has_opened(self):
        self.job(f"{LEAK}; false")
        self.run_it("-s", f"TOKEN={SECRET}", status=1)
        self.kill_when_ready("shell", "--", "sh", "-c", 'echo ready >> "$TRACE"; sleep 300')

    def test_a_link_in_the_scripts_place_is_not_followed(self):
        self.write("../precious/file", "mine")
        self.job(f'd=$(dirname "$GITHUB_ENV"); rm -r "$d"; ln -s {self.scratch}/precious "$d"')
        self.run_it("--isolation", "host")
        self.assertEqual((self.scratch / "precious/file").read_text(), "mine")


class KilledScriptsAsUser(KilledScripts):
    variant = "user"
