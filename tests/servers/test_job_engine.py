"""A job's own Docker engine: what it sees, what it keeps and how it ends."""

import json
import signal
from pathlib import Path

import boxes
import engine_host
import job_docker
import oci
import terminal

SERVE = 'docker run -d --name web -p 8080:80 -v "$PWD:/site" {} httpd -f -h /site'


class WithOneId(job_docker.DockerCase):
    variant = "one-id"

    def test_containers_have_the_jobs_files_and_network(self):
        self.script(f"""
            echo page > index.html
            docker run --rm -v "$PWD:/w" -w /w tiny:1 sh -c 'cp index.html copy; mkdir -m 700 closed; touch closed/file'
            note "$(cat copy)"
            docker network create own
            {SERVE.format("--network own tiny:1")}
            until curl -fs localhost:8080; do sleep 0.1; done
            note published
            note "$(docker run --rm --network own tiny:1 wget -qO- web)"
            note "$(docker run --rm --network host tiny:1 wget -qO- 127.0.0.1:8080)"
            busybox httpd -p 9000
            note "$(docker exec web wget -qO- 172.17.0.1:9000)" "$(docker exec web wget -qO- {engine_host.OUTSIDE}:8000)"
            sudo sh -c 'echo late > /etc/late'
            note "$(docker run --rm --network none -v /etc/late:/file tiny:1 cat /file)" """)
        self.run_it(trace=["page", "published", "page", "page", "page outside", "late"])
        self.assert_nothing_left()
        self.assertEqual(list((self.state / "work").rglob("closed")), [])

    def test_a_privileged_container_reaches_no_more_than_the_job(self):
        (self.home / "private").write_text("classified\n")
        (self.home / "tools").mkdir()
        (self.home / "tools/.token").write_text("classified\n")
        self.env["PATH"] = f"{self.home}/tools:{self.env['PATH']}"
        self.script(f"""
            cat > probe <<'END'
            ls /host/home/runner/work >/dev/null && echo sees the job
            umount /host{self.home}/tools/.token; umount -l /host{self.home}/tools
            cat /host{self.home}/private /host{self.home}/tools/.token /proc/[0-9]*/root{self.home}/private
            test -e /host{self.state}/runs && echo sees the state
            mount -o remount,rw /host/run/wfrun/engine/layers; touch /host/run/wfrun/engine/layers/x && echo wrote an image
            true >> /proc/sys/kernel/core_pattern && echo may change the kernel
            su -s /bin/sh -c 'true >> /proc/sys/kernel/core_pattern' runner && echo runner may change the kernel
            readlink /proc/1/fd/0 && echo may trace the supervisor
            wget -qO- 127.0.0.1:8000
            ip link set lo down && echo changed the network
            END
            note "$(docker run --rm -i --privileged --pid host --network host -v /:/host -v /etc/passwd:/etc/passwd \\
              tiny:1 sh < probe 2>/dev/null)" """)
        self.run_it(trace=["sees the job"])

    def test_the_containers_end_with_a_killed_run(self):
        self.script(SERVE.format("tiny:1") + "; note started; sleep 300")
        run = self.start()
        self.wait_for("started")
        self.assertNotEqual(self.mounts_left(), [])
        self.send(run, signal.SIGKILL)
        self.wait_until(lambda: not self.mounts_left(), "nothing of the job runs")
        self.wfrun("gc", "--all")
        self.assertEqual(list(self.state.rglob("storage")), [])

    def test_the_user_can_remove_all_that_a_failed_job_leaves(self):
        self.script("docker run -v $PWD:/w tiny:1 mkdir -p /w/roots/folder /made/too; false")
        for _ in range(2):
            self.run_it(status=1, lacks=["rror response"])
        self.sh(f"chmod -fR u+rwX {self.state} || true; rm -r {self.state}")
        self.assertFalse(self.state.exists())

    def test_a_failed_jobs_containers_can_be_looked_at_later(self):
        self.script("docker run --name broken tiny:1 sh -c 'echo last words; echo left > /file; exit 3'")
        self.run_it(status=1, has=["status 3"])
        self.wfrun("shell", "--", "sh", "-c", "docker logs broken; docker cp broken:/file - | tar -xO",
                   has=["last words", "left"])


class WithSubordinateIds(WithOneId):
    variant = "ids"

    def test_ids_are_as_on_a_hosted_runner(self):
        self.script("""
            run() { docker run --rm --network none -v "$PWD:/w" -w /w "$@"; }
            run tiny:1 touch roots
            run -u "$(id -u):$(id -g)" tiny:1 touch mine
            note $(stat -c %u roots mine) $(run tiny:1 stat -c %u:%g /bin/busybox /home/app /w)
            run tiny:1 chown -R "$(id -u):$(id -g)" .
            echo more >> roots""")
        self.run_it(trace=["0 1001 0:0 1000:1001 1001:1001"])

    def test_what_a_container_makes_in_a_mount_is_the_users(self):
        (self.home / "results").mkdir()
        self.script(f"docker run --rm --network none -v {self.home}/results:/r tiny:1 touch /r/made")
        self.run_it("--mount", self.home / "results")
        self.assertEqual((self.home / "results/made").stat().st_uid, self.uid)


class AsRoot(WithSubordinateIds):
    variant = "root"


class MachineCase(job_docker.DockerCase):
    def change_machine(self, script):
        """Has root run a script before each command, in mounts of that command's own."""
        become = self.launcher[self.launcher.index("setpriv"):] if self.uid else []
        self.launcher = [*self.host.enter, "unshare", "-m", "sh", "-ec", script + '; exec "$@"', "sh", *become]


class Life(MachineCase, terminal.Terminal):
    def test_what_is_hidden_in_the_system_stays_so_after_the_first_sudo(self):
        self.change_machine("""mount -t tmpfs none /opt; mkdir /opt/action
                               echo classified > /opt/action/.secrets; echo public > /opt/action/readme""")
        self.script("""
            docker ps; sudo true
            note $(docker run --rm --privileged --network host -v /:/host tiny:1 sh -c '
              for try in 1 2; do umount -l /host/opt/action; cat /host/opt/action/.secrets; done
              cat /host/opt/action/readme')""")
        self.run_it("--action", "acme/tool=/opt/action", trace=["public"])

    def test_two_cells_use_one_name_and_one_port(self):
        self.script(f"""
            echo ${{{{ matrix.cell }}}} > index.html
            {SERVE.format(self.image("tiny"))}
            until curl -fs localhost:8080; do sleep 0.1; done
            note ready
            until [ $(grep -c ready $TRACE) = 2 ]; do sleep 0.1; done
            test $(curl -fs localhost:8080)-$(docker ps -aq | wc -l) = ${{{{ matrix.cell }}}}-1""",
                    keys="strategy: {matrix: {cell: [a, b]}}")
        self.run_it("--parallel", "2", "--host-port", "5000", trace=["ready", "ready"])

    def test_the_engine_starts_at_the_first_call(self):
        self.script("test -S /var/run/docker.sock; note idle; until grep -q go $TRACE; do sleep 0.05; done",
                    "docker ps; note started; sleep 300")
        self.start()

        def engines():
            return [pid for pid in self.mounts_left() if b"podman\0system" in Path(f"/proc/{pid}/cmdline").read_bytes()]
        self.wait_for("idle")
        self.assertEqual(list(self.state.glob("work/*/*/job/engine")), [])
        with self.trace_file.open("a") as trace:
            trace.write("go\n")
        self.wait_for("started")
        self.assertEqual(len(engines()), 1)

    def test_after_a_cancel_cleanup_still_has_the_engine(self):
        self.yaml_steps("""
            - run: docker run --name slow -v $TRACE:/trace tiny:1 sh -c 'trap exit INT; echo started >> /trace; sleep 300 & wait'
            - {if: always(), run: 'docker rm -f slow >> $TRACE; docker run -d tiny:1 sleep 300'}""")
        run = self.start()
        self.wait_for("started")
        self.interrupt(run)
        self.assertEqual(self.trace(), ["started", "slow"])
        self.assert_nothing_left()

    def test_the_shell_on_failure_reaches_the_containers(self):
        self.script("docker run -d --name db tiny:1 sleep 300; false")
        self.open(*self.run_words(), "--shell-on-failure")
        self.expect("wfrun ", "docker exec db cat /etc/release; exit\n")
        self.expect("tiny\r")
        self.expect("[r]etry", "a\n")
        self.ends(1, [])

    def test_a_warm_job_has_its_build_cache_and_nothing_else(self):
        layers = {"base.tar": oci.tar(boxes.base_layer()), "big.tar": oci.tar([oci.file("big", "x")])}
        config = {"os": "linux", "architecture": oci.ARCHITECTURE, "config": {},
                  "rootfs": {"type": "layers", "diff_ids": list(map(oci.digest, layers.values()))}}
        files = layers | {"config": json.dumps(config),
                          "manifest.json": json.dumps([{"Config": "config", "RepoTags": ["undated:1"], "Layers": list(layers)}])}
        (self.scratch / "image").write_bytes(oci.tar([oci.file(*pair) for pair in files.items()]))
        self.wfrun("images", "import", self.scratch / "image")
        self.write("Dockerfile", "FROM undated:1\nRUN cat /proc/sys/kernel/random/uuid > /stamp\nCOPY source /\n")
        self.yaml_steps("""
            - uses: actions/checkout@v4
            - run: |
                test -z "$(docker images -q app)$(docker images -q alias)"
                docker run --rm --network none tiny:1 test ! -e /stamp
                docker tag undated:1 alias; docker images | grep "undated *1"
                docker build -t app -t tiny:1 .
                docker network create own
                docker run --name once --network own -v data:/data app \\
                  sh -c 'cat /stamp /source; ls /data; touch /data/old' >> $TRACE
            """)

        def run(source, *flags):
            self.write("source", source + "\n")
            self.run_it(*flags, lacks=["restart"])
            stamp, *rest = self.trace()
            self.assertEqual(rest, [source])
            return stamp
        first = run("one", "--warm")
        self.assertEqual(run("two", "--warm"), first)
        self.assertEqual(len(list(self.state.rglob("big"))), 1)
        self.assertNotEqual(run("two"), first)

    def test_a_containers_secret_is_not_kept(self):
        for command in ('run -e WORD tiny:1 true', 'exec -e WORD $(docker run -d tiny:1 sleep 300) true'):
            self.script(f"docker {command}; note ran; false", keys="env: {WORD: '${{ secrets.WORD }}'}")
            self.run_it("-s", "WORD=open-sesame", status=1, trace=["ran"])
            self.assertEqual(self.stored_files_with("open-sesame"), [])

    def test_a_containers_secret_goes_with_a_killed_run(self):
        self.script("docker run -d -e WORD tiny:1 sleep 300; note started; sleep 300", keys="env: {WORD: '${{ secrets.WORD }}'}")
        run = self.start("-s", "WORD=open-sesame")
        self.wait_for("started")
        self.assertNotEqual(self.stored_files_with("open-sesame"), [])
        self.send(run, signal.SIGKILL)
        self.wait_until(lambda: not self.mounts_left(), "nothing of the job runs")
        self.assertEqual(self.stored_files_with("open-sesame"), [])

        storage, = self.state.glob("work/*/*/job/engine/root/storage")
        (storage / "left").write_text("open-sesame")  # as after a power cut
        self.script("true")
        self.run_it()
        self.assertEqual(self.stored_files_with("open-sesame"), [])

    def test_the_default_network_leads_out_with_and_without_published_ports(self):
        out = f"wget -qO- {engine_host.OUTSIDE}:8000"
        self.script(f"""
            docker run -d --name idle tiny:1 sleep 300; note $(docker exec idle {out})
            echo page > index.html; {SERVE.format("tiny:1")}
            until curl -fs localhost:8080; do sleep 0.1; done
            gateway=$(docker inspect -f '{{{{.NetworkSettings.Gateway}}}}' idle)
            note $(docker exec web {out}) $(docker exec idle wget -qO- $gateway:8080)
            docker kill web; note $(docker exec idle {out}) $(docker run --rm tiny:1 {out})
            docker network disconnect podman idle; note $(docker exec idle ip -o link | wc -l)""")
        self.run_it(trace=["outside", "outside page", "outside outside", "1"])

    def test_without_a_way_out_containers_still_meet(self):
        self.change_machine("mount -t tmpfs none /dev/net")
        self.script(f"""
            echo page > index.html; docker network create own
            {SERVE.format("--network own tiny:1")}
            until curl -fs localhost:8080; do sleep 0.1; done
            note "$(docker run --rm --network own tiny:1 wget -qO- web)" """)
        self.run_it(trace=["page"])

    def test_a_kept_job_whose_image_is_gone_says_what_to_do(self):
        self.script("docker create tiny:1; false")
        self.run_it(status=1)
        self.wfrun("images", "rm", "tiny:1")
        self.wfrun("shell", "--", "docker", "ps", status=1, has=["has been removed or replaced", "wfrun rerun --failed"])


class Gaps(MachineCase):
    def assert_both_say(self, cause, fix, status=1):
        check, = (check for check in self.json("doctor") if check["name"] == "job-docker")
        self.assertIn(cause, check["detail"])
        self.assertIn(fix, check["fix"])
        self.script("docker network create own")
        self.run_it(status=status, has=[f"{check['detail'].partition(', since ')[2]}; {check['fix']}"])

    def test_a_missing_program_is_named_with_its_package(self):
        for program, cause, package in ("podman", "podman is", "podman"), ("docker", "docker command is", "docker.io"):
            self.change_machine(f"while path=$(which {program}); do mount --bind /dev/null $path; done")
            self.assert_both_say(f"{cause} not installed", f"install {package}")

    def test_podmans_script_is_no_client(self):
        self.change_machine("""printf '#!/bin/sh\\necho Emulate Docker CLI using podman.\\n' > ../script
                               chmod 755 ../script; mount --bind ../script $(which docker)""")
        self.assert_both_say("only a script for podman", "apt remove podman-docker")

    def test_networks_need_netavark_or_cni_and_names_need_aardvark(self):
        self.change_machine("mount --bind /dev/null /usr/lib/podman/netavark; mount -t tmpfs none /usr/lib/cni")
        self.assert_both_say("need netavark", "install podman runc netavark")
        self.change_machine("mount --bind /dev/null /usr/lib/podman/aardvark-dns")
        self.assert_both_say("cannot find each other by name", "install netavark aardvark-dns", status=0)

    def test_the_state_folder_cannot_be_on_an_overlay(self):
        self.sh("mkdir ../lower ../upper ../work ../merged")
        self.change_machine("cd ..; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none merged; cd repo")
        self.env["WFRUN_HOME"] = str(self.scratch / "merged/state")
        self.assert_both_say("on an overlay", "set WFRUN_HOME")


class GapsAsRoot(MachineCase):
    variant = "root"

    def test_the_state_folder_must_allow_idmapped_mounts(self):
        self.assertEqual([check["ok"] for check in self.json("doctor") if check["name"] == "job-docker"], [True])
        self.change_machine(f"mount -t ramfs none {self.state}")
        self.wfrun("doctor", has=["idmapped mounts", "run wfrun as an ordinary user, or set WFRUN_HOME"])
        self.script("docker ps")
        self.run_it(status=1, has=["idmapped mounts", "run wfrun as an ordinary user, or set WFRUN_HOME"])
