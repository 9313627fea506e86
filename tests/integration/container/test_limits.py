"""--memory and --cpus where no cgroup is delegated. tests/unit/cgroup_test.c has the cgroups."""

import textwrap

import boxes


class Measured(boxes.BoxCase):
    def setUp(self):
        super().setUp()
        # Without /sys/fs/cgroup, wfrun finds none of the machine's to use.
        hide = "mount -t tmpfs none /sys/fs/cgroup && exec \"$@\""
        unshare = ["unshare", "--mount"] if self.launcher or self.uid == 0 else ["unshare", "--mount", "--map-root-user"]
        self.launcher = [*unshare, "sh", "-c", hide, "sh", *self.launcher]

    def job(self, options, steps):
        container = f"{{image: '{self.image('tiny')}', options: '{options}'}}"
        self.yaml(f"a:\n  runs-on: ubuntu-latest\n  container: {container}\n  steps:\n" +
                  textwrap.indent(textwrap.dedent(steps), "    "))

    def test_a_short_spike_fails_the_job_whatever_excuses_the_step(self):
        self.job("--memory 16m --memory-swap 16m", """
            - {run: dd if=/dev/zero of=/dev/null bs=400M count=1 || true, continue-on-error: true}
            - run: echo went on >> $TRACE""")
        self.run_it(status=1, trace=[], has=["the job's container ran out of memory", "over its --memory limit of 16 MiB"])

    def test_processes_count_together(self):
        self.job("--memory 32m --memory-swap 32m", """
            - run: |
                exec >/dev/null 2>&1
                for i in 1 2 3 4; do (dd if=/dev/zero bs=12M count=1 || touch killed) | sleep 300 & done
                until [ -e killed ]; do sleep 0.01; done""")
        self.run_it(status=1, has=["ran out of memory"])

    def test_files_in_memory_count(self):
        self.job("--memory 16m --memory-swap 16m --tmpfs /scratch", """
            - run: for file in /dev/shm/a /scratch/b; do head -c 10000000 /dev/zero > $file; done; exec sleep 5
            - {run: sleep 0.1; echo cleaned up >> $TRACE, if: always()}""")
        self.run_it(status=1, trace=["cleaned up"], has=["ran out of memory"])

    def test_shared_pages_count_once_and_files_on_disk_not_at_all(self):
        self.job("--memory 64m --memory-swap 64m", """
            - shell: bash
              run: |
                head -c 80000000 /dev/zero > file; cat file > /dev/null
                printf -v held '%*s' 10000000 ''
                for i in $(seq 20); do (sleep 0.5; true) & done
                for i in $(seq 100); do (true); /bin/true; done; wait""")
        self.run_it(lacks=["out of memory"])

    def test_swap_is_as_much_again_unless_it_is_given(self):
        for options, size, status in (("-m 32m", "48M", 0), ("-m 32m --memory-swap -1", "80M", 0),
                                      ("-m 16m --memory-swap 64m", "48M", 0), ("-m 32m", "80M", 1)):
            self.job(options, f"- run: dd if=/dev/zero of=/dev/null bs={size} count={100000 if status else 10}")
            self.run_it(status=status, **{"has" if status else "lacks": ["limit of 32 MiB, with 32 MiB of swap"]})

    def test_a_service_has_a_limit_of_its_own(self):
        script = "until [ -e /go ]; do nc -l -p 81 -e touch /go; done; dd if=/dev/zero of=/dev/null bs=99M; nc -l -p 82"
        self.yaml(f"""
            a:
              runs-on: ubuntu-latest
              container: {self.image('tiny')}
              services:
                db: {{image: 'tiny:1', command: 'sh -c "{script}"', options: --memory 16m --health-cmd true}}
              steps:
                - run: dd if=/dev/zero of=/dev/null bs=48M count=5; echo unlimited >> $TRACE
                - run: for port in 81 82; do until nc db $port < /dev/null; do sleep 0.01; done; done""")
        self.run_it(status=1, trace=["unlimited"], has=["the service 'db' ran out of memory"])

    def test_cpus_are_named_as_not_applied(self):
        self.job("--cpus 0.5", "- run: 'true'")
        self.run_it(has=["--cpus is not applied, as no cgroup is delegated"])

    def test_limits_that_docker_refuses_are_refused(self):
        for options, message in (("--memory lots", "--memory: 'lots' is no size"), ("-m 512", "less than 6m"),
                                 ("--cpus two", "--cpus: 'two' is no number"), ("--cpus -1", "'-1' is no number"),
                                 ("--memory-swap 1g", "needs a --memory"), ("-m 2g --memory-swap 1g", "needs a --memory")):
            self.job(options, "- run: echo ran >> $TRACE")
            self.run_it(status=1, trace=[], has=[message])


class MeasuredAsUser(Measured):
    variant = "user"
