"""What the tests of the image store share: looking at a stored image through a real overlay."""

import json
import os
import subprocess

import boxes
import harness
import oci

STRANGER = 54321
LISTING = r"""find . -mindepth 1 \( -type l -printf '%P\0-> %l\0' \) \
-o \( -type f -printf '%P\0%m ' -exec cat {} \; -printf '\0' \) -o -printf '%P\0%y%m\0'"""


class ImageCase(harness.Case):
    variant = ""  # "user" runs wfrun without root

    def setUp(self):
        super().setUp()
        self.store = self.state / "images"
        self.env.pop("REGISTRY_AUTH_FILE", None)
        self.prefix, self.program = [], harness.WFRUN
        if self.variant == "user" and os.geteuid() == 0:
            self.program = boxes.public_wfrun()
            self.prefix = ["setpriv", f"--reuid={STRANGER}", f"--regid={STRANGER}", "--clear-groups"]
            os.chown(self.scratch, STRANGER, STRANGER)
            self.drop_line_counts()

    def spawn(self, *args, stdin=subprocess.DEVNULL):
        run = subprocess.Popen([*self.prefix, self.program, *map(str, args)], cwd=self.scratch, env=self.env, stdin=stdin,
                               stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
        self.addCleanup(lambda: (run.kill(), run.wait(), run.stdout.close()))
        return run

    def finish(self, run, status=0, has=(), lacks=()):
        output = run.communicate(timeout=120)[0]
        self.assertEqual(run.returncode, status, output)
        self.assertEqual([text for text in has if text not in output] + [text for text in lacks if text in output], [], output)
        return output

    def images(self, *args, **checks):
        return self.finish(self.spawn("images", *args), **checks)

    def listed(self):
        return {record["name"]: record for record in json.loads(self.images("--json"))}

    def stored(self, kind):
        return sorted(path.name for path in self.store.glob(kind + "/*"))

    def assert_empty(self):
        self.assertEqual([self.stored(kind) for kind in ("names", "configs", "layers", "tmp")], [[]] * 4)

    def archive(self, entries, compress=bytes):
        (self.scratch / "image.tar").write_bytes(compress(oci.tar(entries)))
        return self.scratch / "image.tar"

    def layers_of(self, name):
        """The layers' folders, lowest first."""
        config = json.loads((self.store / "configs" / self.listed()[name]["id"].removeprefix("sha256:")).read_text())
        chains = []
        for diff_id in config["rootfs"]["diff_ids"]:
            chains.append(oci.digest(f"{chains[-1]} {diff_id}".encode()) if chains else diff_id)
        return [self.store / "layers" / chain.removeprefix("sha256:") for chain in chains]

    def tree(self, folder, setup=":"):
        """Path -> "MODE CONTENT" for a file, "-> TARGET" for a link, and find's letter and the mode for the rest."""
        run = subprocess.run([*self.prefix, "unshare", "-Urm", "sh", "-ec", f"{setup}; cd {folder}; {LISTING}"],
                             cwd=self.scratch, capture_output=True)
        if b"unshare:" in run.stderr:
            self.skipTest("user namespaces are not allowed here")
        self.assertEqual((run.returncode, run.stderr), (0, b""))
        words = os.fsdecode(run.stdout).split("\0")
        return dict(zip(words[::2], words[1::2]))

    def view(self, name):
        lower = ":".join([str(layer / "root") for layer in reversed(self.layers_of(name))] + ["empty"])
        return self.tree("view", f"mkdir -p view empty; mount -t overlay -o userxattr,lowerdir={lower} overlay view")
