"""The samples of stored data in tests/promises/stored, which every later build must open.

As a program it records the sample of the build that $WFRUN names, under its version. Stored data holds absolute paths,
so here and in the tests wfrun sees the scratch folder as /mnt, in a mount namespace of its own."""

import functools
import http.server
import os
import shutil
import subprocess
import tarfile
import threading
import unittest

import boxes
import oci
from harness import ROOT, WFRUN, Case

SAMPLES = ROOT / "tests/promises/stored"
ENTER = 'mount --bind "$1" /mnt && hostname workstation && cd /mnt/repo && shift && exec "$@"'
WORKFLOW = """
    local function say(text) return wf.step({ run = function() note(text) end }) end
    local build = wf.job("build", { outputs = { tag = "${{ steps.make.outputs.tag }}" }, steps = {
      wf.checkout(),
      wf.checkout({ repository = "acme/lib", path = "lib" }),
      wf.cache({ id = "cache", path = "deps", key = "deps-1" }),
      wf.step({ when = "steps.cache.outputs.cache-hit != 'true'", run = "mkdir deps; echo deps-$STAMP > deps/file" }),
      wf.step({ id = "make", run = function(ctx)
        ctx:fetch({ url = "URL", path = "tool" })
        ctx:sh("mkdir out; cat deps/file lib/file tool | xargs | tee out/app; chmod +x out/app; ln -s app out/link")
        ctx:output("tag", "v7")
        ctx:summary("Built the app")
        note("build", io.open("out/app"):read())
      end }),
      wf.upload({ name = "app", path = "out" }),
      wf.upload({ name = "release", path = "out", to = "/mnt/place", when = "env.PUBLISH" }),
    } })
    local test = wf.job("test", { needs = "build", shards = 2, steps = {
      wf.step({ run = function(ctx)
        local items = ctx:shard({ "a", "b", "slow", "z" })
        ctx:each(items, {}, function(worker, item) worker:sh(item == "slow" and "sleep 0.5" or "true") end)
        note("test", table.concat(items, " "))
      end }),
    } })
    local check = wf.job("check", { needs = { "build", "test" }, steps = {
      wf.checkout(),
      wf.download({ name = "app" }),
      wf.step({ id = "prepare", run = "echo LEFT=over >> $GITHUB_ENV; echo prepared > made" }),
      say("prepare"),
      wf.step({ id = "verdict", env = { KEY = "${{ secrets.KEY }}" }, run = function(ctx)
        local text = ctx:sh("echo $(cat source made link) $LEFT $KEY", { capture = true }).stdout:match(".+%S")
        print(text)
        note("check", ctx.needs.build.outputs.tag, text)
        ctx:sh("test -e /mnt/fixed")
      end }),
    } })
    local box = wf.job("box", { steps = { wf.step({ run = function(ctx)
      ctx:sh("cp /mnt/bin/busybox .")
      local box = ctx:container({ image = "sample:1" })
      note("box", box:sh({ "./busybox", "cat", "/etc/motto" }, { capture = true }).stdout:match("%S+"))
    end }) } })
    return wf.workflow({ name = "sample", jobs = { build, test, check, box } })
"""
SANDBOXED = """
    - uses: actions/checkout@v4
    - run: |
        echo workspace > made; echo home > ~/made; echo tmp > /tmp/made; echo "FIRST=$PWD" >> $GITHUB_ENV
        [ ! -w /etc ] || { echo etc > /etc/made; echo local > /usr/local/made; }
    - run: |
        echo $(cat $FIRST/made ~/made /tmp/made /etc/made /usr/local/made) $(git log --format=%s) > $TRACE
        test -n "$FIXED"
"""


def pack(archive_path, folder, *names):
    def anonymous(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry
    with tarfile.open(archive_path, "x:gz") as archive:
        for name in names:
            archive.add(folder / name, name, filter=anonymous)


class StoredCase(Case):
    namespace = None

    def setUp(self):
        super().setUp()
        self.namespace = ["unshare", "--mount", "--uts", *(["--map-root-user"] if os.geteuid() else [])]
        if subprocess.run([*self.namespace, "true"], capture_output=True).returncode:
            self.skipTest("this machine allows no mount namespace, which the sample's paths need")
        (self.scratch / "bin").mkdir()
        for program in (WFRUN, boxes.program("busybox")):
            shutil.copy(program, self.scratch / "bin")
        self.program = "/mnt/bin/wfrun"
        self.env = {name: value for name, value in self.env.items() if name.startswith(("GIT_AUTHOR", "GIT_COMMITTER"))
                    or name.endswith("SAN_OPTIONS")}
        self.env |= {"PATH": "/usr/bin:/bin", "USER": "user", "HOME": "/mnt/home", "WFRUN_HOME": "/mnt/state",
                     "WFRUN_LEASES": "/mnt/leases", "WFRUN_GITHUB_SERVER": "file:///mnt/hub", "TRACE": "/mnt/trace",
                     "GIT_CONFIG_NOSYSTEM": "1", "KEY": "sesame", "STAMP": "new"}
        self.write("../home/.config/wfrun/config.yml", "keep-days: 100000\nengine: builtin\ncache-tiers: [/mnt/tier]\n")

    def as_user(self, *words):
        return [*self.namespace, "sh", "-c", ENTER, "sh", self.scratch, *words] if self.namespace else list(words)

    def run_words(self):
        return ["ci.lua", "--env", "TRACE", "--env", "STAMP", "--secret", "KEY", "--parallel", "1"]


class Recording(StoredCase):
    """Run 1 is a green night, 2 a skipped one, and 3 is red in `check`, with an uncommitted change."""

    def serve_a_tool(self):
        self.write("../www/tool", "tool\n")
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=self.scratch / "www")
        server = http.server.HTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}/tool"

    def prepare(self):
        self.env["STAMP"] = "old"
        self.lua(WORKFLOW.replace("URL", self.serve_a_tool()))
        self.write("source", "committed\n")
        self.write("../hub/acme/lib/file", "lib\n")
        self.commit()
        self.sh("rm -rf .git/hooks .git/info .git/description")
        self.sh("cd ../hub/acme/lib; git init -q --template= -b main; git add .; git commit -qm Start")
        layers = [[oci.folder("etc"), oci.file("etc/motto", "lower\n")], [oci.folder("etc"), oci.file("etc/motto", "upper\n")]]
        oci.write_archive(self.scratch / "image.tar", layers, name="sample:1")
        self.wfrun("images", "import", "../image.tar")

    def runTest(self):
        folder = SAMPLES / self.wfrun("--version").split()[1]
        self.assertFalse(folder.exists(), "a release's sample is never recorded again")
        self.prepare()
        self.sh("touch ../fixed")
        for _ in range(2):
            self.run_it("--cron", "--if-changed", "--env", "PUBLISH=1")
        self.sh("rm ../fixed; echo changed > source")
        self.run_it(status=1)
        self.wfrun("bundle", "--images", "--output", "../run.wfrun")
        folder.mkdir(parents=True)
        shutil.copy(self.scratch / "run.wfrun", folder)
        pack(folder / "state.tar.gz", self.scratch, "repo", "state", "tier", "place")


class SandboxRecording(StoredCase):
    """A failed job that was kept with its sandbox's layer, which may differ by who ran it."""

    def record(self, who, *launcher):
        self.yaml_steps(SANDBOXED)
        self.commit()
        self.sh("rm -rf .git/hooks .git/info .git/description")
        if launcher:
            self.sh(f"chown -R {boxes.STRANGER}:{boxes.STRANGER} /mnt")
        words = [*launcher, self.program, "ci.yml", "--env", "TRACE", "--mount", "/mnt/trace"]
        self.assertEqual(subprocess.run(self.as_user(*words), env=self.env).returncode, 1)
        pack(SAMPLES / self.wfrun("--version").split()[1] / f"sandbox-{who}.tar.gz", self.scratch, "repo", "state")

    def test_root(self):
        self.record("root")

    def test_user(self):
        self.record("user", "setpriv", f"--reuid={boxes.STRANGER}", f"--regid={boxes.STRANGER}", "--clear-groups")


if __name__ == "__main__":
    unittest.main()
