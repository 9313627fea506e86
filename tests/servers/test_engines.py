"""The container suite under every engine, on images from a real registry; and what needs a host of its own."""

import shutil

import engine_host
import boxes
import container_suite
import harness
import service_suite
import tool_cache_suite


class Pulling(container_suite.Suite, service_suite.Suite):
    def missing_image(self):
        return f"{engine_host.REGISTRY}/missing:1"

    def private_job(self):
        """Each test has a name of its own for the image, which no engine has stored yet."""
        image = f"{engine_host.LOCKED}/private{''.join(filter(str.isalnum, self.scratch.name))}:1"
        run = self.host.run("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", "--dest-creds=me:secret",
                            f"oci-archive:{boxes.archive('bare')}", f"docker://{image}")
        self.assertEqual(run.returncode, 0, run.stderr)
        self.job(f"""
            container:
              image: {image}
              credentials: {{username: "${{{{ vars.WHO }}}}", password: "${{{{ secrets.WORD }}}}"}}""",
                 "- run: cat /etc/release >> $TRACE")
        return image

    def test_a_jobs_credentials_open_a_private_image(self):
        image = self.private_job()
        self.run_it(status=1, trace=[], has=[image])
        self.run_it("--var", "WHO=me", "-s", "WORD=mistaken", status=1, trace=[], has=[image], lacks=["mistaken"])
        self.run_it("--var", "WHO=me", "-s", "WORD=secret", trace=["tiny"])
        self.assertEqual(self.stored_files_with("bWU6c2VjcmV0"), [])
        self.assertEqual(self.sh("grep -rls bWU6c2VjcmV0 ~ || true"), "")

    def test_a_job_that_passes_its_memory_limit_fails(self):
        self.job(f"container: {{image: '{self.image('tiny')}', options: -m 16m --memory-swap 16m}}", """
            - run: dd if=/dev/zero of=/dev/null bs=200M count=100000
            - {run: echo cleaned up >> $TRACE, if: always()}""")
        self.run_it(status=1, trace=["cleaned up"], has=["out of memory"])

    def test_two_cells_each_reach_their_own_redis_on_the_same_port(self):
        redis = self.image("redis")
        services = f"""
            strategy: {{matrix: {{cell: [a, b]}}}}
            services:
              redis: {{image: '{redis}', ports: ["6379:6379"], options: --health-cmd "redis-cli ping" --health-interval 10s}}"""
        steps = """
            - run: redis-cli -h redis set owner ${{ matrix.cell }}; echo set >> $TRACE
            - run: until [ $(grep -c set $TRACE) = 2 ]; do sleep 0.1; done
            - run: echo "${{ matrix.cell }} $(redis-cli -h redis get owner) $(redis-cli get owner)" >> $TRACE"""
        for container in ("", f"\n            container: {{image: '{redis}', options: --user root}}"):
            self.job(services + container, steps)
            self.run_it("--parallel", "2")
            self.assertEqual(sorted(self.trace()), ["a a a", "b b b", "set", "set"])
            self.assert_nothing_left()

    def test_a_container_reaches_only_the_granted_ports_of_the_loopback(self):
        tiny = self.image("tiny")
        action = f"""- {{uses: "docker://{tiny}", with: {{args: 'sh -c "wget -qO- 127.0.0.1:8000 >> $TRACE"'}}}}"""
        for keys in ("", f"container: {{image: '{tiny}', options: --network host}}"):
            self.job(keys, service_suite.fetches("127.0.0.1:8000", engine_host.REGISTRY) + action)
            self.run_it("--host-port", "8000", trace=["outside", "-", "outside"])


class Builtin(Pulling):
    def test_other_users_files_do_not_stop_gc(self):
        self.job(f"container: {self.image('tiny')}", "- run: stat -c %u /home/app >> $TRACE")
        self.run_it(trace=["1000"])
        self.assertEqual(self.json("gc", "--all")["images"], 1)
        self.assertEqual(list(self.state.glob("images/layers/*")), [])


class BuiltinAsRoot(Builtin, engine_host.EngineCase):
    variant = "root"


class BuiltinAsUser(Builtin, engine_host.EngineCase):
    variant = "user"


class Other(Pulling):
    def pulled(self):
        run = self.host.run(self.engine, "pull", *["--tls-verify=false"] * (self.engine == "podman"), self.image("tiny"))
        self.assertEqual(run.returncode, 0, run.stderr)
        return self.image("tiny")

    def test_a_dockerfile_action_is_built_and_run(self):
        self.write("action/action.yml",
                   "inputs: {who: {}}\nruns: {using: docker, image: Dockerfile, args: ['${{ inputs.who }}']}")
        self.write("action/Dockerfile", f"""
            FROM {self.pulled()}
            COPY word /word
            ENTRYPOINT ["sh", "-c", "echo $(cat /word) $0 >> $TRACE"]""")
        self.write("action/word", "built")
        self.write("plain/Dockerfile", f'FROM {self.image("tiny")}\nCMD echo bare $INPUT_WHO >> $TRACE')
        self.yaml_steps("- uses: actions/checkout@v4\n- {uses: ./action, with: {who: it}}\n- {uses: ./plain, with: {who: too}}")
        self.run_it(trace=["built it", "bare too"], has=[f"(engine: {self.engine})"])
        self.hide_the_other_engine()
        self.run_it("--engine", "builtin", trace=["built it", "bare too"], has=["(engine: job)"])
        self.run_it("--engine", "builtin", "--allow", "docker", trace=["built it", "bare too"], has=["(engine: builtin)"])
        self.assert_nothing_left()

    def test_what_the_engine_saves_can_be_imported(self):
        saved = self.host.home / f"{self.scratch.name}.tar"
        run = self.host.run(self.engine, "save", "--output", saved, self.pulled())
        self.assertEqual(run.returncode, 0, run.stderr)
        self.wfrun("images", "import", saved, has=[self.image("tiny")])
        self.job(f"container: {self.image('tiny')}", "- run: cat /etc/release >> $TRACE; ls /old >> $TRACE; test ! -e /etc/gone")
        self.run_it("--engine", "builtin", "--offline", trace=["tiny", "new"])

    def test_a_bundle_takes_the_engines_image_along(self):
        self.job(f"container: {self.image('tiny')}", "- run: cat /etc/release >> $TRACE; exit 1")
        self.run_it(status=1, trace=["tiny"])
        self.wfrun("bundle", "--images", "--output", "run.wfrun")
        self.wfrun("replay", "run.wfrun", "--offline", *harness.Case.run_words(self)[1:], status=1, has=["(engine: builtin)"])
        self.assertEqual(self.trace(), ["tiny", "tiny"])

    def hide_the_other_engine(self):
        self.env["DOCKER_HOST" if self.engine == "podman" else "CONTAINER_HOST"] = f"unix://{self.scratch}/none"

    def unnamed(self, *args, **checks):
        self.hide_the_other_engine()
        self.trace_file.write_text("")
        self.wfrun(*harness.Case.run_words(self), *args, **checks)

    def test_it_is_chosen_only_when_the_builtin_engine_cannot_serve(self):
        tiny = self.pulled()
        self.job(f"container: {tiny}", "- run: 'true'")
        self.unnamed(has=["(engine: builtin)"])
        self.job(f"container: {{image: '{tiny}', options: --cgroupns host}}", "- run: 'true'")
        self.unnamed("--engine", "builtin", "--allow", "docker", status=1, has=["does not understand the option --cgroupns"])
        self.unnamed("--allow", "docker", has=["does not understand the option --cgroupns=host", f"(engine: {self.engine})"])
        local = f"{engine_host.REGISTRY}/only-in-{self.engine}:1"
        self.assertEqual(self.host.run(self.engine, "tag", tiny, local).returncode, 0)
        self.job(f"container: {local}", "- run: 'true'")
        self.unnamed(has=[f"only {self.engine} has the image", f"(engine: {self.engine})"])

    def test_privileges_are_passed_on_where_the_user_allows_the_engine(self):
        self.job(f"container: {{image: '{self.pulled()}', options: --cap-add SYS_ADMIN}}", "- run: mount -t tmpfs none /tmp")
        self.run_it("--allow", "docker", lacks=["runs without"])
        self.unnamed("--allow", "docker", status=1, has=["runs without --cap-add=SYS_ADMIN", "(engine: builtin)"])

    def test_the_next_run_removes_a_container_that_a_killed_one_left(self):
        self.job(f"container: {self.image('tiny')}", "- run: 'true'")
        self.run_it()
        name = f"wfrun-{self.scratch.name.replace('_', '-')}x"
        self.host.run(self.engine, "create", "--name", name, "--label=wfrun.container", "-v", f"{self.state}:/state",
                      self.image("tiny"))
        self.sh(f"touch {self.state}/containers/{name}.{self.engine}")
        self.assertEqual(len(self.containers()), 1)
        self.yaml_steps("- run: 'true'")
        self.run_it()
        self.assert_nothing_left()


class Podman(Other, engine_host.EngineCase):
    variant = engine = "podman"

    def test_a_job_with_services_starts_after_an_offline_one_while_another_container_runs(self):
        """Rootless podman keeps the bridges of removed networks for as long as any container runs."""
        tiny = self.pulled()
        other = self.host.run("podman", "run", "--detach", "--network=bridge", "--stop-timeout=0", tiny, "sleep", "600")
        self.assertEqual(other.returncode, 0, other.stderr)
        self.addCleanup(self.host.run, "podman", "rm", "--force", other.stdout.strip())
        self.job(f"container: {tiny}\nservices:\n  web: {container_suite.server(tiny, 'served', 80, '-p 80')}",
                 service_suite.fetches("web", f"{engine_host.OUTSIDE}:8000"))
        for _ in range(2):
            self.run_it("--offline", trace=["served", "-"])
            self.run_it(trace=["served", "outside"])


class Docker(Other, engine_host.EngineCase):
    variant = engine = "docker"

    def test_a_pull_with_credentials_goes_to_the_daemon_of_the_users_context(self):
        self.private_job()
        self.write("bin/docker", f"""
            #!/bin/sh
            [ "$1" != --config ] || (cd "$2"; grep -o chosen config.json; ls contexts/meta/*) >> {self.trace_file}
            exec {boxes.program('docker')} "$@"
            """)
        self.sh("""chmod +x bin/docker; docker context create chosen --docker "host=$DOCKER_HOST"
                   echo '{"currentContext": "chosen"}' > ~/.docker/config.json""")
        self.env["PATH"] = f"{self.repo}/bin:{self.env['PATH']}"
        self.run_it("--var", "WHO=me", "-s", "WORD=secret", trace=["chosen", "meta.json", "tiny"])

    def test_steps_drive_a_container_of_their_own(self):
        name = self.scratch.name + "x"
        self.write("file", "mounted\n")
        self.yaml_steps(f"""
            - uses: actions/checkout@v4
            - run: |
                docker run -d -t --name {name} --network none -v ${{{{ github.workspace }}}}:/work -w /work \\
                  -v ${{{{ github.workspace }}}}/../../..:${{{{ github.workspace }}}}/../../.. {self.image('tiny')} sh
            - run: |
                docker exec {name} sh -c 'echo "INSIDE=$(cat file)" >> ${{{{ github.env }}}}'
                docker exec {name} sh -c 'mkdir theirs; touch theirs/file; chown -R app theirs'
            - run: echo "$INSIDE" >> $TRACE; docker exec {name} sh -c "$LAST"
            - if: always()
              run: docker rm -f {name}; echo removed >> $TRACE
            """)

        def exists():
            return self.host.run("docker", "container", "inspect", name).returncode == 0
        self.run_it(status=1, trace=["removed"], has=["Unable to find image"])  # the job's own engine lacks it
        self.run_it("--allow", "docker", "--env", "LAST=exit 3", status=1, trace=["mounted", "removed"])
        self.assertFalse(exists())
        self.trace_file.write_text("")
        run = self.start("--allow", "docker", "--env", "LAST=sleep 300")
        self.wait_for("mounted")
        self.assertTrue(exists())
        self.interrupt(run)
        self.assertEqual((self.trace(), exists()), (["mounted", "removed"], False))
        self.wfrun("gc")
        self.assertEqual(list(self.state.glob("work/*")), [])


class ToolCacheUnderDocker(tool_cache_suite.Suite, engine_host.EngineCase):
    variant, engine = "docker", "docker"
    image_name = "tiny"

    def run_words(self):
        return [*super().run_words(), "--engine", self.engine]

    def keys(self):
        return f"container: '{self.image(self.image_name)}'"


class ToolCacheUnderPodman(ToolCacheUnderDocker):
    variant, engine = "podman", "podman"
    image_name = "app"


class ToolCacheWithSubordinateIds(ToolCacheUnderPodman):
    variant, engine = "user", "builtin"


class Scenarios(engine_host.EngineCase):
    variant = "user"

    def test_the_scenarios_pass_in_an_ordinary_users_sandbox(self):
        shutil.copytree(harness.ROOT / "tests/scenarios", self.repo / "cases")
        for name in ("scenarios.py", "empty_repository.py"):
            shutil.copy(harness.ROOT / "tests/support" / name, self.repo)
        self.write("all.py", """
            import pathlib, sys, tempfile, concurrent.futures, scenarios
            def judge(path):
                with tempfile.TemporaryDirectory() as scratch:
                    return scenarios.judge(path, sys.argv[1], pathlib.Path(scratch), False, "sandbox")
            paths = [path for group in ("sandbox", *scenarios.FOR_SANDBOX) for path in pathlib.Path("cases", group).iterdir()]
            problems = concurrent.futures.ThreadPoolExecutor(4).map(judge, paths)
            print(len(paths), [(path.name, problem) for path, problem in zip(paths, problems) if problem])""")
        count, problems = self.sh(f"python3 all.py {self.program}", timeout=600).split(" ", 1)
        self.assertEqual((int(count) > 100, problems), (True, "[]\n"))
