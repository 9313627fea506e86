"""A job's network, on a made-up machine: namespaces of the test's own, with a loopback, an outside and a name server."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import boxes
import network_machine
from container_suite import server
from network_machine import OUTSIDE, STUB
from service_suite import fetches

MACHINE = f"""
umask 022; hostname node7
ip link set lo up; ip addr add {OUTSIDE}/32 dev lo
ip link add outer type veth peer name far; ip addr add 203.0.113.1/24 dev outer; ip link set outer up; ip link set far up
ip route add default via 203.0.113.2
mount -t tmpfs none /run; mount -t tmpfs none /dev/net; mknod -m 666 /dev/net/tun c 10 200
mkdir /run/changes /run/work; mount -t overlay -o lowerdir=/etc,upperdir=/run/changes,workdir=/run/work none /etc
mkdir -p /run/systemd/resolve; printf 'nameserver {STUB}\\nsearch test\\n' > /run/systemd/resolve/stub-resolv.conf
rm -f /etc/resolv.conf /etc/hosts; ln -s /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
printf '127.0.0.1 localhost web # mine\\n127.0.0.9 gateway\\n{OUTSIDE} node7.cluster node7\\n{OUTSIDE} listed\\n' > /etc/hosts
echo stranger:x:{boxes.STRANGER}:{boxes.STRANGER}::/:/bin/sh >> /etc/passwd
echo "$SUBORDINATE" > /etc/subuid; echo "$SUBORDINATE" > /etc/subgid
exec "$@"
"""
NO_WAY_OUT = "has only a loopback, and no way out"


class Network(boxes.BoxCase):
    subordinate = ""

    def setUp(self):
        if os.geteuid() != 0:
            self.skipTest("making a tunnel device needs root")
        super().setUp()
        if self.subordinate:
            self.become(boxes.STRANGER)
        self.datagrams = self.scratch / "datagrams"
        self.datagrams.touch()
        machine = subprocess.Popen(["unshare", "-nmu", "sh", "-ec", MACHINE, "sh", sys.executable, network_machine.__file__,
                                    self.datagrams], env={"PATH": boxes.SYSTEM_PATH, "SUBORDINATE": self.subordinate},
                                   stdout=subprocess.PIPE)
        self.addCleanup(lambda: (machine.kill(), machine.communicate()))
        self.assertEqual(machine.stdout.readline(), b"ready\n")
        self.enter = [str(boxes.program("nsenter")), "-t", str(machine.pid), "-n", "-m", "-u",
                      f"--wdns={self.repo}"]
        self.launcher = [*self.enter, *self.launcher]
        self.env = {name: value for name, value in self.env.items() if not name.lower().endswith("_proxy")}

    def change_machine(self, script):
        subprocess.run([*self.enter, "sh", "-ec", script], check=True)

    def job(self, keys, steps):
        self.yaml("a:\n  runs-on: ubuntu-latest\n" + textwrap.indent(f"{textwrap.dedent(keys)}\nsteps:\n{steps}", "  "))

    def hide(self, *programs):
        self.change_machine("; ".join(f"mount --bind /dev/null {boxes.program(name)}" for name in programs))

    def uplinks(self):
        """The names of the programs on the made-up machine that give a network its way out."""
        ours, names = os.readlink(f"/proc/{self.enter[2]}/ns/net"), []
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if os.readlink(folder / "ns/net") == ours:
                    names.append((folder / "comm").read_text().strip())
            except OSError:
                continue
        return [name for name in names if name.startswith(("slirp", "pas"))]

    def test_a_job_reaches_the_outside_by_address_and_by_name_but_not_the_loopback(self):
        step = fetches(OUTSIDE, "outside.test", "outside", "listed", "127.0.0.1:8000", "10.213.86.2:8000")
        for keys in ("", f"container: {self.image('tiny')}", "container: {image: 'tiny:1', options: --network host}"):
            self.job(keys, step)
            self.run_it(trace=["outside"] * 4 + ["-"] * 2, lacks=[NO_WAY_OUT])
        self.assertEqual(self.uplinks(), [])

    def test_only_a_job_on_the_host_can_ask_for_the_machines_network(self):
        self.function(f"""
            for _, network in ipairs({{ "default", "host", "private", "none" }}) do
              local box <close> = ctx:container({{ image = "{self.image('tiny')}",
                network = network ~= "default" and network or nil }})
              local function reaches(place) return box:sh({{ "wget", "-qO-", place }}, {{ check = false }}).code == 0 end
              note(network, reaches("127.0.0.1:8000"), reaches("127.0.0.1:8001"), reaches("{OUTSIDE}"))
            end""")
        apart = ["private false true true", "none false false false"]
        self.run_it("--host-port=8001", trace=["default true true true", "host true true true", *apart])
        self.run_it("--host-port=8001", "--isolation=sandbox", trace=["default false true true", "host false true true", *apart])
        self.run_it("--offline", trace=[f"{name} false false false" for name in ("default", "host", "private", "none")])

    def test_granted_ports_lead_to_the_loopback_even_offline(self):
        self.settings("host-ports: [8002]")
        self.job("", fetches("localhost:8001", "127.0.0.1:8002", "127.0.0.1:8000", OUTSIDE))
        self.run_it("--host-port", "8001", trace=["granted", "granted6", "-", "outside"])
        self.run_it("--host-port", "8001", "--offline", trace=["granted", "granted6", "-", "-"], lacks=[NO_WAY_OUT])

    def test_the_users_proxy_stays_in_reach_however_it_is_named(self):
        self.env |= {"http_proxy": "http://me:a:b@localhost:3128/", "https_proxy": "gateway:3129",
                     "ALL_PROXY": "socks5://[::1]:3130", "HTTP_PROXY": "http://node7:3131",
                     "HTTPS_PROXY": "http://localhost:8000@elsewhere.test:8000"}
        self.job("", fetches("localhost:3128", "gateway:3129", "[::1]:3130", "node7:3131", "localhost:8000"))
        self.run_it(trace=["proxy", "named-proxy", "proxy6", "own-proxy", "-"])
        self.run_it("--offline", trace=["-"] * 5)

    def test_a_proxy_that_the_workflow_names_opens_nothing(self):
        self.job(f"container: {{image: '{self.image('tiny')}', env: {{http_proxy: 'http://127.0.0.1:8000'}}}}",
                 fetches("127.0.0.1:8000"))
        self.run_it(trace=["-"])

    def test_a_socket_that_is_bound_to_the_uplink_does_not_reach_the_loopback(self):
        self.job("", textwrap.dedent(f"""
            - shell: python3 {{0}}
              run: |
                import socket
                bound = socket.socket(type=socket.SOCK_DGRAM)
                bound.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"tap0")
                for address in "127.0.0.1", "{OUTSIDE}":
                    bound.sendto(address.encode(), (address, 9000))
            """) + fetches(OUTSIDE))
        self.run_it(trace=["outside"])
        self.assertEqual(self.datagrams.read_text(), OUTSIDE)

    def test_only_services_have_raw_sockets(self):
        tiny = self.image("tiny")
        self.job(f"""
            container: {tiny}
            services:
              web: {server(tiny, "up", 80, '--health-cmd "ping -c1 127.0.0.1" --health-interval 1s')}""",
                 "- run: ping -c1 127.0.0.1 2>> $TRACE || true")
        self.run_it(trace=["ping: permission denied (are you root?)"])

    def test_the_machines_name_is_the_jobs_own(self):
        self.job("", textwrap.dedent("""
            - shell: python3 {0}
              run: |
                import os, socket
                name = socket.gethostname()
                with socket.create_server((name, 80)):
                    socket.create_connection((name, 80))
                print(*socket.gethostbyname_ex("node7")[::2], file=open(os.environ["TRACE"], "a"))"""))
        self.run_it(trace=["node7.cluster ['127.0.0.1']"])
        self.change_machine("echo 127.0.0.1 localhost > /etc/hosts")
        self.run_it("--offline", trace=["node7 ['127.0.0.1']"])

    def two_cells(self):
        self.env["http_proxy"] = "http://127.0.0.1:3128"
        self.job("strategy: {matrix: {cell: [a, b]}}", fetches(OUTSIDE, "outside.test", "127.0.0.1:8000", "127.0.0.1:3128"))

    def assert_no_way_out(self, *words):
        output = self.run_it("--strict", "--parallel=1", trace=["-", "-", "-", "proxy"] * 2, has=words)
        self.assertEqual(self.wfrun("why").count(NO_WAY_OUT), 1, output)

    def test_without_a_program_for_the_way_out_the_run_says_so_once(self):
        self.two_cells()
        self.hide("slirp4netns", "pasta")
        self.assert_no_way_out("sudo apt install slirp4netns")

    def test_a_missing_tunnel_device_is_named(self):
        self.two_cells()
        self.change_machine("rm /dev/net/tun")
        self.assert_no_way_out("/dev/net/tun cannot be opened", "sudo modprobe tun")

    def test_a_failing_slirp4netns_gives_way_to_pasta_or_is_quoted(self):
        self.write("bin/slirp4netns", "#!/bin/sh\necho Starting; echo 'it is broken' >&2; exit 1")
        self.sh("chmod +x bin/slirp4netns")
        self.env["PATH"] = f"{self.repo}/bin:{self.env['PATH']}"
        self.two_cells()
        self.run_it("--parallel=1", trace=["outside", "outside", "-", "proxy"] * 2, lacks=[NO_WAY_OUT])
        self.hide("pasta")
        self.assert_no_way_out("slirp4netns failed: it is broken")

    def test_services_reach_the_outside_and_the_job_but_not_the_loopback(self):
        script = (f"for place in {OUTSIDE} outside.test 127.0.0.1:8000; do wget -qO- $place || echo -; done"
                  " > /tmp/index.html; httpd -p 80 -h /tmp; until wget -qO /tmp/part job:7000; do sleep 0.02; done"
                  "; mv /tmp/part /tmp/back; sleep 300")  # wget's file is empty at first, and must not be served then
        service = (f"{{image: '{self.image('tiny')}', entrypoint: sh, command: '-c \"{script}\"',"
                   " options: -p 80 --add-host job:host-gateway}")
        self.job(f"services: {{web: {service}, other: {service}}}", fetches("web", "other") + textwrap.dedent("""
            - run: echo job > index.html; busybox httpd -p 7000; until busybox wget -qO- web/back >> $TRACE; do sleep 0.02; done
            """))
        expected = ["outside", "outside", "-"] * 2 + ["job"]
        self.run_it(trace=expected)
        self.hide("slirp4netns")
        self.run_it(trace=expected)
        self.assertEqual(self.uplinks(), [])
        self.run_it("--offline", trace=["-"] * 6 + ["job"])

    def test_a_services_port_comes_before_a_granted_one(self):
        self.job(f"services: {{web: {server(self.image('tiny'), 'service', 80, '-p 8001:80')}}}", fetches("localhost:8001"))
        self.run_it("--host-port=8001", trace=["service"], has=["the port 8001 leads to the job's service"])

    def test_the_uplink_ends_with_a_killed_wfrun(self):
        self.job("", "- run: echo started >> $TRACE; sleep 300")
        run = self.start()
        self.wait_for("started")
        self.assertEqual(self.uplinks(), ["slirp4netns"])
        self.send(run, signal.SIGKILL)
        self.wait_until(lambda: not self.uplinks(), "slirp4netns is gone")


class NetworkAsUser(Network):
    variant = "user"


class NetworkWithSubordinateIds(Network):
    variant = "subids"
    subordinate = "stranger:700000:65536"
