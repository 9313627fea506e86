"""What the tests of sandboxes and containers share: accounts to run wfrun as, and images made of this machine's programs."""

import atexit
import functools
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

import harness
import oci

STRANGER = 54321
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
MACHINE_SHARES = ["--share", "/usr", "--share", "/etc/alternatives"]
lock = threading.RLock()


def once(make):
    """Remembers what `make` gives for each list of arguments, across the threads that run the tests."""
    remembered = functools.cache(make)

    @functools.wraps(make)
    def locked(*args):
        with lock:
            return remembered(*args)
    return locked


def program(name):
    if not (path := shutil.which(name, path=f"{SYSTEM_PATH}:{os.environ['PATH']}")):
        raise unittest.SkipTest(f"{name} is not installed")
    return Path(path)


@once
def public_folder():
    folder = Path(tempfile.mkdtemp(prefix="public-"))
    folder.chmod(0o755)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@once
def public_wfrun():
    """The build folder may be closed to other users. If this process wrote the copy, a child that another thread starts
    could hold it open, and it could not be run meanwhile."""
    subprocess.run(["cp", harness.WFRUN, public_folder() / "wfrun"], check=True)
    return str(public_folder() / "wfrun")


def base_layer():
    applets = subprocess.run([program("busybox"), "--list"], capture_output=True, text=True, check=True).stdout.split()
    return [oci.folder("bin"), oci.folder("etc"), oci.folder("tmp", 0o1777), oci.folder("root", 0o700), oci.folder("home"),
            oci.file("bin/busybox", program("busybox").read_bytes(), 0o755),
            *(oci.symlink(f"bin/{name}", "busybox") for name in applets if name != "busybox"),
            oci.file("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:1001::/home/app:/bin/sh\n"),
            oci.file("etc/group", "root:x:0:\napp:x:1001:\nextra:x:1002:app\n"), oci.file("etc/release", "tiny\n"),
            oci.folder("home/app", 0o700, owner=(1000, 1001)), oci.file("etc/gone"), oci.folder("old"), oci.file("old/file")]


def with_libraries(name):
    path = program(name)
    listing = subprocess.run(["ldd", path], capture_output=True, text=True, check=True).stdout
    libraries = [Path(library) for library in re.findall(r"(/\S+) \(0x", listing)]
    return [oci.file(f"bin/{name}", path.read_bytes(), 0o755),
            *(oci.folder(str(folder)[1:]) for library in libraries for folder in reversed(library.parents[:-1])),
            *(oci.file(str(library)[1:], library.read_bytes(), 0o755) for library in libraries)]


@once
def machine_archive():
    """An image that is nothing without MACHINE_SHARES, which give it this machine's compilers."""
    path = public_folder() / "machine.tar"
    entries = [*map(oci.folder, ("etc", "usr", "go", "cargo")), oci.folder("tmp", 0o1777), oci.folder("root", 0o700),
               *(oci.symlink(name, f"usr/{name}") for name in ("bin", "lib", "lib64")),
               oci.file("etc/passwd", "root:x:0:0::/root:/bin/sh\n")]
    oci.write_archive(path, [entries], {"Env": ["PATH=/usr/bin", "GOPATH=/go", "CARGO_HOME=/cargo"]}, "machine:1")
    return path


@once
def archive(name):
    """The OCI archive of a test image."""
    if name == "machine":
        return machine_archive()
    changes = [oci.folder("etc"), oci.file("etc/.wh.gone"), oci.folder("old"), oci.file("old/.wh..wh..opq"), oci.file("old/new")]
    plain = {"Env": ["PATH=/bin", "FROM_IMAGE=yes"]}
    more, config = {
        "tiny": lambda: ([oci.file("bin/bash", program("bash-static").read_bytes(), 0o755)], {"Cmd": ["sh"]}),
        "bare": lambda: ([], {"Entrypoint": ["sh", "-c", 'echo "entry $0 $*" >> "$TRACE"'], "Cmd": ["own", "words"]}),
        "app": lambda: ([], {"User": "app", "WorkingDir": "/home/app"}),
        "debianish": lambda: ([*map(oci.folder, ("usr", "usr/bin", "etc/apt", "etc/apt/apt.conf.d")),
                               oci.file("usr/bin/sudo", "#!/bin/sh\necho its own", 0o755)], {}),
        "git": lambda: (with_libraries("git"), {"User": "app"}),
        "redis": lambda: (with_libraries("redis-server") + with_libraries("redis-cli"),
                          {"Cmd": ["redis-server", "--protected-mode", "no", "--save", ""], "User": "app",
                           "ExposedPorts": {"6379/tcp": {}}}),
    }[name]()
    path = public_folder() / f"{name}.tar"
    oci.write_archive(path, [base_layer(), changes + list({info.name: (info, data) for info, data in more}.values())],
                      plain | config, f"{name}:1")
    return path


class BoxCase(harness.Case):
    """Runs wfrun as the tests' own user; in the variant "user", as one without root or subordinate ids."""
    variant = ""
    engine = "builtin"

    def setUp(self):
        self.uid, self.launcher = os.geteuid(), []
        super().setUp()
        if self.variant == "user" and self.uid == 0:
            self.become(STRANGER)
        self.set_up_machine()
        self.has_many_ids = self.uid == 0 or self.variant == "ids"

    def set_up_machine(self):
        pass

    def become(self, uid, *launcher):
        self.uid, self.program = uid, public_wfrun()
        self.launcher = [*launcher, "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        self.env |= {"PATH": f"{SYSTEM_PATH}:{program('node').resolve().parent}"}
        self.env |= {name: "log_path=stderr" for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS")}
        self.drop_line_counts()

    def as_user(self, *words):
        if self.uid != os.geteuid():
            for parent, folders, files in os.walk(self.scratch):
                paths = [Path(parent, name) for name in folders + files]
                folders[:] = [name for name in folders if Path(parent, name) != self.state]  # a run may be changing it
                for path in paths:
                    if path.lstat().st_uid == 0:
                        os.lchown(path, self.uid, self.uid)
            os.chown(self.scratch, self.uid, self.uid)
        return [*self.launcher, *map(str, words)]

    def image(self, name):
        """Makes a test image available, and returns its reference."""
        self.wfrun("images", "import", archive(name))
        return f"{name}:1"

    def use_umask(self, mask):
        self.launcher = [*self.launcher, "sh", "-c", f'umask {mask}; exec "$@"', "sh"]

    def settings(self, text):
        path = self.home / ".config/wfrun/config.yml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def send(self, run, number):
        """Signals wfrun itself, which a launcher may have started as its child."""
        pid = run.pid
        while Path(f"/proc/{pid}/comm").read_text().strip() != "wfrun":
            pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])
        os.kill(pid, number)

    def interrupt(self, run, number=signal.SIGINT):
        self.send(run, number)
        self.assertEqual(run.wait(120), 128 + number)

    def mounts_left(self):
        """The processes in whose view something of this test's state folder is mounted."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                found += [folder.name] if str(self.state) in (folder / "mountinfo").read_text() else []
            except OSError:
                continue
        return found

    def assert_nothing_left(self):
        self.assertEqual((self.job_processes(), self.mounts_left()), ([], []))


class MachineCase(BoxCase):
    """Runs wfrun on a machine of the test's own, with an empty /opt and a layer over /etc. That takes root. In the variant
    "ids", the user has subordinate ids."""

    def set_up_machine(self):
        if os.geteuid() != 0:
            self.skipTest("only root can give a machine files and users of the test's own")
        self.files = Path(tempfile.mkdtemp(dir=public_folder()))
        self.addCleanup(shutil.rmtree, self.files)
        for name in ("opt", "etc", "work"):
            (self.files / name).mkdir()
        self.holder = subprocess.Popen(["unshare", "--mount", "sh", "-c", "echo; read _"], stdin=subprocess.PIPE,
                                       stdout=subprocess.PIPE)
        self.addCleanup(self.holder.communicate)
        self.holder.stdout.readline()
        self.enter = ["nsenter", f"--mount=/proc/{self.holder.pid}/ns/mnt"]
        self.machine(f"""cd {self.files}; mount --bind opt /opt
                         mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=work none /etc""")
        if self.variant == "ids":
            self.machine(f"""echo tester:x:{STRANGER}:{STRANGER}::/:/bin/sh >> /etc/passwd
                             echo tester:700000:65536 | tee /etc/subuid > /etc/subgid""")
            program("newuidmap")
            self.become(STRANGER)
        self.launcher = [*self.enter, "env", f"--chdir={self.repo}", *self.launcher]

    def machine(self, script):
        """Changes the test's machine, as its root."""
        subprocess.run([*self.enter, "sh", "-ec", "umask 022; " + script], check=True)
