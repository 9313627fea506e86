"""Services and container actions in a job's own Docker engine."""

import signal

import boxes
import container_suite
import job_docker
import oci
from container_suite import server
from engine_host import LOCKED
from service_suite import fetches

NOTE = 'note() { echo "$*" >> "$TRACE"; }'


class Case(job_docker.DockerCase):
    job = container_suite.Suite.job

    def store_web(self):
        """Stores an image that exposes the port 80, and answers there with its WHO."""
        path = self.scratch / "web.tar"
        oci.write_archive(path, [boxes.base_layer()], {
            "Env": ["PATH=/bin"], "ExposedPorts": {"80/tcp": {}}, "User": "app",
            "Cmd": ["sh", "-c", 'echo "$WHO" | tee /tmp/index.html; trap exit TERM; httpd -f -p 80 -h /tmp & wait']}, "web:1")
        self.wfrun("images", "import", path)


class Everyone:
    def test_services_are_ordinary_containers_of_the_engine(self):
        self.store_web()
        self.script("""
            id=${{ job.services.a.id }} network=${{ job.container.network }}
            get() { busybox wget -Y off -qO- "http://$1"; }
            test "$network" = ${{ job.services.b.network }}
            note $(get localhost:8080) $(get 127.0.0.1:${{ job.services.b.ports[80] }}) $(get a) $(get other) $(get c)
            note $(docker exec $id sh -c 'wget -qO- b; echo $CI') $(docker logs named)
            note $(docker run --rm -p 80:80 --network $network tiny:1 sh -c 'wget -qO- a; wget -qO- other')
            note $(docker inspect -f '{{.State.Health.Status}} {{.Config.Labels.tier}}' $id)
            note $(docker ps -q --filter network=$network | wc -l) $(docker ps -q --filter name=web | wc -l)
            docker stop $id; get localhost:8080 || note stopped
            docker restart $id; until get localhost:8080; do sleep 0.1; done; note $(get a)""", keys="""
            services:
              a: {image: "web:1", env: {WHO: first}, ports: ["8080:80"],
                  options: --health-cmd "wget -qO- localhost" --label tier=front}
              b: {image: "web:1", env: {WHO: second}, ports: [80], options: --name named --network-alias other}
              c: {image: "web:1", env: {WHO: third}}""")
        self.run_it(has=["the service 'a': web:1 (engine: job)"], lacks=["warning"],
                    trace=["first second first second third", "second true second", "first second", "healthy front", "3 2",
                           "stopped", "first"])
        self.assert_nothing_left()

    def test_actions_are_built_and_run_there_and_reach_the_services(self):
        self.write("action/action.yml", """
            inputs: {who: {}}
            runs: {using: docker, image: Dockerfile, args: ['${{ inputs.who }}'], post-entrypoint: /after}""")
        self.write("action/Dockerfile", """
            FROM tiny:1
            COPY main after /
            RUN chmod +x /main /after; echo built > /word
            ENTRYPOINT ["/main"]""")
        self.write("action/main", f"""\
            #!/bin/sh -e
            {NOTE}
            note $(cat /word) "$1" $PWD $HOME $(ls action/main) $(wget -qO- back:81)
            test -S /var/run/docker.sock; test -s /github/workflow/event.json; test "$HOSTNAME" = "$(hostname)"
            wget -qO- --header "Authorization: Bearer $TOKEN" "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY" > /dev/null
            echo answer=42 >> "$GITHUB_OUTPUT"; echo kept=state >> "$GITHUB_STATE"; echo "::notice::from the action\"""")
        self.write("action/after", f"#!/bin/sh\n{NOTE}\nnote post $STATE_kept")
        self.job(f"services:\n  back: {server('tiny:1', 'unpublished', 81, '--health-cmd true')}", """
            - uses: actions/checkout@v4
            - {id: it, uses: ./action, with: {who: "two\\nlines"}, env: {TOKEN: "${{ github.token }}"}}
            - uses: docker://tiny:1
              with: {args: 'sh -c "test -S /var/run/docker.sock && wget -qO- back:81 >> $TRACE"'}
            - run: echo ${{ steps.it.outputs.answer }} $(docker ps -aq | wc -l) >> $TRACE""")
        self.run_it(has=["from the action"], lacks=["(engine: builtin)", "(engine: docker)", "(engine: podman)"],
                    trace=["built two", "lines /github/workspace /github/home action/main unpublished", "unpublished", "42 1",
                           "post state"])
        self.assert_nothing_left()


class AsRoot(Everyone, Case):
    variant = "root"


class WithOneId(Everyone, Case):
    variant = "one-id"


class WithIds(Everyone, Case):
    def test_only_a_job_that_uses_docker_has_its_services_there(self):
        self.write("ci/check.sh", "docker ps")
        self.write("inner/action.yml", "runs: {using: composite, steps: [{shell: bash, run: 'sudo docker-compose up'}]}")
        self.write("plain/Dockerfile", "FROM tiny:1")
        users = ['run: x=$(sudo /usr/bin/docker exec a b)', 'run: bash ci/check.sh', 'uses: ./inner', 'uses: ./plain',
                 'uses: docker/login-action@v3', 'run: echo "$ID"\n  env: {ID: "${{ job.services[\'s\'].id }}"}']
        others = ['run: |\n    # docker run it\n    echo docker run; ls docker docker.io/run .docker\n'
                  '    apt install docker-compose; true ${{ job.services.s.ports[80] }}\n  name: docker ps',
                  'uses: docker://tiny:1']
        for steps, engine in [([step], "job") for step in users] + [(others, "builtin")]:
            self.job('services: {s: {image: "tiny:1"}}', "".join(f"- {step}\n  if: env.NEVER\n" for step in steps))
            self.run_it(has=[f"the service 's': tiny:1 (engine: {engine})"])

    def test_a_function_that_calls_docker_finds_the_services(self):
        self.write("ci.lua", """
            local wf = require("wfrun")
            return wf.workflow({ jobs = { wf.job("a", {
              services = { s = { image = "tiny:1", command = "sleep 600" } },
              steps = { wf.step({ run = function(ctx) ctx:sh("docker ps -q | wc -l >> $TRACE") end }) },
            }) } })""")
        self.run_it("--isolation", "sandbox", trace=["1"])

    def test_a_services_options_hold_and_grant_nothing(self):
        private = self.scratch / "private"
        self.write("../private/file", "the user's")
        self.script("""
            in_it() { docker exec ${{ job.services.s.id }} sh -c "$1"; }
            in_it 'echo shared > /data/file; echo made > /made/file'
            note $(docker run --rm -v data:/data tiny:1 cat /data/file) $(cat made/file) $(in_it 'ls /private; echo $KEY | wc -c')
            note $(in_it 'hostname; grep outer /etc/hosts; grep search /etc/resolv.conf; cat /proc/sys/net/ipv4/ip_default_ttl')
            exit 1""", keys=f"""
            services:
              s:
                image: tiny:1
                env: {{KEY: "${{{{ secrets.KEY }}}}"}}
                command: sh -c "echo the key is $KEY; exec sleep 600"
                volumes: ["data:/data", "{private}:/private", "${{{{ github.workspace }}}}/made:/made"]
                options: --hostname inner --add-host outer:host-gateway --dns-search example.test --pids-limit 9
                  --sysctl net.ipv4.ip_default_ttl=33 --cap-add NET_ADMIN""")
        self.run_it("--secret", "KEY=very-secret", status=1, lacks=["very-secret", "runs without"],
                    has=["the volume /private is empty", "does not apply the option --pids-limit=9"],
                    trace=["shared made 12", "inner 172.17.0.1 outer search example.test 33"])
        self.assertIn("[s] the key is ***", self.wfrun("logs"))
        self.assertEqual([path for path in self.state.rglob("*") if path.is_file() and b"very-secret" in path.read_bytes()], [])

    def test_a_service_that_is_unhealthy_or_too_large_fails_the_job(self):
        self.job("""
            services:
              sick: {image: "tiny:1", command: sh -c "echo last words; exec sleep 600",
                     options: --health-cmd "echo no; false" --health-interval 100ms --health-retries 2}
              large: {image: "tiny:1", command: sh -c "x=$(yes | head -c 40000000); sleep 600; exit", options: --memory 16m}""",
                 "- {run: 'docker wait ${{ job.services.large.id }} && echo cleanup >> $TRACE', if: always()}")
        self.run_it(status=1, trace=["cleanup"], has=["the service 'sick': it is unhealthy", "status 1: no"])
        self.assertRegex(self.wfrun("logs"), r"(?s)(?=.*\[sick\] last words).*the service 'large' ran out of memory")

    def test_a_cancel_reaches_an_actions_processes(self):
        self.write("action/Dockerfile", """
            FROM tiny:1
            CMD ["sh", "-c", "trap 'echo interrupted >> $TRACE' INT; sh -c 'echo started >> $TRACE; exec sleep 600'"]""")
        self.yaml_steps("""
            - uses: actions/checkout@v4
            - uses: ./action
            - {run: 'docker ps -aq | wc -l >> $TRACE', if: always()}""")
        self.trace_file.write_text("")
        run = self.start()
        self.wait_until(self.trace, "the action runs")
        self.interrupt(run, signal.SIGINT)
        self.assertEqual(self.trace(), ["started", "interrupted", "0"])
        self.assert_nothing_left()

    def test_a_warm_run_keeps_an_actions_build_cache(self):
        self.write("action/Dockerfile", "FROM tiny:1\nRUN cat /proc/sys/kernel/random/uuid > /word\nCMD cat /word >> $TRACE")
        self.job('services: {s: {image: "tiny:1", env: {KEY: "${{ secrets.KEY }}"}, options: --name same}}',
                 "- uses: actions/checkout@v4\n- uses: ./action\n- run: cat source")
        traces = []
        for turn in range(2):
            self.write("source", str(turn))
            self.run_it("--warm", "--secret", "KEY=very-secret")
            traces.append(self.trace())
        self.assertEqual((len(traces[0]), traces[0]), (1, traces[1]))

    def test_a_service_has_its_credentials_and_an_action_the_jobs_login(self):
        for name in ("for-service", "for-action"):
            copied = self.host.run("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", "--dest-creds=me:secret",
                                   f"oci-archive:{boxes.archive('tiny')}", f"docker://{LOCKED}/{name}:1")
            self.assertEqual(copied.returncode, 0, copied.stderr)
        self.write("action/Dockerfile", f"FROM {LOCKED}/for-action:1\nCMD echo built >> $TRACE")
        self.job(f"""
            services:
              s: {{image: "{LOCKED}/for-service:1", command: sleep 600, credentials: {{username: me, password: secret}}}}""", f"""
            - uses: actions/checkout@v4
            - run: docker exec ${{{{ job.services.s.id }}}} cat /etc/release >> $TRACE
            - {{uses: ./action, continue-on-error: true}}
            - run: echo secret | docker login -u me --password-stdin {LOCKED}; echo login >> $TRACE
            - uses: ./action""")
        self.run_it("--host-port", "5001", trace=["tiny", "login", "built"])

    def test_without_an_engine_services_are_built_in_and_doctor_says_why(self):
        self.write("action/Dockerfile", "FROM tiny:1")
        self.job(f"services:\n  s: {server('tiny:1', 'up', 80, '-p 80:80')}", fetches("localhost") +
                 "- uses: actions/checkout@v4\n- {run: docker ps, continue-on-error: true}\n- uses: ./action")
        self.assertTrue(self.doctor()["ok"])
        self.launcher = [*self.host.enter, "unshare", "--mount", "sh", "-ec",
                         f'mount --bind /dev/null {boxes.program("podman")}; exec "$@"', "sh",
                         *self.launcher[len(self.host.enter):]]
        gap = self.doctor()
        self.assertEqual(gap["detail"], "jobs cannot use docker, since podman is not installed")
        said = self.run_it(status=1, trace=["up"], has=["(engine: builtin)"], lacks=["(engine: docker)"])
        self.assertGreaterEqual(said.count(f"podman is not installed; {gap['fix']}"), 2)

    def doctor(self):
        return next(check for check in self.json("doctor") if check["name"] == "job-docker")
