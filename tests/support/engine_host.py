"""Namespaces of the tests' own, with a user who has subordinate ids, a registry, rootless podman and rootless Docker.

Nothing in them changes the machine or can reach its network, and all of it ends with their first process.
"""

import atexit
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import boxes

USER = 54322
REGISTRY = "127.0.0.1:5000"
LOCKED = "127.0.0.1:5001"  # it takes the user "me" with the password "secret"
OUTSIDE = "198.51.100.1"  # an address of these namespaces, which a private network reaches only through its way out
REGISTRIES = f"""
docker-registry serve registry.yml &
REGISTRY_HTTP_ADDR={LOCKED} REGISTRY_AUTH_HTPASSWD_REALM=tests REGISTRY_AUTH_HTPASSWD_PATH=$PWD/users \\
  docker-registry serve registry.yml &
until busybox wget -qO- {REGISTRY} && busybox wget -qO- {LOCKED}; do sleep 0.05; done
"""
SETUP = f"""
umask 022
echo '{{version: 0.1, storage: {{filesystem: {{rootdirectory: '$PWD'/registry}}}}, http: {{addr: "{REGISTRY}"}}}}' > registry.yml
echo 'me:$2b$04$WA0bGKhIASbxSLvzsivpHecAWHVBgzY62Eov7iS5kHzODlcu0ySf.' > users
ip link set lo up; ip addr add {OUTSIDE}/32 dev lo; hostname localhost
ip link add outer type veth peer name far; ip addr add 192.0.2.1/24 dev outer; ip link set outer up; ip link set far up
ip route add default via 192.0.2.2
for folder in /run /dev/shm /dev/net; do mount -t tmpfs none $folder; done
mknod -m 666 /dev/net/tun c 10 200
for group in $(awk '$2 ~ "^/sys/fs/cgroup" {{ print $2 }}' /proc/self/mounts); do mount -o remount,bind,ro $group; done
mkdir changes work; mount -t overlay -o lowerdir=/etc,upperdir=changes,workdir=work none /etc
echo "tester:x:{USER}:{USER}::$PWD/user:/bin/sh" >> /etc/passwd; echo "tester:x:{USER}:" >> /etc/group
echo tester:700000:65536 > /etc/subuid; echo tester:700000:65536 > /etc/subgid
echo "127.0.0.1 localhost" > hosts; echo "nameserver 192.0.2.2" > resolv.conf
mount --bind hosts /etc/hosts; mount --bind resolv.conf /etc/resolv.conf
mkdir -m 700 user user/run user/net user/opt site; chown -R {USER}:{USER} user
. ./registries.sh
echo outside > site/index.html; busybox httpd -f -p 8000 -h site &
until busybox wget -qO- 127.0.0.1:8000; do sleep 0.05; done
touch ready; exec catatonit -P
"""
PODMAN = """[containers]\nnetns="none"\nlog_driver="k8s-file"\n[network]\nnetwork_config_dir="{0}/net"
[engine]\nruntime="runc"\ncgroup_manager="cgroupfs"\nevents_logger="none"\nlock_type="file"\n"""
# Docker's threads enter containers' networks, and can only come back to one that is its user's. There it has
# registries of its own, which serve the same files.
DOCKER = """mount -t tmpfs none /run; mount --bind {0}/opt /opt
ip link set lo up; cd {0}/..; . ./registries.sh
echo '{{"deprecated-key-path": "{0}/key.json"}}' > {0}/daemon.json
exec dockerd --rootless --config-file {0}/daemon.json --data-root {0}/docker --exec-root {0}/run/x --pidfile {0}/pid \
  -H unix://{0}/docker.sock -G 0 --bridge=none --iptables=false --ip6tables=false --ip-forward=false --ip-masq=false \
  --userland-proxy=false"""


class Host:
    def __init__(self):
        if os.geteuid() != 0:
            raise unittest.SkipTest("making a user with subordinate ids needs root")
        for name in "ip docker-registry skopeo catatonit newuidmap podman runc dockerd docker rootlesskit".split():
            boxes.program(name)
        self.folder = Path(tempfile.mkdtemp(prefix="engines-"))
        self.folder.chmod(0o755)
        self.home = self.folder / "user"
        (self.folder / "registries.sh").write_text(REGISTRIES)
        (self.folder / "registries.sh").chmod(0o644)
        self.first = self.background(["unshare", "-nmupi", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", SETUP], {})
        atexit.register(self.end)
        self.wait(self.first, (self.folder / "ready").exists)
        inner = Path(f"/proc/{self.first.pid}/task/{self.first.pid}/children").read_text().split()[0]
        self.enter = ["nsenter", "-t", inner, "-n", "-m", "-u", "-p", "-i", "sh", "-c", 'cd "$OLDPWD"; exec "$@"', "sh"]
        self.become = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
        (self.folder / "containers.conf").write_text(PODMAN.format(self.home))
        self.env = {"XDG_RUNTIME_DIR": f"{self.home}/run", "DOCKER_HOST": f"unix://{self.home}/docker.sock",
                    "CONTAINERS_CONF": f"{self.folder}/containers.conf", "XDG_DATA_HOME": f"{self.home}/data",
                    "PATH": "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin"}

    def background(self, argv, env):
        with open(self.folder / "log", "a") as log:
            return subprocess.Popen(argv, cwd=self.folder, env={"PATH": boxes.SYSTEM_PATH, "OLDPWD": "/"} | env,
                                    stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def wait(self, process, ready):
        deadline = time.monotonic() + 120
        while not ready():
            assert process.poll() is None and time.monotonic() < deadline, (self.folder / "log").read_text()[-3000:]
            time.sleep(0.05)

    def run(self, *argv):
        return subprocess.run([*self.enter, *self.become, *map(str, argv)],
                              env=self.env | {"HOME": str(self.home), "OLDPWD": "/"},
                              stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)

    def end(self):
        self.first.kill()
        self.first.wait()
        subprocess.run(["sh", "-c", 'for try in $(seq 50); do rm -rf "$0" 2>/dev/null && break; sleep 0.1; done', self.folder],
                       check=False)


@boxes.once
def get():
    return Host()


@boxes.once
def start(engine):
    host = get()
    process = host.first
    if engine == "docker":
        kit = ["rootlesskit", f"--state-dir={host.home}/rk", "--net=host", "--copy-up=/etc", "--propagation=rslave"]
        process = host.background([*host.enter, *host.become, *kit, "unshare", "-n", "sh", "-ec", DOCKER.format(host.home)],
                                  host.env | {"HOME": str(host.home)})
    host.wait(process, lambda: host.run(engine, "info").returncode == 0)


@boxes.once
def push(name):
    reference = f"{REGISTRY}/{name}:1"
    run = get().run("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", f"oci-archive:{boxes.archive(name)}",
                    f"docker://{reference}")
    assert run.returncode == 0, run.stderr
    return reference


class EngineCase(boxes.BoxCase):
    """Runs wfrun in these namespaces: as root in the variant "root", else as its user."""

    def setUp(self):
        self.host = get()
        super().setUp()
        if self.variant == "root":
            self.launcher = self.host.enter
        else:
            self.become(USER, *self.host.enter)
            self.env |= self.host.env | {"PATH": f"{self.host.env['PATH']}:{self.env['PATH']}"}
            del self.env["CONTAINER_HOST"]
        self.env["OLDPWD"] = str(self.repo)
        self.has_many_ids = True
        if self.engine != "builtin":
            start(self.engine)

    def image(self, name):
        return push(name)

    def containers(self):
        """The engine's containers that mount something of this test's."""
        for _ in range(20):  # other tests remove theirs meanwhile
            ids = self.host.run(self.engine, "ps", "--all", "--quiet", "--filter", "label=wfrun.container").stdout.split()
            if not ids:
                return []
            shown = self.host.run(self.engine, "container", "inspect", "--format", "{{.Name}} {{json .Mounts}}", *ids)
            if shown.returncode == 0:
                return [line.split()[0] for line in shown.stdout.splitlines() if str(self.state) in line]
        self.fail(shown.stderr)

    def assert_nothing_left(self):
        self.assertEqual(self.containers() if self.engine != "builtin" else [], [])
        super().assert_nothing_left()
