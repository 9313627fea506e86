"""What Docker's command line, compose and a library get from a job's engine, and what its socket does with bad input."""

import textwrap

import job_docker

# Notes a command's exit status, and its output with the errors on one line.
STATUS = """status() { local text code=0; text=$("$@" 2>&1) || code=$?; note $code $text; }\n"""
COMPOSE = """
version: "3.9"
services:
  db:
    image: tiny:1
    init: true
    command: sh -c 'sleep 1; echo ready > /tmp/state; exec httpd -f -h /tmp'
    healthcheck: { test: [CMD, sh, -c, "wget -qO- 127.0.0.1/state"], interval: 200ms, retries: 1000 }
  app:
    build: .
    init: true
    command: sh -c 'wget -qO /tmp/new db/state && mv /tmp/new /tmp/got && sleep 1000'
    links: [db]
    depends_on: { db: { condition: service_healthy } }
"""
LIBRARY = """
import socket, docker
client = docker.from_env()
cat = client.containers.run("tiny:1", "sh -c 'cat; exit 3'", detach=True, stdin_open=True, network_mode="none")
print(cat.exec_run("sh -c 'echo out; exit 2'")[:], [found.id for found in client.containers.list(
    filters={"ancestor": "tiny:1"})] == [cat.id])
cat.exec_run("true", detach=True)  # asks for an upgrade and gets none, so the next request must not use its connection
print(client.containers.run("tiny:1", "grep x /etc/hosts", extra_hosts={"x": "host-gateway"}).split()[0])
stream = cat.attach_socket(params={"stdin": 1, "stream": 1})._sock
stream.sendall(b"sent\\n")
stream.shutdown(socket.SHUT_WR)
print(cat.wait()["StatusCode"], cat.logs())
"""
BAD_INPUT = r"""
import json, socket

def connect():
    client = socket.socket(socket.AF_UNIX)
    client.connect("/var/run/docker.sock")
    return client

def read(client):
    head, _, body = client.makefile("rb").read().partition(b"\r\n\r\n")
    print(head.split()[1].decode(), json.loads(body)["message"])

create = b"POST /containers/create HTTP/1.1\r\nHost: docker\r\n"
for request in [b"hello\r\n\r\n", b"GET /_ping HTTP/1.1\r\nLong: " + b"x" * 2000000,
                create + b"Transfer-Encoding: chunked\r\n\r\nz\r\n", create + b"Content-Length: 9\r\n\r\n{}",
                create + b"Content-Length: 2\r\n\r\n[]"]:
    with connect() as client:
        client.sendall(request)
        client.shutdown(socket.SHUT_WR)
        read(client)
idle = [connect() for _ in range(300)]
read(idle[-1])
"""


class Clients(job_docker.DockerCase):
    def script(self, text):
        super().script(STATUS + textwrap.dedent(text))

    def python(self, program):
        self.script(f"/usr/bin/python3 - >> \"$TRACE\" <<'END'\n{program.strip()}\nEND")

    def test_run_gives_the_containers_status_or_why_it_could_not_start(self):
        self.script("""
            run() { docker run --network none "$@"; }
            status run --rm --name once tiny:1 sh -c 'echo out; exit 7'
            status run --name once tiny:1 sh -c 'exit 8'
            status run --rm tiny:1 absent
            status run --rm tiny:1 /etc/passwd
            status run --rm --gpus all tiny:1 true
            status run --rm --device /dev/made-up tiny:1 true
            status run --rm --mount type=bind,source=/tmp/absent,target=/w tiny:1 true
            status run --rm --privileged --ipc host --shm-size 1g --memory 1g --ulimit memlock=-1 \\
              --cgroup-parent /docker/buildx --oom-score-adj -500 tiny:1 ls -d /sys/kernel
            note $(docker ps --all --format '{{.Names}}')""")
        self.run_it(has=["does not apply --memory", "does not apply --ulimit"])
        for line, pattern in zip(self.trace(), [
                "^7 out$", "^8$", '^127 .*"absent": executable file not found', "^126 .*permission denied",
                "^125 .*--gpus: it needs 1 cuda device", "^125 .*holds no lease on the device /dev/made-up",
                "^125 .*source path does not exist: /tmp/absent", "^0 /sys/kernel$", "^once$"], strict=True):
            self.assertRegex(line, pattern)

    def test_streams_go_both_ways_and_end_one_at_a_time(self):
        self.script("""
            head -c 20000000 /dev/urandom > large
            docker run --rm -i --network none tiny:1 cat < large | cmp - large
            docker run -d --name c --network none tiny:1 sh -c 'trap "sleep 0.3; echo last; exit 5" TERM; echo first
              touch /tmp/ready; while :; do sleep 0.1; done'
            docker logs -f c > log &
            docker exec -i c cat < large | cmp - large
            docker cp large c:/tmp/; docker cp c:/tmp/large back; cmp large back
            status docker exec -t c sh -c 'test -t 1 && exit 9'
            until docker exec c test -e /tmp/ready; do sleep 0.1; done
            docker stop c; wait
            note $(docker wait c) $(cat log)""")
        self.run_it(trace=["9", "5 first last"])

    def test_cp_puts_a_folders_content_into_a_new_or_an_old_folder(self):
        self.script("""
            docker run --name c --network none tiny:1 sh -c 'mkdir -p /out/sub /empty; cd /out; seq 50000 > a.txt
              chmod 755 a.txt; ln a.txt sub/.hard; ln -s a.txt soft; touch grüße'
            mkdir -p copies/old; cd copies
            docker cp c:/out/. new; docker cp c:/out/./ old; docker cp c:/empty/. empty
            diff -r new old; seq 50000 | cmp - new/sub/.hard
            note $(ls) / $(find new -mindepth 1 -printf '%P:%y\\n' | LC_ALL=C sort) $(stat -c %a new/a.txt)
            status docker cp c:/absent/. none""")
        self.run_it()
        self.assertEqual(self.trace()[0], "empty new old / a.txt:f grüße:f soft:l sub/.hard:f sub:d 755")
        self.assertRegex(self.trace()[1], "^1 .*(no such file|Could not find)")

    def test_a_here_document_is_built_or_its_failure_explained(self):
        self.script("""
            if printf 'FROM tiny:1\\nRUN <<EOF\\necho made > /a\\nEOF\\n' | docker build -t here -; then
              note $(docker run --rm --network none here cat /a)
            fi""")
        output = self.run_it()
        self.assertTrue(self.trace() == ["made"] or "has a here-document (<<EOF)" in output, output)

    def test_a_build_mounts_its_context_and_a_container_can_tell_that_it_is_one(self):
        self.script("""
            mkdir context; cd context; echo given > file
            printf 'FROM tiny:1\\nRUN --mount=type=bind,source=file,target=/b cp /b /a\\n' > Dockerfile
            docker build -t mounted .
            note $(docker run --rm --network none mounted sh -c 'cat /a; ls /.dockerenv')""")
        self.run_it(trace=["given /.dockerenv"])

    def test_the_choice_of_builders_holds_under_sudo_too(self):
        self.script("""
            note $(sudo printenv DOCKER_BUILDKIT)
            cd "$BUILDX_CONFIG"; sudo sh -c 'cmp instances/default "$BUILDX_CONFIG/instances/default" &&
              touch "$BUILDX_CONFIG/current"'
            test ! -e current; touch current instances/other
            note $(python3 -c 'import json; print(json.load(open("instances/default"))["Nodes"][0]["DriverOpts"])')""")
        self.run_it(trace=["0", "{'default-load': 'true', 'network': 'host'}"])

    def test_a_health_check_takes_from_the_image_what_the_flags_leave_out(self):
        self.script("""
            printf 'FROM tiny:1\\nHEALTHCHECK --interval=1h --retries=1 CMD ["test", "-e", "/tmp/a b"]\\n' |
              docker build -t checked -
            await() { until [ "$(docker inspect -f '{{.State.Health.Status}}' c)" = $1 ]; do sleep 0.1; done; note $1; }
            docker run -d --name c --network none --health-interval 100ms checked sleep 1000
            await unhealthy
            docker exec c touch '/tmp/a b'; await healthy
            docker restart -t 0 c; docker exec c rm '/tmp/a b'; await unhealthy""")
        self.run_it(trace=["unhealthy", "healthy", "unhealthy"])

    def test_compose_builds_and_waits_for_a_healthy_service(self):
        self.script(f"""mkdir project; cd project; cat > docker-compose.yml <<'END'{COMPOSE}END
printf 'FROM tiny:1\\nRUN echo built > /built\\n' > Dockerfile
docker-compose up -d
note $(docker-compose exec -T app sh -c 'until cat /tmp/got 2> /dev/null; do sleep 0.1; done; cat /built')
note $(docker run --rm --network project_default --link project_db_1:linked tiny:1 wget -qO- linked/state)
docker-compose down
note left $(docker ps --all --quiet)""")
        self.run_it(trace=["ready built", "ready", "left"])

    def test_a_library(self):
        self.python(LIBRARY)
        self.run_it(trace=[r"(2, b'out\n') True", "b'172.17.0.1'", r"3 b'sent\n'"])

    def test_bad_requests_get_their_cause(self):
        self.python(BAD_INPUT)
        self.run_it(trace=["400 cannot read the request: its first line is not 'METHOD PATH HTTP/1.1'",
                           "400 cannot read the request: its head or one of its lines is longer than 1 MiB",
                           "500 cannot read the request: a chunk of its body has no size",
                           "500 cannot read the request: it ends too soon",
                           "500 the request's body is not a JSON object",
                           "503 the job has 256 connections to its Docker engine, which is the most"])


class WithOneId(job_docker.DockerCase):
    variant = "one-id"

    def test_another_user_is_refused_with_the_remedy(self):
        self.script("""
            docker run -d --name c --network none -u root:0 tiny:1 sleep 1000
            docker run -u 1001 tiny:1 true || note $?
            docker exec -u 0:5 c true || note $?""")
        self.run_it(trace=["125", "1"], has=["cannot run as '1001'", "cannot run as '0:5'", "usermod --add-subuids"])

    def test_the_client_shows_why_there_is_no_engine(self):
        self.write("../broken/podman", "#!/bin/sh\necho it is broken >&2; exit 1\n")
        (self.scratch / "broken/podman").chmod(0o755)
        self.env["PATH"] = f"{self.scratch}/broken:{self.env['PATH']}"
        self.script("""
            head -c 5000000 /dev/zero > large; echo FROM tiny:1 > Dockerfile
            for words in 'run --device /dev/zero tiny:1' 'build .' version; do
              note $(docker $words 2>&1 | grep -c 'the job cannot have a Docker engine: podman failed: it is broken')
            done""")
        self.run_it(trace=["1"] * 3)
