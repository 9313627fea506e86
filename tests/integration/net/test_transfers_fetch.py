"""ctx:fetch and ctx:http."""

import json
import random
import subprocess

from faulty_http import NetworkCase, Server, digest

CONTENT = random.Random(1).randbytes(1_200_000)
SUM = digest(CONTENT)


class Fetch(NetworkCase):
    def setUp(self):
        super().setUp()
        self.server = Server(self, {"/file": CONTENT})

    def fetcher(self, keys="", url=None):
        """The trace gets the digest of the file that is there afterwards, or "none"."""
        self.steps(f"""wf.step({{ run = function(ctx)
                ctx:fetch({{ url = "{url or self.server.url + '/file'}", path = "in/f", {keys} }}) end }}),
            wf.step({{ when = "always()", run = [[
                if [ -n "$(find . -type f)" ]; then sha256sum < in/f | cut -c-64; else echo none; fi >> "$TRACE"]] }})""")

    def ranges(self):
        return [request.headers["Range"] for request in self.server.requests]

    def test_a_known_digest_is_fetched_once_and_a_damaged_copy_again(self):
        self.fetcher(f'sha256 = "{SUM.upper()}"')
        for _ in range(2):
            self.run_it(trace=[SUM])
        self.assertEqual(len(self.server.requests), 1)
        (self.state / "downloads/sha256" / SUM).write_bytes(b"rubbish")
        self.run_it(trace=[SUM], has=["was damaged"])

    def test_jobs_that_want_one_digest_share_one_transfer(self):
        self.steps(f'wf.step({{ run = function(ctx) ctx:fetch({{ url = "{self.server.url}/file", sha256 = "{SUM}" }}) end }})',
                   "shards = 6,")
        self.run_it("--parallel", "6")
        self.assertEqual(len(self.server.requests), 1)

    def test_the_least_recently_used_downloads_go_first(self):
        self.write("../home/.config/wfrun/config.yml", "cache-size: 3M")
        self.server.files |= {"/second": CONTENT + b"2", "/third": CONTENT + b"3"}
        self.function(f"""for _, name in ipairs({{ "file", "second", "file", "third" }}) do
                            ctx:fetch("{self.server.url}/" .. name) ctx:sh("sleep 0.02")
                          end""")
        self.run_it()
        self.assertEqual({path.name for path in self.state.glob("downloads/sha256/*")}, {SUM, digest(CONTENT + b"3")})
        self.wfrun("gc", "--all")
        self.assertEqual(list(self.state.glob("downloads/*/*")), [])

    def test_a_wrong_digest_leaves_nothing(self):
        self.fetcher(f'sha256 = "{"0" * 64}"')
        self.run_it(status=1, trace=["none"], has=["checksum mismatch", SUM])
        self.assertEqual(list(self.state.glob("downloads/*/*")), [])

    def test_without_a_digest_the_server_decides(self):
        self.fetcher()
        self.run_it(trace=[SUM])
        self.run_it(trace=[SUM])
        self.assertIsNotNone(self.server.requests[-1].headers["If-None-Match"])
        self.server.files["/file"] = b"new"
        self.run_it(trace=[digest(b"new")])
        for status in (403, 404, 429, 500):
            self.fetcher("retries = 0")
            self.server.fail("GET", status)
            self.run_it(status=1, trace=["none"], has=[f"/file: HTTP {status}"])

    def test_the_stored_copy_serves_offline_and_when_the_server_is_away(self):
        self.fetcher()
        self.run_it("--offline", status=1, has=["is not stored"])
        self.assertEqual(self.server.requests, [])
        self.run_it()
        self.run_it("--offline", trace=[SUM], lacks=["warning"])
        self.assertEqual(len(self.server.requests), 1)
        self.server.stop()
        note = next(self.state.glob("downloads/notes/*"))
        stored = json.loads(note.read_text())
        note.write_text(json.dumps(stored | {"fetched": stored["fetched"] - 3 * 86_400_000}))
        self.run_it(trace=[SUM], status=3, has=["warning: using the stored copy", "3 days ago"])

    def test_cuts_and_stalls_are_resumed(self):
        self.fetcher("stall_seconds = 2")
        self.server.fail("GET", "cut", "stall")
        self.run_it(trace=[SUM], has=["cut short", "stalled"])
        self.assertEqual(self.ranges()[:3], [None, "bytes=600000-", "bytes=900000-"])

    def test_a_transfer_starts_again_where_resuming_is_unsafe_or_refused(self):
        self.fetcher()
        for self.server.etags, self.server.ranges, asked in ((False, True, None), (True, False, "bytes=600000-")):
            self.server.fail("GET", "cut")
            self.run_it(trace=[SUM])
            self.assertEqual(self.ranges()[-1], asked)

    def test_two_versions_are_never_joined(self):
        self.fetcher()
        self.server.fail("GET", "cut", (206, bytes(600_000), {"ETag": '"b"', "Content-Range": "bytes 600000-1199999/1200000"}))
        self.run_it(trace=[SUM])

    def test_a_later_run_continues_a_transfer_with_a_digest(self):
        self.fetcher(f'sha256 = "{SUM}", retries = 0')
        for spoil, ranges in ((False, ["bytes=600000-"]), (True, ["bytes=600000-", None])):
            self.other_machine(f"state-{spoil}")
            self.server.fail("GET", "cut")
            self.run_it(status=1, trace=["none"], has=["cut short"])
            if spoil:
                (self.state / "downloads/partial" / SUM).write_bytes(bytes(600_000))
            self.server.requests.clear()
            self.run_it(trace=[SUM])
            self.assertEqual(self.ranges(), ranges)

    def test_retries_heed_retry_after_and_end(self):
        self.fetcher("retries = 2")
        self.server.fail("GET", (429, b"", {"Retry-After": 2}), 503, 500)
        self.run_it(status=1, has=["HTTP 429; trying again in 2.0 s", "HTTP 500"])
        self.server.fail("GET", (429, b"", {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}))
        self.run_it(status=1, has=["HTTP 429"], lacks=["trying again"])
        self.assertEqual(len(self.server.requests), 4)

    def test_a_transfer_and_the_wait_for_a_retry_can_be_cancelled(self):
        self.fetcher("stall_seconds = 999")
        for fault in ("stall", "hang", (503, b"", {"Retry-After": 250})):
            self.server.fail("GET", fault)
            run = self.start()
            self.wait_until(lambda: not self.server.faults, "the request has come")
            self.interrupt(run)
        self.assertEqual((self.trace(), list(self.state.glob("downloads/*/*"))), (["none"] * 3, []))

    def test_credentials_stay_with_their_host_and_out_of_the_log(self):
        other = Server(self, {"/file": CONTENT})
        for keys, name in (("", "Authorization"), ('headers = { ["X-Key"] = "k" }', "X-Key")):
            self.fetcher(keys, self.server.url.replace("//", "//user:plum@") + "/a?signature=plum")
            self.server.fail("GET", (302, b"", {"Location": "/b"}), (307, b"", {"Location": f"{other.url}/file"}))
            self.run_it(trace=[SUM], lacks=["plum"])
            self.assertIsNotNone(self.server.requests[-1].headers[name])
            self.assertIsNone(other.requests[-1].headers[name])
        self.assertEqual([path for path in self.stored_files_with("plum") if "/sources/" not in path], [])

    def test_only_http_is_spoken_and_redirects_end(self):
        self.write("../private", "text")
        self.fetcher(url=f"file://{self.scratch}/private")
        self.run_it(status=1, has=["is not an http"])
        self.fetcher()
        self.server.fail("GET", (302, b"", {"Location": f"file://{self.scratch}/private"}))
        self.run_it(status=1, trace=["none"], has=["cannot follow a redirect"])
        self.server.fail("GET", *[(302, b"", {"Location": "/file"})] * 30)
        self.run_it(status=1, has=["more than 20 redirects"])

    def test_proxies_are_the_users_and_the_steps(self):
        proxy = Server(self, {"/file": b"by proxy"})
        self.env["http_proxy"] = proxy.url
        self.fetcher()
        self.run_it(trace=[digest(b"by proxy")])
        self.run_it("--env", "no_proxy=.example.com,127.0.0.1", trace=[SUM])

    def test_certificates_are_verified(self):
        self.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
                "-addext subjectAltName=IP:127.0.0.1 -keyout ../key -out ../cert 2>&1; cat ../key ../cert > ../both")
        secure = Server(self, {"/file": CONTENT}, self.scratch / "both")
        self.fetcher(url=f"{secure.url}/file")
        self.run_it(status=1, has=["certificate"], lacks=["trying again"])
        self.env["CURL_CA_BUNDLE"] = str(self.scratch / "cert")
        self.run_it(trace=[SUM])
        secure.fail("GET", (302, b"", {"Location": f"{self.server.url}/file"}))
        self.run_it(status=1, has=["refusing a redirect from https"])

    def test_a_full_disk_is_an_error_and_leaves_nothing(self):
        if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
            self.skipTest("this machine allows no user namespace, which a small file system needs")
        self.fetcher()
        for folder in ("downloads", "work"):
            output = self.sh(f"""mkdir -p ../state/{folder}; unshare -rm sh -ec 'mount -t tmpfs -o size=1m none ../state/{folder}
                                 ! "$WFRUN" ci.lua --env TRACE'""")
            self.assertIn("No space left", output)
        self.assertEqual(self.trace(), ["none"] * 2)

    def test_the_result_and_the_default_path(self):
        self.server.files["/bin/tool"] = b"echo ran"
        self.function(f"""local got = ctx:fetch("{self.server.url}/file?x=1") note(got.size, got.sha256, ctx:glob("*")[1])
            got = ctx:fetch({{ url = "{self.server.url}/bin/tool", path = "d/", executable = true }})
            ctx:sh("test -x d/tool") note(io.open(got.path):read("a"))""")
        self.run_it(trace=[f"1200000 {SUM} file", "echo ran"])

    def test_bad_options_are_named(self):
        for keys, cause in (('sha256 = "../x"', "64 hexadecimal digits"), ("retries = -1", "'retries'"),
                            ("stall_seconds = 0", "'stall_seconds'"), ('sha265 = ""', "did you mean 'sha256'"),
                            ('headers = { A = "b\\r\\nC: d" }', "line break"), ('headers = { ["A: b"] = "" }', "header's name")):
            self.fetcher(keys)
            self.run_it(status=1, has=["ctx:fetch", cause])
        self.assertEqual(self.server.requests, [])


class Http(NetworkCase):
    def setUp(self):
        super().setUp()
        self.server = Server(self)

    def script(self, body):
        self.function(f'local url = "{self.server.url}" {body}')

    def test_bodies_and_headers_go_both_ways(self):
        self.server.fail("POST", (200, b'{"Id": [7]}', {"Content-Type": "application/json", "X-Answer": "yes"}))
        self.script("""note(ctx:http({ method = "put", url = url .. "/a b", body = "x\\0\\255" }).status)
            note(ctx:http(url .. "/a b").body == "x\\0\\255", ctx:http({ method = "HEAD", url = url .. "/a b" }).body)
            local reply = ctx:http({ url = url, json = { text = '"${{ x }}"', n_m = { 1 } }, headers = { X_n = 1 } })
            note(reply.json.Id[1], reply.headers["x-answer"])""")
        self.run_it(trace=["201", "true ", "7 yes"])
        sent = self.server.requests[-1]
        self.assertEqual((json.loads(sent.body), sent.headers["Content-Type"], sent.headers["X_n"]),
                         ({"text": '"${{ x }}"', "n_m": [1]}, "application/json", "1"))

    def test_an_error_raises_unless_unchecked_and_a_post_is_not_repeated(self):
        self.server.fail("POST", (500, b"try later"))
        self.script('note(ctx:http({ url = url .. "/none", check = false }).status) ctx:http({ url = url, body = "" })')
        self.run_it(status=1, trace=["404"], has=["HTTP 500", "try later"])
        self.run_it("--offline", status=1, trace=[], has=["--offline"])
        self.assertEqual(len(self.server.requests), 2)

    def test_a_url_that_is_a_secret_stays_one(self):
        self.script("ctx:http(ctx.secrets.HOOK)")
        self.run_it("-s", f"HOOK={self.server.url}/plum-orchard?wait=true", status=1, has=["HTTP 404"], lacks=["plum"])

    def test_a_pools_workers_wait_side_by_side(self):
        self.server.fail("GET /slow", "hang")
        self.script("""ctx:each({ "slow", "other" }, { workers = 2 }, function(worker, item)
              if item == "other" then worker:sh('until [ -e "$TRACE.go" ]; do sleep 0.02; done') note("done") return end
              worker:http({ url = url .. "/slow", stall_seconds = 999 })
            end)""")
        run = self.start()
        self.wait_until(lambda: not self.server.faults, "the request has come")
        (self.scratch / "trace.go").touch()
        self.wait_for("done")
        self.interrupt(run)
