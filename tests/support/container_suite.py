"""What holds under every engine. Each test module that imports it mixes it into cases of its own."""

import json
import os
import signal
import textwrap

SERVER = """{image: "%s", entrypoint: sh, command: '-c "echo %s > index.html; exec httpd -f -p %d"', options: -w /tmp %s}"""


def server(image, text, port, options=""):
    return SERVER % (image, text, port, options)


class Suite:
    def run_words(self):
        return [*super().run_words(), "--engine", self.engine]

    def missing_image(self):
        return "sha256:" + "0" * 64

    def job(self, keys, steps):
        self.yaml("a:\n  runs-on: ubuntu-latest\n" + textwrap.indent(textwrap.dedent(keys).strip("\n") + "\n", "  ") +
                  "  steps:\n" + textwrap.indent(textwrap.dedent(steps), "    "))

    def test_a_job_runs_in_its_image_with_its_checkout(self):
        self.write("hello", "from the repository\n")
        self.job(f"container: {{image: '{self.image('tiny')}', env: {{OWN: own}}}}", """
            - uses: actions/checkout@v4
            - id: first
              run: |
                cat hello /etc/release >> "$TRACE"
                echo "$FROM_IMAGE $OWN $HOME $(id -u) ${BASH_VERSION:-sh} ${WFRUN_BIN:-unset}" >> "$TRACE"
                ls /etc/gone /old >> "$TRACE" 2>/dev/null || true
                test "$PWD" = "${{ github.workspace }}"
                echo kept > /etc/mark; echo NEXT=set >> "$GITHUB_ENV"; echo out=put >> "$GITHUB_OUTPUT"
            - run: echo "$(cat /etc/mark) $NEXT ${{ steps.first.outputs.out }} ${{ job.container.id != '' }}" >> "$TRACE"
            """)
        expected = ["from the repository", "tiny", "yes own /github/home 0 sh unset", "/old:", "new", "kept set put true"]
        self.run_it(trace=expected, has=[f"(engine: {self.engine})"])
        self.assert_nothing_left()
        self.assertEqual(list(self.state.glob("work/*/*")), [])

    def test_changes_do_not_reach_the_image(self):
        self.job(f"container: {self.image('tiny')}", "- run: cat /etc/release >> $TRACE; rm /etc/release")
        for _ in range(2):
            self.run_it(trace=["tiny"])

    def test_the_images_user_owns_its_files_and_can_write_the_workspace(self):
        self.write("src/file", "one\n")
        self.job(f"container: {self.image('app')}", """
            - run: mkdir -m 700 private; touch private/file
            - uses: actions/checkout@v4
            - run: |
                echo "$(id -u):$(id -g) $(stat -c %u /home/app)" >> "$GITHUB_ENV.note"
                touch /home/app/mine; echo two >> src/file; mkdir -m 700 made; cp "$GITHUB_ENV.note" made/ids
                echo SEEN=yes >> "$GITHUB_ENV"; echo through a link > /dev/stdout
            - uses: actions/upload-artifact@v4
              with: {name: made, path: made}
            - run: echo "$SEEN $(cat made/ids src/file | xargs)" >> "$TRACE"; exit 1
            """)
        self.trace_file.chmod(0o666)
        self.run_it(status=1, trace=["yes 1000:1001 1000 one two"], has=["through a link"])
        self.assertEqual(len(self.json("artifacts")), 1)
        self.sh(f"rm -r {self.state}/work/*")

    def test_other_users_exist_where_there_are_subordinate_ids(self):
        self.job(f"container: {self.image('tiny')}", """
            - run: |
                stat -c %u:%g /home/app >> "$TRACE"; mkdir -m 700 theirs /theirs; touch theirs/file /theirs/file
                if chown -R app theirs /theirs; then su app -c 'id -G' >> "$TRACE"; fi; exit 1
            """)
        self.run_it(status=1, trace=["1000:1001", "1001 1002"] if self.has_many_ids else ["0:0"])
        self.sh(f"rm -r {self.state}/work/*")

    def test_a_container_starts_as_under_docker_whatever_the_users_umask(self):
        self.job(f"container: {self.image('tiny')}", """
            - run: |
                umask >> "$TRACE"; env | grep -qx "HOSTNAME=$(hostname)"; grep -q ' /proc ' /etc/mtab
                test -e /.dockerenv || test -e /run/.containerenv
            """)
        self.use_umask("077")
        self.run_it(trace=["0022"])

    def test_private_files_that_are_lent_to_the_images_user_can_still_be_read(self):
        self.write("action/action.yml", "runs: {using: composite, steps: [{run: echo acted >> $TRACE, shell: sh}]}")
        self.job(f"container: {self.image('app')}", "- uses: actions/checkout@v4\n- run: chmod 600 action/*\n- uses: ./action")
        self.trace_file.chmod(0o666)
        self.run_it(trace=["acted"])

    def test_sudo_and_apt_are_spared_a_change_of_user_only_where_there_is_no_other(self):
        self.job(f"container: {self.image('debianish')}",
                 "- run: /usr/bin/sudo -E id -u >> $TRACE; ls /etc/apt/apt.conf.d >> $TRACE")
        self.run_it(trace=["its own"] if self.has_many_ids else ["0", "99wfrun"])

    def test_a_service_that_cannot_change_its_user_says_why(self):
        self.job(f"""
            services:
              db: {{image: '{self.image('tiny')}', command: 'su app -c false', options: --health-cmd false}}""", "- run: 'true'")
        self.run_it(status=1, **{"lacks" if self.has_many_ids else "has": ["Without subordinate ids"]})

    def test_the_images_user_can_fill_the_tool_cache(self):
        self.job(f"container: {self.image('app')}", """
            - run: mkdir -p "$RUNNER_TOOL_CACHE/tool/1"; echo installed > "$RUNNER_TOOL_CACHE/tool/1/file"
            - run: cat "$RUNNER_TOOL_CACHE/tool/1/file" >> "$TRACE"; exit 1""")
        self.trace_file.chmod(0o666)
        self.run_it(status=1, trace=["installed"])
        self.sh(f"rm -r {self.state}/work/*")

    def test_the_images_user_can_use_git_on_uncommitted_changes(self):
        self.write("file", "committed\n")
        self.commit()
        self.write("file", "changed\n")
        self.job(f"container: {self.image('git')}",
                 "- {uses: actions/checkout@v4, with: {fetch-depth: 2}}\n- run: git show HEAD~:file :file >> $TRACE 2>&1")
        self.trace_file.chmod(0o666)
        self.sh("chmod -R go+rX .git")
        self.use_umask("022")
        self.run_it(trace=["committed", "changed"])

    def test_common_options_are_honoured(self):
        options = ("--shm-size=8m -e A=b --user 1000:1002 --hostname named --add-host other:127.0.0.9 "
                   "--tmpfs /scratch:rw,size=1m --init --cap-add SYS_PTRACE")
        self.job(f"container: {{image: '{self.image('tiny')}', options: '{options}'}}", """
            - run: |
                echo "$A $(id -u):$(id -g) $(hostname) $(grep -c '127.0.0.9.other' /etc/hosts)" >> "$TRACE"
                for place in /dev/shm /scratch; do df -k $place | awk 'NR == 2 { print $2 }' >> "$TRACE"; done
            """)
        self.trace_file.chmod(0o666)
        self.run_it(trace=["b 1000:1002 named 1", "8192", "1024"])

    def test_options_that_reach_beyond_the_container_are_refused(self):
        image = self.image("tiny")
        for option in ("--pid=host", "--frobnicate 3", "--device /dev/zero:/dev/disk", "--shm-size huge"):
            self.job(f"container: {{image: '{image}', options: {option}}}", "- run: echo ran >> $TRACE")
            self.run_it(status=1, trace=[], has=[option.split()[0] if "device" not in option else "no lease on the device"])

    def test_options_that_ask_for_privileges_give_a_warning_and_none(self):
        image, step = self.image("tiny"), "- run: (grep -E '^(CapBnd|Seccomp):' /proc/self/status; ls /dev) >> $TRACE"
        self.job(f"container: {{image: '{image}', options: --privileged=false}}", step)
        self.run_it(lacks=["runs without"])
        usual, options = self.trace(), ["--privileged", "--cap-add=SYS_ADMIN", "--security-opt=apparmor=unconfined"]
        self.job(f"container: {{image: '{image}', options: {' '.join(options)}}}", step)
        self.run_it(trace=usual, has=[f"the job's container runs without {option}," for option in options])

    def test_a_workflows_volumes_grant_nothing(self):
        data = self.scratch / "data"
        data.mkdir()
        (data / "file").write_text("the user's\n")
        volumes = json.dumps([f"{data}:/data", f"{self.scratch}/missing:/missing", "/:/host", "named:/named",
                              "/var/run/docker.sock:/var/run/docker.sock"])
        self.job(f"container: {{image: '{self.image('tiny')}', volumes: {volumes}}}", """
            - run: |
                cat /data/file >> "$TRACE" || true; touch /missing/file /named/file; rm -f /data/file || true
                test ! -e /host/etc && test ! -e /var/run/docker.sock
            """)
        self.run_it(trace=[], has=["the volume /data is empty", f"--share {data} shows", "/ was not mounted", "--allow docker"],
                    lacks=["/missing is empty"])
        self.run_it("--share", str(data), trace=["the user's"], has=[f"--mount {data} lets them"])
        self.assertEqual([(data / "file").exists(), (self.scratch / "missing").exists()], [True, False])
        self.run_it("--mount", str(data), trace=["the user's"])
        self.assertFalse((data / "file").exists())

    def test_a_volume_shows_of_the_system_what_all_may_read(self):
        self.job(f"container: {{image: '{self.image('tiny')}', volumes: ['/etc:/host-etc:ro', '/etc/shadow:/shadow:ro']}}",
                 '- run: grep -h ^root /host-etc/passwd /host-etc/shadow /shadow | cut -c1-4 >> "$TRACE" || true')
        self.run_it(trace=["root"])

    def test_a_shared_file_of_the_home_appears_in_the_containers(self):
        (self.home / ".npmrc").write_text("mine\n")
        self.job(f"container: {self.image('tiny')}", '- run: echo more >> ~/.npmrc; grep -A1 mine ~/.npmrc >> "$TRACE"')
        self.run_it("--share", self.home / ".npmrc", trace=["mine", "more"])
        self.assertEqual((self.home / ".npmrc").read_text(), "mine\n")
        self.yaml_steps('- run: cat ~/.npmrc >> "$TRACE"')
        self.run_it("--share", self.home / ".npmrc", "-P", f"ubuntu-latest={self.image('tiny')}", trace=["mine"])

    def test_a_label_maps_to_an_image(self):
        self.yaml_steps('- run: echo "$(cat /etc/release) ${BASH_VERSION:+bash} $HOME $(sudo -E id -u)" >> "$TRACE"')
        self.run_it("-P", f"ubuntu-latest={self.image('tiny')}", "-P", "other=none", trace=["tiny bash /home/runner 0"])

    def test_the_stand_in_for_sudo_changes_to_the_user_that_it_is_given(self):
        self.yaml_steps("""- run: for how in "-u app" -uapp "-Hu app" --user=app; do sudo $how sh -c 'id -u' >> "$TRACE"; done""")
        self.run_it("-P", f"ubuntu-latest={self.image('tiny')}", status=0 if self.has_many_ids else 1,
                    trace=["1000"] * 4 * self.has_many_ids)

    def test_a_missing_image_never_falls_back_to_the_host(self):
        missing = self.missing_image()
        self.job(f"container: {missing}", "- {if: always(), run: echo ran >> $TRACE}")
        self.run_it(status=1, trace=[], has=[missing])
        self.assertEqual(list(self.state.glob("work/*/*")), [])

    def test_a_function_starts_containers(self):
        self.write("data/file", "mounted\n")
        self.function(f"""
            ctx:checkout()
            local box <close> = ctx:container({{ image = "{self.image('tiny')}", env = {{ A = "b" }}, network = "none",
              shm_size = "4m", mounts = {{ "data:/data:ro" }}, devices = {{ "/dev/zero" }} }})
            box:sh("echo state > /etc/state; cat /data/file > made; echo key=value >> $GITHUB_OUTPUT")
            note(io.open("made"):read("l"), box:sh({{ "cat", "/etc/state" }}, {{ capture = true }}).stdout:sub(1, -2))
            note(box:sh("read line; echo $A $B $line $PWD", {{ env = {{ B = "c" }}, stdin = "in\\n", cwd = "/etc",
              capture = true }}).stdout:sub(1, -2))
            note(box:sh("touch /data/new", {{ check = false }}).code, box:sh("false | true", {{ check = false }}).code)
            note(box:sh("sleep 100", {{ check = false, timeout_minutes = 0.005 }}).code)
            box:sh("test $(grep -c : /proc/net/dev) = $(ip link | grep -c '^[0-9]') && ! ip route | grep .")
            local app = ctx:container({{ image = "{self.image('app')}" }})
            note(app:sh("pwd; echo $HOME; touch $GITHUB_WORKSPACE/theirs; false | true || echo pipefail",
              {{ capture = true }}).stdout:gsub("\\n", " "), nil)
            assert(io.open("theirs", "w")):close()
            app:close()
            note(select(2, pcall(app.sh, app, "true")):match("has been closed"))
            """)
        self.run_it(trace=["mounted state", "b c in /etc", "1 1", "124", "/home/app /home/app pipefail  nil", "has been closed"])
        self.assert_nothing_left()

    def test_a_pools_workers_each_have_a_container(self):
        self.function(f"""
            local image = "{self.image('tiny')}"
            note(table.concat(ctx:each({{ "a", "b", "c" }}, {{ workers = 3 }}, function(worker, item)
              local box <close> = worker:container({{ image = image }})
              box:sh({{ "touch", "/etc/" .. item }})
              return box:sh("ls /etc/?", {{ capture = true }}).stdout:sub(1, -2)
            end), " "))""")
        self.run_it(trace=["/etc/a /etc/b /etc/c"])

    def test_functions_in_a_container_job_keep_to_the_jobs_folder(self):
        self.steps("""wf.step({ run = function(ctx)
            ctx:sh("echo made > file; cat /etc/release > $RUNNER_TEMP/release")
            note(io.open("file"):read("l"), io.open(ctx.runner.temp .. "/release"):read("l"),
              ctx:glob("/etc/rel*")[1]:match("release"))
            note(io.open("/etc/release"))
            end })""", f'container = "{self.image("tiny")}",')
        self.run_it(trace=["made tiny release", "nil /etc/release: Permission denied 13"])

    def test_the_cache_takes_files_from_inside_the_container(self):
        self.job(f"container: {self.image('tiny')}", """
            - {uses: actions/cache@v4, with: {path: /opt/tool, key: one}}
            - run: cat /opt/tool/file >> "$TRACE" || { mkdir -p /opt/tool; echo cached > /opt/tool/file; }
            """)
        self.run_it(trace=[])
        self.run_it(trace=["cached"])

    def test_the_cache_takes_a_users_private_files_and_gives_them_back(self):
        self.job(f"container: {self.image('app')}", """
            - {uses: actions/cache@v4, with: {path: /home/app/.cache, key: one}}
            - run: |
                umask 077; mkdir -p /home/app/.cache/deep; cd /home/app/.cache/deep; echo more >> file
                echo $(cat file) $(stat -c '%u %a' /home/app . file) >> "$TRACE"
            """)
        self.trace_file.chmod(0o666)
        self.run_it(trace=["more 1000 700 1000 700 1000 600"])
        self.run_it(trace=["more more 1000 700 1000 700 1000 600"])

    def test_each_of_a_jobs_containers_reaches_its_stand_in_for_github(self):
        image = self.image("tiny")
        ask = "(wget -O- ${GITHUB_API_URL%/api/v3}/absent 2>&1 || :) | grep -o 'HTTP/1.1 501' >> $TRACE"
        for keys in (f'container = "{image}",', 'isolation = "sandbox",', ""):
            self.steps(f"""
                wf.step({{ uses = "docker://{image}", with = {{ entrypoint = "sh", args = [[-c "{ask}"]] }} }}),
                wf.step({{ run = function(ctx)
                  for _, network in ipairs({{ "none", false }}) do
                    local box <close> = ctx:container({{ image = "{image}", network = network or nil }})
                    box:sh([[{ask}]])
                  end
                  note(ctx:http({{ url = ctx.github.api_url:gsub("/api/v3", "/absent"), check = false }}).status)
                end }})""", keys)
            self.run_it(trace=["HTTP/1.1 501"] * 3 + ["501"])
        self.assert_nothing_left()

    def test_a_node_action_runs_in_an_image_without_node(self):
        self.write("action/action.yml", "runs: {using: node20, main: main.js}\ninputs: {word: {}}")
        self.write("action/main.js", """
            const fs = require("fs"), inner = require("child_process").execFileSync(process.execPath, ["-p", "6 * 7"]);
            fs.appendFileSync(process.env.TRACE, `${process.env.INPUT_WORD} ${fs.readFileSync("/etc/release")}${inner}`);""")
        self.job(f"container: {self.image('tiny')}", "- uses: actions/checkout@v4\n- {uses: ./action, with: {word: in}}")
        self.run_it(trace=["in tiny", "42"])

    def test_image_actions_get_their_arguments_and_githubs_paths(self):
        bare = self.image("bare")
        self.write("action/action.yml", f"""
            inputs: {{who: {{default: world}}}}
            runs:
              using: docker
              image: docker://{bare}
              entrypoint: /github/workspace/action/main
              post-entrypoint: /github/workspace/action/post
              args: ["${{{{ inputs.who }}}}", "two words"]
              env: {{OWN: "${{{{ inputs.who }}}}"}}""")
        self.write("action/main", """
            #!/bin/sh
            echo "$# $1 $INPUT_WHO $OWN $PWD $GITHUB_WORKSPACE" >> "$TRACE"
            echo out=put >> "$GITHUB_OUTPUT"; echo saved=state >> "$GITHUB_STATE"; touch made""")
        self.write("action/post", '#!/bin/sh\necho "post $STATE_saved" >> "$TRACE"')
        self.sh("chmod +x action/main action/post")
        self.yaml_steps(f"""
            - uses: actions/checkout@v4
            - uses: docker://{bare}
            - {{uses: "docker://{bare}", with: {{args: 'given "by step"'}}}}
            - {{id: it, uses: ./action}}
            - run: rm made; echo "${{{{ steps.it.outputs.out }}}}" >> "$TRACE"
            - {{uses: "docker://{bare}", with: {{entrypoint: "false"}}}}
            """)
        self.run_it(status=1, trace=["entry own words", "entry given by step",
                                     "2 world world world /github/workspace /github/workspace", "put", "post state"])
        self.assert_nothing_left()

    def test_problem_matchers_take_a_containers_own_paths(self):
        tiny = self.image("tiny")
        self.write("m.json", '''{"problemMatcher": [{"owner": "m", "pattern": [
            {"regexp": "^(.*): (in .*)", "file": 1, "message": 2}]}]}''')
        self.yaml(f"""
            a:
              runs-on: ubuntu-latest
              container: {tiny}
              steps:
              - uses: actions/checkout@v4
              - uses: docker://{tiny}
                with:
                  entrypoint: sh
                  args: '-c "cp m.json $HOME; echo ::add-matcher::$HOME/m.json; echo $PWD/m.json: in action"'
              - run: 'echo $PWD/m.json: in job; echo $(ls /__w/*/*/m.json | grep -v _temp): in link'
            """)
        self.run_it(has=[f"a: error: m.json: in {place}" for place in ("action", "job", "link")])

    def test_services_are_reached_by_name_and_by_port(self):
        tiny = self.image("tiny")
        services = f"""
            services:
              one: {server(tiny, "first", 80, "-p 18080:80")}
              two: {server(tiny, "second", 81, '-p 81 --health-cmd "wget -qO- localhost:81"')}
              none: {{image: ""}}"""
        steps = """
            - run: |
                for place in localhost:18080 127.0.0.1:${{ job.services.two.ports[81] }} two:81; do
                  busybox wget -qO- $place >> "$TRACE"
                done"""
        for container in ("", f"\n            container: {tiny}"):
            self.job(services + container, steps)
            self.run_it(trace=["first", "second", "second"])
            self.assert_nothing_left()

    def test_a_job_on_the_host_reaches_a_service_through_a_chosen_port(self):
        self.job(f"services:\n  web: {server(self.image('tiny'), 'forwarded', 80, '-p 80')}",
                 "- run: busybox wget -qO- 127.0.0.1:${{ job.services.web.ports[80] }} >> $TRACE")
        self.run_it("--isolation", "host", trace=["forwarded"])

    def test_an_unhealthy_service_fails_the_job_with_its_output(self):
        health = '--health-cmd "echo not yet; false" --health-interval 50ms --health-retries 2'
        self.job(f"""
            services:
              db: {{image: '{self.image('tiny')}', command: 'sh -c "echo starting $KEY; sleep 100"', options: '{health}',
                    env: {{KEY: "${{{{ secrets.KEY }}}}"}}}}""", """
            - run: echo ran >> $TRACE
            - {if: always(), run: echo cleanup >> $TRACE}""")
        self.run_it("-s", "KEY=hunter2", status=1, trace=["cleanup"],
                    has=["the service 'db': it is unhealthy", "not yet", "[db] starting ***"])
        self.assertEqual(self.stored_files_with("hunter2"), [])
        self.assert_nothing_left()

    def test_what_a_service_leaves_in_the_workspace_is_the_users(self):
        script = "mkdir -m 700 /data/db; touch /data/db/file; chown -R app /data; touch /ready; sleep 100"
        self.job(f"""
            services:
              db: {{image: '{self.image('tiny')}', command: 'sh -c "{script}"', options: --health-cmd "ls /ready",
                    volumes: ["${{{{ github.workspace }}}}/data:/data"]}}""", "- run: ls data >> $TRACE; exit 1")
        self.run_it(status=1, trace=["db"])
        self.sh(f"rm -r {self.state}/work/*")

    def test_a_services_output_is_whole_however_it_is_written(self):
        script = "echo first; seq 30000; echo second > /dev/stderr; echo third; touch /ready; sleep 100"
        self.job(f"""
            services:
              db: {{image: '{self.image('tiny')}', command: 'sh -c "{script}"', options: --health-cmd "ls /ready"}}""",
                 "- run: exit 1")
        self.run_it(status=1)
        self.assertEqual([line.split("[db] ")[1] for line in self.wfrun("logs").splitlines() if "[db] " in line],
                         ["first", *map(str, range(1, 30001)), "second", "third"])

    def test_a_service_whose_command_is_missing_always_fails_the_job(self):
        path = ":".join(f"/none/{number}" for number in range(5000))  # so that the search takes a while
        self.job(f"services:\n  db: {{image: '{self.image('tiny')}', command: absent, env: {{PATH: '{path}'}}}}",
                 "- run: echo ran >> $TRACE")
        self.run_it(status=1, trace=[], has=["the service 'db': it did not start"])

    def test_a_jobs_timeout_ends_the_wait_for_a_service(self):
        service = f'image = "{self.image("tiny")}", command = "sleep 300", options = [[--health-cmd "sleep 300"]]'
        self.steps('wf.step({ run = "echo ran >> $TRACE" })', f"timeout_minutes = 0.03, services = {{ db = {{ {service} }} }},")
        self.run_it(status=1, trace=[], has=["timed out after 0.03 minutes"])
        self.assert_nothing_left()

    def waiting_job(self):
        tiny = self.image("tiny")
        self.job(f"container: {tiny}\nservices:\n  web: {server(tiny, 'up', 80, '-p 80')}", """
            - run: setsid sleep 300 > /dev/null 2>&1 & echo started >> $TRACE; sleep 300
            - {if: always(), run: "wget -qO- web >> $TRACE"}""")
        run = self.start()
        self.wait_for("started")
        self.assertNotEqual(self.job_processes(), [])
        self.assertNotEqual(self.mounts_left(), [])
        return run

    def test_cleanup_runs_in_the_container_after_ctrl_c(self):
        self.interrupt(self.waiting_job())
        self.assertEqual(self.trace(), ["started", "up"])
        self.assert_nothing_left()

    def test_nothing_outlives_a_killed_wfrun(self):
        self.send(self.waiting_job(), signal.SIGKILL)
        self.wait_until(lambda: not self.job_processes() and not self.mounts_left(), "the job's processes and mounts are gone")
        self.yaml_steps("- run: 'true'")
        self.run_it()
        self.assertEqual(list(self.state.glob("containers/*")), [])
        self.assert_nothing_left()
        self.wfrun("gc")
        self.assertEqual(list(self.state.glob("work/*")), [])

    def test_no_script_with_a_secret_outlives_a_killed_wfrun(self):
        self.job(f"container: {self.image('app')}", """- run: ': ${{ secrets.TOKEN }}; echo ready >> "$TRACE"; sleep 300'""")
        self.trace_file.chmod(0o666)
        run = self.start("-s", "TOKEN=plum-orchard-77")
        self.wait_for("ready")
        script, = self.stored_files_with("plum-orchard-77")
        self.send(run, signal.SIGKILL)
        self.wait_until(lambda: not os.path.exists(script) and not self.mounts_left(), "the script and the container are gone")

    def test_a_container_has_only_the_leased_devices(self):
        self.settings("devices: {board: {ids: [zero], files: ['/dev/{id}', /dev/kmsg]}}\nrunners: {lab: {kind: board}}")
        steps = "    - run: echo $WFRUN_DEVICES_BOARD $(ls /dev | grep -c kmsg) >> $TRACE\n"
        container = f"  container: {self.image('tiny')}\n  steps:\n{steps}"
        self.yaml(f"a:\n  runs-on: lab\n{container}b:\n  needs: a\n  runs-on: linux\n{container}")
        self.run_it(trace=["zero 1", "0"])
