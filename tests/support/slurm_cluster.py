"""A real Slurm with two nodes, in namespaces of its own. Nothing in it can reach the machine's network.

Each node has its own processes, so that it can die whole, and its own disk at `disk`. Only n1 has GPUs.
"""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

USER = 54321
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
CONF = """ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=16817
SlurmUser=root
AuthInfo=socket={0}/munge.sock
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/%n
SlurmctldPidFile={0}/controller.pid
SlurmdPidFile={0}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=2000
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
ReturnToService=1
KillWait=10
GresTypes=gpu,xpu
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=4 RealMemory=8000 Gres=gpu:a100:2,xpu:2
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=4 RealMemory=8000 Gres=xpu:2 Features=cpuonly
PartitionName=ci Nodes=ALL Default=YES
PartitionName=short Nodes=ALL MaxTime=10 PriorityTier=2
"""
GRES = """NodeName=n1 Name=gpu Type=a100 File={0}/gpu[0-1]
NodeName=n[1-2] Name=xpu File={0}/xpu[0-1]
"""
# Slurm cannot look up an address while 127.0.0.1 is the only one.
SETUP = f"""
ip link set lo up; ip addr add 127.0.0.2/8 dev lo; hostname localhost; mount -t tmpfs none /run
for group in $(awk '$2 ~ "^/sys/fs/cgroup" {{ print $2 }}' /proc/self/mounts); do mount -o remount,bind,ro $group; done
echo "127.0.0.1 localhost" > hosts; mount --bind hosts /etc/hosts
cp /etc/passwd /etc/group .; echo tester:x:{USER}:{USER}::/:/bin/sh >> passwd; echo tester:x:{USER}: >> group
mount --bind passwd /etc/passwd; mount --bind group /etc/group
mkdir state n1 n2 disk; ln -s /dev/zero gpu0; ln -s /dev/full gpu1; ln -s /dev/random xpu0; ln -s /dev/urandom xpu1
mungekey -c -k munge.key
munged -F --force --key-file=$PWD/munge.key --socket=$PWD/munge.sock --pid-file=$PWD/munge.pid --seed-file=$PWD/munge.seed &
exec catatonit -P
"""


def child_of(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])


class Cluster:
    """`more` is added to slurm.conf, and the nodes do not see the `hidden` folders. Unless they are `apart`, the nodes
    share their process ids."""

    def __init__(self, more="", hidden=(), apart=True):
        if os.geteuid() != 0:
            raise unittest.SkipTest("starting Slurm in namespaces needs root")
        for name in "ip catatonit munged slurmctld slurmd srun".split():
            if not shutil.which(name, path=PATH):
                raise unittest.SkipTest(f"{name} is not installed")
        self.folder = Path(tempfile.mkdtemp(prefix="slurm-"))
        self.folder.chmod(0o755)
        self.disk, self.daemons = self.folder / "disk", {}
        self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        (self.folder / "slurm.conf").write_text(CONF.format(self.folder) + more + "\n")
        (self.folder / "gres.conf").write_text(GRES.format(self.folder))
        try:
            self.start(hidden, apart)
        except BaseException:
            self.end()
            raise

    def start(self, hidden, apart):
        self.background("first", "unshare", "-nmupi", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", SETUP)
        self.wait((self.folder / "munge.sock").exists)
        first = str(child_of(self.daemons["first"].pid))
        self.enter = ["nsenter", "-t", first, "-n", "-u"]  # for clients, which stay our own children
        self.inside = [*self.enter, "-m", "-p", "-i"]
        self.start_controller()
        for node in ("n1", "n2"):
            own_ids = ["-p", "--fork", "--mount-proc"] if apart else []
            self.background(node, *self.inside, "unshare", "-m", *own_ids, "sh", "-ec",
                            'for folder; do mount -t tmpfs none "$folder"; done; exec catatonit -- slurmd -D -N $0',
                            node, self.disk, *hidden)
        self.wait(lambda: self.run("sinfo", "-h", "-p", "ci", "-t", "idle", "-o", "%D", check=False).strip() == "2")

    def start_controller(self, *options):
        self.background("controller", *self.inside, "slurmctld", "-D", *options)

    def signal_controller(self, number):
        os.kill(child_of(self.daemons["controller"].pid), number)
        if number == signal.SIGCONT:  # nsenter stops when its child does
            self.daemons["controller"].send_signal(number)

    def is_calling(self, pid):
        """Whether this process has a connection to the controller."""
        return f"pid={pid}," in self.run("ss", "-Htnp", "dport", "=", ":16817")

    def clients(self, name):
        """The ids of the processes that have this program on their command line, and our network."""
        found = self.run("sh", "-c", 'exec pgrep --ns $$ --nslist net -f "/$0 "', name, check=False)
        return found.split()

    def stop_controller(self):
        self.signal_controller(signal.SIGTERM)
        self.daemons.pop("controller").wait()

    def node_pid(self, node):
        return child_of(child_of(self.daemons[node].pid))

    def kill_node(self, node):
        os.kill(self.node_pid(node), signal.SIGKILL)
        self.daemons.pop(node).wait()

    def on_node(self, node, script):
        return self.run("nsenter", "-t", str(self.node_pid(node)), "-m", "-p", "sh", "-ec", script)

    def background(self, name, *argv):
        with open(self.folder / "log", "a") as log:
            self.daemons[name] = subprocess.Popen(argv, cwd=self.folder, env={"PATH": PATH} | self.env,
                                                  stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def wait(self, ready):
        deadline = time.monotonic() + 120
        while not ready():
            alive = all(daemon.poll() is None for daemon in self.daemons.values())
            assert alive and time.monotonic() < deadline, (self.folder / "log").read_text()[-3000:]
            time.sleep(0.1)

    def run(self, *argv, check=True):
        run = subprocess.run([*self.enter, *argv], env={"PATH": PATH} | self.env, cwd="/", stdin=subprocess.DEVNULL,
                             capture_output=True, text=True, timeout=120)
        assert run.returncode == 0 or not check, run.stderr
        return run.stdout

    def queue(self, columns="%i %T"):
        return self.run("squeue", "-h", "-o", columns).splitlines()

    def calls(self):
        """How often the controller has had each kind of request."""
        lines = self.run("sdiag").partition("by message type")[2].partition("by user")[0].splitlines()
        return {line.split()[0]: int(line.split("count:")[1].split()[0]) for line in lines if "count:" in line}

    def end(self):
        if "first" in self.daemons:
            self.daemons["first"].kill()
        for daemon in self.daemons.values():
            daemon.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
