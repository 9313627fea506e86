"""What the cache and artifact services do with calls that no well-behaved client makes."""

import base64
import hashlib
import http.client
import io
import json
import os
import socket
import subprocess
import tarfile
import zipfile
from urllib.parse import urlsplit

from harness import Case

ENTRY = {"key": "k", "version": "v"}
VERSION_OF_OUT = hashlib.sha256(b"out|zstd-without-long|1.0").hexdigest()


def zipped(*names, mode=0o100644):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            archive.writestr(entry, "text")
    return content.getvalue()


def tarred(*entries):
    """Each entry is a file's name, or a name with a link's type and target."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, *link in ((entry,) if isinstance(entry, str) else entry for entry in entries):
            info = tarfile.TarInfo(name)
            info.type, info.linkname = link or (tarfile.REGTYPE, "")
            archive.addfile(info)
    return content.getvalue()


def block_list(*ids):
    return "<BlockList>" + "".join(f"<Latest>{one}</Latest>" for one in ids) + "</BlockList>"


class Services(Case):
    """A job on the host hands its address and token to the test, and waits for it."""

    def serve(self, later_steps="", top="on: push\n"):
        self.write("tell/action.yml", "{name: tell, runs: {using: node20, main: main.js}}")
        self.write("tell/main.js", """
            const fs = require('fs'), { TRACE, ACTIONS_RESULTS_URL, ACTIONS_RUNTIME_TOKEN } = process.env;
            fs.appendFileSync(TRACE, `${ACTIONS_RESULTS_URL}\\n${ACTIONS_RUNTIME_TOKEN}\\nready\\n`);
            fs.readFileSync(TRACE + '.gate');""")
        self.yaml(f"a: {{runs-on: ubuntu-latest, steps: [uses: actions/checkout@v4, uses: ./tell, {later_steps}]}}", top)
        self.commit()
        self.gate = self.scratch / "trace.gate"
        if not self.gate.exists():
            os.mkfifo(self.gate)
        self.trace_file.write_text("")
        self.running = self.start("--isolation", "host", stdout=subprocess.PIPE)
        self.wait_for("ready")
        self.url, self.token = self.trace()[:2]
        claims = json.loads(base64.urlsafe_b64decode(self.token.split(".")[1] + "=="))
        self.run_id = claims["scp"].split(":")[1]

    def finish(self, status=0):
        self.gate.write_text("")
        output = self.running.communicate(timeout=60)[0].decode()
        self.assertEqual(self.running.returncode, status, output)
        return output

    def send(self, method, url, body=None, **headers):
        parts = urlsplit(url)
        connection = http.client.HTTPConnection(parts.netloc, timeout=60)
        self.addCleanup(connection.close)
        connection.request(method, f"{parts.path}?{parts.query}", body,
                           {name.replace("_", "-"): value for name, value in headers.items()})
        self.reply = connection.getresponse()
        return self.reply.status, self.reply.read()

    def call(self, method, message, status=200, **headers):
        service = "CacheService" if "Cache" in method else "ArtifactService"
        if isinstance(message, dict):
            message = json.dumps({"workflowRunBackendId": self.run_id} | message)
        headers = {"content_type": "application/json", "authorization": f"Bearer {self.token}"} | headers
        got, body = self.send("POST", f"{self.url}twirp/github.actions.results.api.v1.{service}/{method}", message, **headers)
        self.assertEqual(got, status, body)
        return json.loads(body)

    def create(self, entry=ENTRY):
        return self.call("CreateCacheEntry", entry)["signed_upload_url"]

    def finalize(self, size, entry=ENTRY, status=200):
        return self.call("FinalizeCacheEntryUpload", entry | {"size_bytes": str(size)}, status)

    def save(self, content, entry=ENTRY):
        self.assertEqual(self.send("PUT", self.create(entry), content)[0], 201)
        self.finalize(len(content), entry)

    def download_url(self):
        return self.call("GetCacheEntryDownloadURL", ENTRY)["signed_download_url"]

    def upload(self, name, content, status=200, **stated):
        url = self.call("CreateArtifact", {"name": name})["signed_upload_url"]
        self.send("PUT", url, content)
        return self.call("FinalizeArtifact", {"name": name, "size": len(content)} | stated, status)

    def begin_put(self, url, length, start):
        parts = urlsplit(url)
        connection = socket.create_connection((parts.hostname, parts.port), timeout=60)
        self.addCleanup(connection.close)
        connection.sendall(f"PUT {parts.path}?{parts.query} HTTP/1.1\r\nHost: h\r\nContent-Length: {length}\r\n\r\n".encode()
                           + start)
        return connection

    def drafts(self):
        return list(self.state.rglob(".draft-*"))

    def assert_nothing_stored(self):
        self.assertEqual((self.json("cache"), self.json("artifacts"), self.drafts()), ([], [], []))

    def test_blocks_count_in_the_order_of_their_list_and_ranges_are_served(self):
        self.serve()
        url = self.create()
        for name, content in (("b", "replaced"), ("unused", "x"), ("b", "456789"), ("a", "0123")):
            self.assertEqual(self.send("PUT", f"{url}&comp=block&blockid={name}", content)[0], 201)
        self.finalize(10, status=400)
        for wrong in (block_list("a", "absent"), "<BlockList><Latest>a", "<!DOCTYPE a []><BlockList/>"):
            self.assertEqual(self.send("PUT", f"{url}&comp=blocklist", wrong)[0], 400)
        self.assertEqual(self.send("PUT", f"{url}&comp=blocklist", block_list("a", "b"))[0], 201)
        self.finalize(10)
        self.assertEqual(self.send("PUT", url, "later")[0], 400)
        url = self.download_url()
        self.assertEqual(self.send("GET", url), (200, b"0123456789"))
        self.assertEqual((self.send("HEAD", url), self.reply.headers["Content-Length"]), ((200, b""), "10"))
        self.assertEqual(self.send("GET", url, x_ms_range="bytes=2-4"), (206, b"234"))
        self.assertEqual(self.reply.headers["Content-Range"], "bytes 2-4/10")
        self.assertEqual([self.send("GET", url, range=f"bytes={wanted}") for wanted in ("8-", "-1", "7-99")],
                         [(206, b"89"), (206, b"9"), (206, b"789")])
        self.assertEqual(self.send("GET", url, range="bytes=10-")[0], 416)
        self.call("CreateCacheEntry", ENTRY, 409)
        self.finish()
        self.assertEqual(self.drafts(), [])

    def test_blocks_may_come_at_the_same_time(self):
        self.serve()
        url, blocks = self.create(), [os.urandom(300_000) for _ in range(4)]
        puts = [self.begin_put(f"{url}&comp=block&blockid={number}", len(block), block[:1000])
                for number, block in enumerate(blocks)]
        for put, block in zip(puts[::-1], blocks[::-1]):
            put.sendall(block[1000:])
        self.assertEqual([put.recv(12) for put in puts], [b"HTTP/1.1 201"] * 4)
        self.send("PUT", f"{url}&comp=blocklist", block_list(*range(4)))
        self.finalize(1_200_000)
        self.assertEqual(self.send("GET", self.download_url()), (200, b"".join(blocks)))
        self.finish()

    def test_the_cache_service_also_speaks_protocol_buffers(self):
        def call(method, message):
            return self.send("POST", f"{self.url}twirp/github.actions.results.api.v1.CacheService/{method}", message,
                             content_type="application/protobuf", authorization=f"Bearer {self.token}")

        self.serve()
        created = call("CreateCacheEntry", b"\x0a\x02\x08\x01\x12\x03key\x1a\x01v")[1]
        self.assertEqual(created[:3], b"\x08\x01\x12")
        self.send("PUT", created[4:4 + created[3]].decode(), b"x" * 300)
        self.assertEqual(call("FinalizeCacheEntryUpload", b"\x12\x03key\x18\xac\x02\x22\x01v")[1][:3], b"\x08\x01\x10")
        self.assertTrue(call("GetCacheEntryDownloadURL", b"\x12\x01a\x1a\x01b\x1a\x01k\x22\x01v")[1].endswith(b"\x1a\x03key"))
        self.assertEqual(call("CreateCacheEntry", b"\x12\x09cut")[0], 400)
        self.call("ListArtifacts", "", 415, content_type="application/protobuf")
        self.finish()

    def test_wrong_tokens_signatures_and_calls_are_refused_and_named(self):
        self.serve()
        self.assertEqual(self.call("CreateCacheEntry", ENTRY, 401, authorization="Bearer wrong")["code"], "unauthenticated")
        self.assertEqual(self.call("MigrateArtifact", {}, 501)["code"], "unimplemented")
        self.call("CreateCacheEntry", ENTRY, 415, content_type="text/plain")
        self.call("CreateCacheEntry", {"key": "k" * 70000}, 413)
        self.call("ListArtifacts", {"workflowRunBackendId": "99"}, 400)
        for message, cause in (("{", "not valid JSON"), ({"key": 1}, "'key' must be text"), ({"key": "k"}, "'version'"),
                               (ENTRY | {"key": "a,b"}, "no comma"), (ENTRY | {"restoreKeys": ["r"] * 10}, "at most 10 keys")):
            self.assertIn(cause, self.call("GetCacheEntryDownloadURL", message, 400)["msg"])
        self.assertIn("not valid", self.call("CreateArtifact", {"name": "../a"}, 400)["msg"])
        url, other = self.create(), self.create(ENTRY | {"key": "other"})
        for method, wrong in (("PUT", url.split("?")[0]), ("PUT", f"{url.split('?')[0]}?{other.split('?')[1]}"), ("GET", url)):
            self.assertEqual(self.send(method, wrong, "x")[0], 403)
        self.finalize(1, status=400)
        self.assertIn("ArtifactService/MigrateArtifact was refused with 501", self.finish())
        self.assert_nothing_stored()

    def test_an_upload_that_is_cut_too_large_or_not_as_stated_stores_nothing(self):
        self.serve()
        url = self.create()
        self.assertIn(b" 413 ", self.begin_put(url, 11 << 30, b"").recv(100))
        self.begin_put(url, 100, b"part").close()
        self.finalize(4, status=400)
        self.finalize(100, status=400)
        self.send("PUT", url, "whole")
        self.wait_until(lambda: "5 bytes were uploaded" in self.finalize(4, status=400)["msg"], "the cut PUT has ended")
        self.finalize(5, status=400)
        self.assertIn("digest", self.upload("a", zipped("f"), 400, hash="sha256:" + "0" * 64)["msg"])
        self.upload("a", zipped("f"), 400, size=1)
        self.finish()
        self.assert_nothing_stored()

    def test_a_kill_during_an_upload_leaves_nothing_after_a_collection(self):
        self.serve()
        self.send("PUT", self.create(), "whole, but not finalized")
        self.begin_put(self.call("CreateArtifact", {"name": "a"})["signed_upload_url"], 100, b"part")
        self.running.kill()
        self.running.wait()
        self.assertEqual(len(self.drafts()), 2)
        for draft in self.drafts():
            os.utime(draft, (0, 0))
        self.wfrun("gc")
        self.assert_nothing_stored()

    def test_a_zip_archive_must_hold_plain_files_that_stay_inside(self):
        self.serve("{uses: actions/download-artifact@v4, with: {name: good, path: got}}, run: 'stat -c %a got/d/f >> $TRACE'")
        for content, cause in ((zipped("../f"), "points outside"), (zipped("/f"), "points outside"),
                               (zipped("link", mode=0o120777), "no plain file"), (zipped("f")[:-30], "damaged")):
            self.assertIn(cause, self.upload("bad", content, 400)["msg"])
        self.upload("good", zipped("d/f", mode=0o104777))
        self.finish()
        self.assertEqual(([one["name"] for one in self.json("artifacts")], self.trace()[-1]), (["good"], "644"))

    def test_a_clients_entry_is_never_unpacked_outside_its_paths(self):
        outside = self.scratch / "outside"
        outside.mkdir()
        (outside / "private").touch()
        archives = [b"rubbish", tarred("../escaped"), tarred(f"{outside}/escaped"),
                    tarred(("out/copy", tarfile.LNKTYPE, f"{outside}/private")),
                    tarred(("out/link", tarfile.SYMTYPE, str(outside)), "out/link/escaped"),
                    tarred(("out/link", tarfile.SYMTYPE, str(outside)), ("out/copy", tarfile.LNKTYPE, "out/link/private"))]
        self.serve(", ".join(f"{{uses: actions/cache/restore@v4, with: {{path: out, key: k{number}}}}}"
                             for number in range(len(archives))))
        for number, archive in enumerate(archives):
            self.save(archive, {"key": f"k{number}", "version": VERSION_OF_OUT})
        output = self.finish()
        self.assertNotIn("restored the cache", output)
        for text in ("the archive is damaged", "points outside its paths", "is a link or a file"):
            self.assertIn(text, output)
        self.assertEqual((list(self.scratch.rglob("escaped")), (outside / "private").stat().st_nlink), ([], 1))

    def test_a_damaged_entry_never_arrives_whole_and_is_dropped(self):
        self.serve()
        for headers in ({}, {"range": "bytes=0-0"}):
            self.save(b"a" * 300_000)
            next(self.state.glob("cache/*/*/*/files.tar.zst")).write_bytes(b"b" + b"a" * 299_999)
            try:
                self.assertEqual(self.send("GET", self.download_url(), **headers)[0], 404)
            except http.client.IncompleteRead:
                self.assertFalse(headers)
            self.assertEqual(self.download_url(), "")
        self.assertIn("was dropped", self.finish())

    def test_the_cache_mode_binds_a_client_that_ignores_it(self):
        self.serve(top="on: push\ncache-mode: none\n")
        self.assertEqual(self.call("CreateCacheEntry", ENTRY),
                         {"ok": False, "message": "cache write denied: the job's cache-mode is none"})
        self.finalize(0, status=400)
        self.assertIn("cache read denied:", self.call("GetCacheEntryDownloadURL", ENTRY, 403)["msg"])
        self.finish()
