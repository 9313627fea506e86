"""A job's tokens, and who can reach the server that stands in for GitHub."""

import json
import socket
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

from git_server import RemoteCase

SAVE = "require('fs').appendFileSync(process.env.TRACE, JSON.stringify(process.env) + '\\n');"
REFS = "/git/info/refs?service=git-upload-pack"


class Stranger(BaseHTTPRequestHandler):
    """A server that knows no token."""

    def do_GET(self):
        self.server.authorizations.append(self.headers["Authorization"])
        self.send_response(401 if self.headers["Authorization"] else 200)
        self.end_headers()
        self.wfile.write(b'{"message": "Bad credentials"}' if self.path == "/github" else b"no")

    def log_message(self, *_):
        pass


class Tokens(RemoteCase):
    def setUp(self):
        super().setUp()
        self.write("action/action.yml", "runs: {using: node20, main: main.js}\ninputs: {token: {default: '${{ github.token }}'}}")
        self.write("action/main.js", SAVE + "console.log(process.env.INPUT_TOKEN, process.env.ACTIONS_RUNTIME_TOKEN);")

    def stranger(self):
        server = HTTPServer(("127.0.0.1", 0), Stranger)
        server.authorizations = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self.addCleanup(lambda: (server.shutdown(), server.server_close()))
        return server, f"http://127.0.0.1:{server.server_port}"

    def test_each_job_has_tokens_of_its_own_which_are_neither_shown_nor_stored(self):
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              strategy: {matrix: {n: [1, 2]}}
              steps:
                - uses: actions/checkout@v4
                - uses: ./action
                  env: {AS_SECRET: "${{ secrets.GITHUB_TOKEN }}"}
                - run: test -z "$ACTIONS_RUNTIME_TOKEN$GITHUB_TOKEN" && false
                  env: {KEPT: "${{ github.token }}"}""")
        output = self.run_it("--parallel", "1", status=1, has=["*** ***"])
        seen = [json.loads(line) for line in self.trace()]
        self.assertEqual([env["INPUT_TOKEN"] for env in seen], [env["AS_SECRET"] for env in seen])
        self.assertRegex(seen[0]["INPUT_TOKEN"], r"^ghs_[A-Za-z0-9]{36}$")
        self.yaml_steps("- uses: actions/checkout@v4\n- uses: ./action")
        self.run_it()
        seen += map(json.loads, self.trace())
        tokens = [env[name] for env in seen for name in ("INPUT_TOKEN", "ACTIONS_RUNTIME_TOKEN")]
        self.assertEqual(len(set(tokens)), len(tokens))
        for token in tokens:
            self.assertNotIn(token, output)
            self.assertEqual(self.stored_files_with(token), [])

    def test_the_placeholder_is_masked_however_a_job_comes_by_it(self):
        self.write("inner/action.yml", "runs: {using: composite, steps: [{shell: sh, run: 'echo ${{ github.token }}'}]}")
        for expression in ("github.token", "secrets.github_token", "github[format('to{0}', 'ken')]", "toJSON(github)"):
            self.yaml_steps(f"- run: echo \"$SEEN\"\n  env:\n    SEEN: ${{{{ {expression} }}}}")
            self.run_it(has=["***"], lacks=["ghs_"])
        self.yaml_steps("- uses: actions/checkout@v4\n- uses: ./inner")
        self.run_it(has=["***"], lacks=["ghs_"])
        self.function("print(ctx.github.token)")
        self.run_it(has=["***"], lacks=["ghs_"])

    def test_a_token_that_the_user_gives_takes_the_placeholders_place(self):
        self.yaml_steps("- uses: actions/checkout@v4\n- uses: ./action")
        self.run_it("--secret", "GITHUB_TOKEN=made-up-token")
        self.assertEqual(json.loads(self.trace()[0])["INPUT_TOKEN"], "made-up-token")

    def test_a_called_workflow_that_is_passed_the_token_gets_its_own_jobs(self):
        self.write(".github/workflows/inner.yml", """
            on: {workflow_call: {secrets: {passed: {required: true}, unset: {}}}}
            jobs:
              a:
                runs-on: ubuntu-latest
                steps:
                  - run: echo "${{ secrets.passed == github.token }} ${{ github.token != '' }} [${{ secrets.unset }}]" >> $TRACE
            """)
        self.yaml("""
            call:
              uses: ./.github/workflows/inner.yml
              secrets: {passed: "${{ secrets.GITHUB_TOKEN }}", unset: "${{ secrets.ABSENT }}"}""")
        self.run_it(trace=["true true []"])

    def test_a_job_that_goes_on_from_a_step_has_the_new_token_and_address_in_its_variables(self):
        self.yaml_steps("""
            - run: printf 'SAVED=%s\\n' "${{ github.token }} $GITHUB_API_URL" >> $GITHUB_ENV
            - id: second
              run: test "$SAVED" = "${{ github.token }} $GITHUB_API_URL"; test -s $TRACE""")
        self.run_it("--isolation", "host", status=1)
        self.trace_file.write_text("go\n")
        self.wfrun("rerun", "--from-step", "second", "--env", "TRACE")

    def test_an_address_of_the_api_in_an_output_leads_to_the_next_jobs_server(self):
        self.yaml("""
            a:
              runs-on: ubuntu-latest
              outputs: {address: "${{ github.api_url }}/repos/x/y/releases/1/assets", other: "${{ github.api_url }}x"}
              steps: [run: "true"]
            b:
              runs-on: ubuntu-latest
              needs: a
              steps:
                - run: test "${{ needs.a.outputs.address }}" = $GITHUB_API_URL/repos/x/y/releases/1/assets""")
        self.run_it("--isolation", "host")
        outputs = self.json("show")["jobs"][0]["outputs"]
        self.assertEqual(outputs["address"], "https://api.github.com/repos/x/y/releases/1/assets")
        self.assertRegex(outputs["other"], "^http://127.0.0.1:")

    def test_githubs_setup_actions_get_no_placeholder(self):
        self.yaml_steps("- uses: actions/setup-dotnet@v4\n- uses: acme/setup-tool@v1")
        supplied = ["--action", "actions/setup-dotnet@v4=action", "--action", "acme/setup-tool@v1=action"]
        self.run_it(*supplied)
        self.assertEqual([bool(json.loads(line)["INPUT_TOKEN"]) for line in self.trace()], [False, True])
        self.run_it(*supplied, "--secret", "GITHUB_TOKEN=made-up-token")
        self.assertEqual([json.loads(line)["INPUT_TOKEN"] for line in self.trace()], ["made-up-token"] * 2)

    def test_a_checkout_sends_no_placeholder(self):
        self.publish("acme/lib", {"file": "text"})
        server = self.serve(password="needed")
        self.check_out("repository: acme/lib, token: '${{ secrets.GITHUB_TOKEN }}'", "cat file")
        self.run_it(status=1)
        self.assertEqual(server.logins, {""})

    def test_a_functions_request_takes_the_placeholder_only_to_the_stand_in(self):
        server, url = self.stranger()
        self.function(f"""
            local headers = {{ Authorization = "Bearer " .. ctx.github.token }}
            note(ctx:http({{ url = ctx.github.api_url:gsub("/api/v3", "{REFS}"), headers = headers }}).status)
            note(select(2, pcall(function() return ctx:http({{ url = "{url}/", headers = headers }}).status end)))""")
        self.commit()
        self.env["http_proxy"], self.env["no_proxy"] = url, ""
        for isolation in ("host", "sandbox"):
            self.run_it("--isolation", isolation, trace=["200", "200"])
        self.assertEqual(server.authorizations, [None, None])
        self.run_it("--offline", "--isolation", "sandbox")
        self.assertEqual(self.trace()[0], "200")
        self.assertIn("no connection is opened under --offline", self.trace()[1])

    def test_a_steps_calls_go_past_its_proxy(self):
        server, url = self.stranger()
        self.yaml_steps("""
            - run: |
                echo "$no_proxy $NO_PROXY" >> $TRACE
                curl -fsS -o /dev/null -H "Authorization: Bearer ${{ github.token }}" $GITHUB_API_URL/repos/$GITHUB_REPOSITORY""")
        self.run_it(trace=[" "])
        self.env["http_proxy"] = url
        self.run_it(trace=["127.0.0.1 127.0.0.1"])
        for given, seen in ((".example.com", ".example.com,127.0.0.1"), ("*", "*"), ("127.0.0.1,::1", "127.0.0.1,::1")):
            self.env["NO_PROXY"] = given
            self.run_it(trace=[f"{seen} {seen}"])
        self.assertEqual(server.authorizations, [])

    def test_a_download_from_a_place_takes_no_placeholder_along(self):
        server, url = self.stranger()
        self.function(f'pcall(ctx.download, ctx, {{ name = "file", from = "{url}/place", token = ctx.github.token }})')
        self.run_it()
        self.assertEqual(set(server.authorizations), {None})

    def test_the_summary_explains_a_401_for_the_placeholder(self):
        server, url = self.stranger()
        port = ["--host-port", str(server.server_port)]
        hint = ["may have failed with a 401 because github.token is a placeholder"]
        self.yaml_steps(f"""- run: 'curl -fsS -H "Authorization: Bearer ${{{{ github.token }}}}" {url}/'""")
        self.run_it(*port, status=1, has=hint)
        self.run_it(*port, "--secret", "GITHUB_TOKEN=made-up-token", status=1, lacks=hint)
        self.yaml_steps(f"""- run: 'curl -sS -H "Authorization: Bearer ${{{{ github.token }}}}" {url}/github'\n- run: 'false'""")
        self.run_it(*port, status=1, has=hint)
        self.yaml_steps(f"""- run: 'curl -fsS -H "Authorization: Bearer other" {url}/'""")
        self.run_it(*port, status=1, has=["401"], lacks=hint)

    def waiting_job(self, *args):
        """Starts a job that tells its server's address and its token, and waits. Gives those two."""
        self.yaml_steps("""
            - run: |
                echo "${GITHUB_API_URL%/api/v3} ${{ github.token }}" >> $TRACE; echo ready >> $TRACE
                until grep -q go $TRACE; do sleep 0.02; done""")
        self.commit()
        self.trace_file.write_text("")
        self.run = self.start(*args)
        self.wait_for("ready")
        return self.trace()[0].split()

    def end_job(self):
        with self.trace_file.open("a") as trace:
            trace.write("go\n")
        self.assertEqual(self.run.wait(60), 0)

    def status_of(self, url, token):
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).status
        except urllib.error.HTTPError as error:
            return error.code

    def test_a_host_jobs_server_takes_only_its_token_and_ends_with_it(self):
        _, earlier = self.waiting_job("--isolation", "host")
        self.end_job()
        url, token = self.waiting_job("--isolation", "host")
        self.assertEqual([self.status_of(url + REFS, given) for given in (token, earlier, token[:-1], None)],
                         [200, 403, 403, 403])
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as idle:
            idle.sendall(b"POST /git/git-receive-pack HTTP/1.1\r\n")
            self.end_job()
        self.assertRaises(urllib.error.URLError, self.status_of, url + REFS, token)
        self.wfrun("show", has=["GET /git/info/refs was refused with 403: the token is not this job's"])

    def test_a_sandboxs_server_does_not_listen_on_this_machine(self):
        url, _ = self.waiting_job()
        with open("/proc/net/tcp") as sockets:
            self.assertNotIn(f"0100007F:{int(url.rpartition(':')[2]):04X}", sockets.read())
        self.end_job()

    def test_calls_that_are_not_served_are_named_in_the_summary_up_to_a_limit(self):
        self.yaml_steps("""
            - run: |
                for n in $(seq 25); do curl -sS "${GITHUB_API_URL%/api/v3}/_apis/old/$n" -o /dev/null -w '%{http_code}\\n'; done |
                  uniq -c | xargs >> $TRACE""")
        self.run_it(trace=["25 501"], lacks=["/_apis/old/21 "],
                    has=["GET /_apis/old/20 was refused with 501: wfrun's stand-in for GitHub does not serve this call",
                         "more calls to GitHub were refused than these 20"])
