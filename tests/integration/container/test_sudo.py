"""A sandbox's sudo and system folders: as root, and as a user with and without subordinate ids."""

import os
import signal
import subprocess

import boxes
from apt_repository import CONTROL

POSTINST = "#!/bin/sh\nset -e\nid gadget 2>/dev/null || useradd --system gadget\ninstall -d -o gadget /var/lib/gadget\n"


class Sudo(boxes.MachineCase):
    def test_a_job_changes_the_system_for_itself_alone(self):
        self.machine("echo machine > /opt/note; ln -s note /opt/link; mkdir -p /opt/deep/er; echo old > /opt/deep/er/file")
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              steps:
                - run: |
                    echo early > /opt/early; touch /usr/local/bin/early
                    for path in /usr/bin/new /etc/new /new /var/new; do if touch $path; then exit 1; fi; done
                - run: |
                    cd /opt/deep; echo more | sudo tee -a er/file ../note /etc/hosts /etc/profile
                    sudo chmod 600 /opt/note; sudo mv /opt/link /opt/moved; sudo ln /usr/bin/env /usr/bin/linked
                    sudo mkdir -p /new /mnt/new /usr/local/lib/new /var/cache/new; sudo rm /usr/bin/yes
                - run: |
                    echo $(cat /opt/early /opt/moved /opt/deep/er/file || true) $(tail -n1 /etc/hosts) >> $TRACE
                    touch /opt/late /usr/local/bin/late; test -e /usr/local/bin/early; test ! -e /usr/bin/yes
            b:
              needs: a
              runs-on: ubuntu-latest
              steps:
                - run: echo $(sudo ls /opt /opt/deep/er) $(cat /opt/note) >> $TRACE; test -e /usr/bin/yes -a ! -e /new""")
        may_read = "" if self.has_many_ids and self.uid != 0 else "machine more "
        self.run_it(trace=[f"early {may_read}old more more", "/opt: deep hostedtoolcache link note /opt/deep/er: file machine"])
        self.assertEqual(list(self.state.glob("work/*/*")), [])
        self.assert_nothing_left()

    def test_the_usual_lines_that_free_disk_space_pass(self):
        self.yaml_steps("""
            - run: |
                mkdir -p $RUNNER_TOOL_CACHE/go/1; sudo rm -rf /usr/share/dotnet /opt/ghc "$AGENT_TOOLSDIRECTORY"
                echo "[$(ls $RUNNER_TOOL_CACHE)]" >> $TRACE; mkdir -p full/folder; sudo rm -d full || sudo rm -r full/folder
                ls -d full* full/* >> $TRACE || echo ALL | sudo tee /etc/sudoers.d/all""")
        self.run_it(trace=["[]", "full"])

    def test_the_systems_npm_and_pip_install_without_sudo(self):
        self.env["PATH"] = boxes.SYSTEM_PATH
        self.yaml_steps("""
            - run: |
                exec >> $TRACE; echo '{"name": "gadget", "version": "1.0.0", "bin": "main.js"}' > package.json
                printf '#!/bin/sh\\necho installed' > main.js; npm install -g --offline $(npm pack --silent) >&2; gadget
                touch /usr/local/lib/new || npm config set prefix ~/own; npm prefix -g
                sudo sh -c 'touch /usr/local/lib/new; echo $PIP_BREAK_SYSTEM_PACKAGES'; echo $PIP_BREAK_SYSTEM_PACKAGES""")
        self.run_it(trace=["installed", "/home/runner/own", "1", "1"])

    def test_what_only_root_may_read_stays_hidden(self):
        self.machine("""umask 077; echo secret > /opt/key; mkdir /opt/closed; echo secret > /opt/closed/name-secret
                        echo secret > /etc/key; mkdir /etc/closed; echo secret > /etc/closed/name-secret""")
        self.yaml_steps("""
            - run: |
                ln -s /etc/key key
                for sudo in "" sudo; do $sudo sh -c 'cat /opt/key /etc/key /*/closed/*; ls /*/closed' >> $TRACE || true; done
                sudo grep -c '^root:[*]:' /etc/shadow >> $TRACE; ln -s /opt/key other
            - {uses: actions/upload-artifact@v4, with: {path: other}, continue-on-error: true}
            - {uses: actions/download-artifact@v4, with: {path: got}}
            - run: grep -r secret got >> $TRACE || true""")
        self.run_it()
        self.assertEqual([line for line in self.trace() if "secret" in line or line.isdigit()], ["1"])

    def test_a_package_is_installed_and_upgraded(self):
        for version in (1, 2):
            self.write("deb/DEBIAN/control", CONTROL.format(version))
            self.write("deb/DEBIAN/postinst", POSTINST)
            self.write("deb/usr/bin/gadget", f"#!/bin/sh\necho gadget {version}\n")
            self.sh(f"chmod 755 deb/DEBIAN deb/DEBIAN/postinst deb/usr/bin/*; dpkg-deb --root-owner-group -b deb {version}.deb")
        self.yaml_steps("""
            - uses: actions/checkout@v4
            - run: |
                for version in 1 2; do sudo dpkg -i $version.deb; gadget >> $TRACE; done
                sudo -u gadget sh -c 'touch /var/lib/gadget/made; id -un' >> $TRACE; apt-config dump | grep -i 'assume-yes.*true'
                stat -c %U /var/lib/gadget/made >> $TRACE""")
        self.run_it(trace=["gadget 1", "gadget 2", "gadget", "gadget" if self.has_many_ids else "runner"])

    def test_options_and_variables_are_a_hosted_runners(self):
        self.yaml_steps("""
            - env: {OWN: own, OTHER: other, https_proxy: "http://proxy.example"}
              run: |
                exec >> $TRACE; mkdir bin; printf '#!/bin/sh' > bin/mine; chmod +x bin/mine; PATH=$PWD/bin:$PATH
                show='echo $(id -un) $HOME ${OWN:--} ${OTHER:--} ${SET:--}'
                for flags in -n -E -EH --preserve-env=OWN "SET=a -u daemon" "-u #1 --"; do sudo $flags sh -c "$show"; done
                sudo sh -c 'echo $SUDO_USER $SUDO_UID $https_proxy $(sudo id -u)'; sudo -i pwd; sudo -D /tmp pwd
                sudo -s echo '$USER' 'a  b'; echo id -u | sudo -s; sudo -g daemon id -gn; sudo -v; sudo -k
                sudo sh -c 'exit 7' || echo $?; sudo mine 2>&1 || sudo -u stranger true 2>&1 || true
                for i in 1 2 3 4; do sudo true & done; wait; env -i /usr/bin/sudo echo whole""")
        self.run_it(trace=["root /root - - -", "root /home/runner own other -", "root /root own other -", "root /root own - -",
                           "daemon /usr/sbin - - a", "daemon /usr/sbin - - -", "runner 1001 http://proxy.example 0", "/root",
                           "/tmp", "root a  b", "0", "daemon", "7", "sudo: mine: command not found",
                           "sudo: unknown user stranger", "whole"])

    def test_root_cannot_uncover_or_keep_anything(self):
        out = self.scratch / "out"
        out.mkdir()
        self.machine(f"mkdir /opt/me; echo private > /opt/me/file; chown -R {self.uid} /opt/me")
        self.env["HOME"] = "/opt/me"
        self.yaml_steps(f"""
            - run: |
                for i in 1 2 3; do sudo true & done; wait
                if sudo umount /opt/me || sudo unshare -m umount /opt/me || sudo mount -t tmpfs none /mnt; then exit 1; fi
                sudo ls -A /opt/me >> $TRACE; sudo mkdir -p {out}/made/deep built; sudo -b sleep 300 > /dev/null 2>&1""")
        self.run_it("--mount", str(out), trace=[])
        self.assertEqual([path.stat().st_uid for path in out.rglob("*")], [self.uid] * 2)
        self.assert_nothing_left()

    def test_a_kept_job_has_its_system_again(self):
        self.yaml_steps("""
            - run: sudo useradd kept; echo made | sudo install -o kept /dev/stdin /usr/share/made; echo home > ~/file
            - run: echo $(cat /usr/share/made ~/file; stat -c %U /usr/share/made; sudo id -un kept) $PWD >> $TRACE; test -n "$OK"
            """)
        line = f"made home {'kept' if self.has_many_ids else 'runner'} kept /home/runner/work/project/project"
        self.run_it(status=1, trace=[line])
        self.wfrun("shell", "--", "sh", "-c", "$WFRUN_STEP", status=1)
        self.wfrun("rerun", "--from-step", "2", "--env", "OK=1")
        self.assertEqual(self.trace(), [line] * 3)
        self.assertEqual(list(self.state.glob("work/*/*")), [])

    def test_a_system_with_mounts_inside_becomes_writable_piece_by_piece(self):
        self.machine("""mkdir -p /opt/plain/in /opt/deep/mounted; echo old > /opt/file
                        mount -t tmpfs -o mode=755 none /opt/deep/mounted
                        echo inner > /opt/deep/mounted/file; touch /opt/hosts; mount --bind /opt/hosts /etc/hosts""")
        self.yaml_steps("""
            - run: |
                cd /; echo new | sudo tee -a /etc/hosts opt/{file,plain/in/new,deep/new,deep/mounted/file}; sudo useradd new
                echo $(cat opt/{file,plain/in/new,deep/new,deep/mounted/file}) $(tail -n1 /etc/hosts) >> $TRACE""")
        self.run_it(trace=["old new new new inner new new"])

    def test_a_state_folder_that_cannot_hold_a_layer_is_no_obstacle(self):
        self.machine(f"""cd {self.scratch}; mkdir -p layered/lower layered/upper layered/work other; cd layered
                         mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none ../other
                         chown {self.uid} ../other""")
        self.env["WFRUN_HOME"] = str(self.scratch / "other")
        self.yaml_steps("- run: echo a > /opt/a; echo b | sudo tee /usr/share/b; cat /opt/a /usr/share/b >> $TRACE")
        self.run_it(trace=["a", "b"], has=["stay in memory"])


class SudoAsUser(Sudo):
    variant = "user"


class SudoWithIds(Sudo):
    variant = "ids"


class Skeletons(boxes.MachineCase):
    variant = "ids"

    def skeletons(self):
        return {(path, path.stat().st_ino) for path in self.state.glob("skeletons/*")}

    def test_they_are_made_at_the_first_sudo_and_follow_the_machine(self):
        self.yaml_steps("- run: $SUDO touch $FILE")
        self.run_it("--env", "FILE=/opt/file")
        self.assertEqual(self.skeletons(), set())
        self.run_it("--env", "FILE=/opt/file", "--env", "SUDO=sudo")
        first = self.skeletons()
        self.machine("mkdir -p /opt/new/er")
        self.run_it("--env", "FILE=/opt/new/er/file", "--env", "SUDO=sudo")
        self.assertEqual([len(self.skeletons() - first), len(first - self.skeletons())], [1, 1])
        self.wfrun("gc", "--all")
        self.assertEqual(self.skeletons(), set())

    def test_the_user_can_remove_all_that_a_job_with_sudo_leaves(self):
        results = self.scratch / "results"
        results.mkdir()
        self.sh(f"unshare --map-auto --map-root-user install -d -o 999 {results}/earlier")
        earlier = (results / "earlier").stat().st_uid
        self.yaml_steps(f"- run: sudo install -d -o daemon -m 700 /etc/a/b /srv/a/b a/b {results}/a/b")
        self.run_it("--mount", str(results))
        self.assertEqual(self.sh(f"find {self.state} {results}/a/b ! -uid {self.uid} -prune"), "")
        self.assertEqual((results / "earlier").stat().st_uid, earlier)

    def test_a_failure_to_make_them_fails_sudo_with_its_cause(self):
        self.yaml_steps("- run: sudo true || sudo true")
        self.sh(f"mkdir -p {self.state}/skeletons; chmod 500 {self.state}/skeletons")
        output = self.run_it(status=1, has=["skeletons"])
        self.assertGreaterEqual(output.count("sudo does not work in this sandbox"), 2)


class WithoutApt(boxes.MachineCase):
    def test_the_failure_names_an_image_for_the_jobs_label(self):
        (self.scratch / "apt").mkdir()
        self.machine(f"""cd {self.scratch}/apt; mkdir changes work; mknod changes/apt-get c 0 0
                         mount -t overlay -o lowerdir=/usr/bin,upperdir=changes,workdir=work none /usr/bin""")
        self.yaml("a: {runs-on: [self-hosted, ubuntu-22.04], steps: [{run: sudo apt-get install hello}]}")
        self.run_it(status=1, has=["this machine has no apt", "-P ubuntu-22.04=buildpack-deps:24.04"])


class Killed(boxes.MachineCase):
    variant = "ids"

    def test_roots_processes_end_and_gc_removes_its_files(self):
        self.yaml_steps("- run: sudo mkdir -p built/deep /new/deep; echo started >> $TRACE; sudo sleep 300")
        run = self.start(stdout=subprocess.DEVNULL)
        self.wait_for("started")
        self.send(run, signal.SIGKILL)
        self.wait_until(lambda: not self.mounts_left(), "the job's processes are gone")
        self.wfrun("gc")
        self.assertEqual(os.listdir(self.state / "work"), [])
