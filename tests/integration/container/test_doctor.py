"""What `wfrun doctor` and a job's error advise on machines that are made to look like others."""

import re
import shutil

import boxes


class Doctor(boxes.BoxCase):
    def pretend(self, script):
        """Runs wfrun without privileges, in namespaces of the test's own that `script` has changed."""
        self.launcher += ["unshare", "--map-root-user", "--mount", "sh", "-ec",
                          f'{script}; exec setpriv --bounding-set=-sys_admin "$@"', "sh"]

    def test_under_apparmor_the_fix_is_a_profile_for_this_program(self):
        (self.scratch / "it's [here]").mkdir()
        self.program = shutil.copy(self.program, self.scratch / "it's [here]")
        self.pretend("echo 0 > /proc/sys/user/max_user_namespaces; mount -t tmpfs none /proc/sys/kernel; "
                     "echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        command = re.search("`(echo .*?)`", self.wfrun("doctor", status=1, lacks=["sysctl"]))[1]
        self.yaml_steps("- run: echo ran >> $TRACE")
        self.run_it(status=1, trace=[], has=["cannot have a sandbox", command, "--isolation host"])

        self.write("../sudo", '#!/bin/sh\nif [ "$1" = tee ]; then cat; fi >> "$TRACE"; echo "$@" >> "$TRACE"')
        self.sh(f"chmod +x ../sudo; PATH={self.scratch}:$PATH; {command}")
        name = re.sub(r"[^\w-]", ".", self.program)[-100:].lstrip(".-")
        self.assertEqual(self.trace(), [
            f'abi <abi/4.0>, profile {name} "{self.scratch}/it?s ?here?/wfrun" flags=(unconfined) {{ userns, }}',
            f"tee /etc/apparmor.d/{name}", f"apparmor_parser -r /etc/apparmor.d/{name}"])

    def test_limits_without_a_delegated_cgroup_are_a_gap(self):
        self.pretend("mount -t tmpfs none /sys/fs/cgroup; touch /sys/fs/cgroup/cgroup.controllers")
        self.wfrun("doctor", has=["gap     limits", "--memory is only measured", "systemd-run --scope -p Delegate=yes"])
