"""Runs whose jobs wait while the test calls their API, and a server on loopback that plays the real API."""

import contextlib
import http.client
import http.server
import json
import re
import subprocess
import threading
import urllib.parse
from dataclasses import dataclass

import openapi
from harness import Case

REPOSITORY = "/repos/acme/app"
WAITING_STEP = """wf.step({ name = "Wait", env = { TOKEN = "${{ github.token }}", PAT = "${{ secrets.PAT }}" }, run = [[
  echo "$GITHUB_JOB $GITHUB_API_URL $TOKEN $GITHUB_SHA $GITHUB_RUN_ID" >> "$TRACE"
  until grep -q "^$GITHUB_JOB ends" "$TRACE"; do sleep 0.02; done
  ! grep -q "^$GITHUB_JOB ends badly" "$TRACE" ]] })"""


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def links(self):
        return {relation: url for url, relation in re.findall(r'<([^>]*)>; rel="(\w+)"', self.headers.get("link", ""))}


class Client:
    """Calls one job's API. A path without a slash at its start is below the repository."""

    def __init__(self, case, name, url, token, sha, run):
        self.case, self.name, self.url, self.token, self.sha, self.run = case, name, url, token, sha, int(run)

    def send(self, method, path, body=None, status=None, token=..., **headers):
        if not path.startswith(("/", "http")):
            path = f"{REPOSITORY}/{path}".rstrip("/")
        url = urllib.parse.urlsplit(path if path.startswith("http") else self.url + path)
        self.case.assertEqual(url.netloc, urllib.parse.urlsplit(self.url).netloc)
        token = self.token if token is ... else token
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with contextlib.closing(http.client.HTTPConnection(url.netloc, timeout=60)) as connection:
            connection.request(method, url.path + "?" * bool(url.query) + url.query, data, headers)
            response = connection.getresponse()
            answer = Answer(response.status, {name.lower(): value for name, value in response.getheaders()}, response.read())
        if status is not ...:
            self.case.assertIn(answer.status, [status] if status else range(200, 300), f"{method} {path}: {answer.body[:500]}")
        is_json = answer.headers.get("content-type", "").startswith("application/json")
        if self.case.checks_shapes and answer.status < 300 and is_json:
            faults = openapi.faults_of_answer(method, url.path.removeprefix("/api/v3"), answer.status, answer.json)
            self.case.assertEqual(faults, [], f"{method} {path}")
        return answer

    def call(self, *args, **options):
        answer = self.send(*args, **options)
        return answer.json if answer.body else None

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def post(self, path, body, **options):
        return self.call("POST", path, body, **options)

    def graphql(self, query, status=200, token=..., **variables):
        return self.post(self.url.removesuffix("/v3") + "/graphql", {"query": query, "variables": variables},
                         status=status, token=token)

    def end(self, fails=False):
        with self.case.trace_file.open("a") as trace:
            trace.write(f"{self.name} ends{' badly' * fails}\n")


class RealApi(http.server.ThreadingHTTPServer):
    """Notes each request as (method, target, authorization, body), and answers from `answers`, by path."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.requests.append((self.command, self.path, self.headers.get("Authorization"), body))
            usual = (201 if self.command == "POST" else 200, {}, {"from": "GitHub"})
            status, headers, content = self.server.answers.get(self.path.partition("?")[0], usual)
            if not isinstance(content, bytes):
                headers, content = headers | {"Content-Type": "application/json"}, json.dumps(content).encode()
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

        def log_message(self, *args):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url, self.requests, self.answers = f"http://127.0.0.1:{self.server_port}", [], {}

    def targets(self):
        return [f"{method} {target}" for method, target, _, _ in self.requests]


class ApiCase(Case):
    checks_shapes = False

    def setUp(self):
        super().setUp()
        if self.checks_shapes:
            openapi.description()
        self.github = RealApi()
        threading.Thread(target=self.github.serve_forever, args=(0.02,), daemon=True).start()
        self.addCleanup(self.github.server_close)
        self.addCleanup(self.github.shutdown)
        self.sh(f"git remote set-url origin {self.github.url}/acme/app.git")
        self.jobs()
        self.commit()

    def jobs(self, steps=""):
        """Writes a workflow of the job `a`, and of `b`, which needs it and is run only with `--job b`."""
        self.lua(f"""
            local wait = {WAITING_STEP}
            return wf.workflow({{ name = "CI", jobs = {{
              wf.job("a", {{ steps = {{ {steps} wait }} }}), wf.job("b", {{ needs = "a", steps = {{ wait }} }}),
            }} }})""")

    def id_of(self, revision):
        return self.sh(f"git rev-parse {revision}").strip()

    def client(self, job):
        """Waits until a job of the current run does."""
        def line():
            self.assertIsNone(self.process.poll(), self.output_file.read_text())
            return next((line for line in self.trace() if line.startswith(f"{job} http")), None)
        self.wait_until(line, f"the job {job} has started")
        return Client(self, *line().split())

    @contextlib.contextmanager
    def started(self, *words, job="a", status=0):
        """Gives the client of a job. Afterwards all jobs have ended, and `self.output` is what wfrun printed."""
        self.trace_file.write_text("")
        self.output_file = self.scratch / "output"
        with self.output_file.open("w") as output:
            self.process = subprocess.Popen([self.program, *words], cwd=self.repo, env=self.env, stdin=subprocess.DEVNULL,
                                            stdout=output, stderr=output)
        try:
            yield self.client(job)
        finally:
            with self.trace_file.open("a") as trace:
                trace.write("a ends\nb ends\n")
            self.process.wait(60)
        self.output = self.output_file.read_text()
        self.assertEqual(self.process.returncode, status, self.output)

    def api(self, *args, last="a", **options):
        return self.started(*self.run_words(), "--job", last, *args, **options)

    def writes(self, sent=False):
        return [write["description"] for write in self.json("show")["writes"] if write["sent"] == sent]

    def branch_with_changes(self):
        """Makes `main` and, checked out, `topic`, which has three commits of its own and lacks one."""
        self.write("kept", "one\ntwo\n")
        self.write("gone", "gone\n")
        self.write("old name", "".join(f"line {i}\n" for i in range(20)))
        self.commit()
        self.sh("""git tag v1.9; git branch topic; echo x > on-main; git add -A; git commit -qm Main; git tag -am Ten v1.10
                   git checkout -q topic
                   echo three >> kept; git commit -qam First
                   git rm -q gone; mkdir dir; git mv 'old name' 'dir/né w'; git commit -qm Second
                   printf '\\0\\1\\377' > binary; ln -s ../kept dir/link; ln -s /etc/passwd outside
                   git add -A; git commit -qm Third -m Body""")
