"""A small HTTP server on loopback that keeps files in memory, and goes wrong on request."""

import hashlib
import http.server
import ssl
import threading
from collections import namedtuple
from urllib.parse import unquote, urlsplit

from harness import Case

Request = namedtuple("Request", "method path query headers body")


def digest(content):
    return hashlib.sha256(content).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def reply(self, status, body=b"", headers=None, fault=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:len(body) // 2] if fault else body)
        if fault == "stall":
            self.server.stopping.wait()
        self.close_connection |= bool(fault)

    def serve(self):
        url = urlsplit(self.path)
        request = Request(self.command, unquote(url.path), url.query, self.headers,
                          self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.server.requests.append(request)
        fault = self.server.take_fault(request)
        if fault == "hang" or self.server.stopping.is_set():
            self.server.stopping.wait()
            self.close_connection = True
        elif isinstance(fault, (int, tuple)):
            self.reply(*fault if isinstance(fault, tuple) else (fault,))
        else:
            self.reply(*(self.server.front(request) or self.server.answer(request)), fault=fault)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_MKCOL = serve


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, case, files=None, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.faults = dict(files or {}), [], []
        self.front = lambda request: None  # a proxy before the files: it may answer with a status, body and headers
        self.ranges = self.etags = self.deletes = True
        self.stopping, self.lock = threading.Event(), threading.Lock()
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        case.addCleanup(self.server_close)
        case.addCleanup(self.shutdown)
        case.addCleanup(self.stop)

    def stop(self):
        """Drops every request from now on. The port stays taken, so that no other test gets it."""
        self.stopping.set()

    def handle_error(self, request, address):
        pass

    def fail(self, where, *faults):
        """The next requests with `where` in "METHOD path?query" get these, one each: a status, a tuple of status,
        body and headers, "cut" or "stall" half way, or "hang"."""
        self.faults += [(where, fault) for fault in faults]

    def take_fault(self, request):
        with self.lock:
            for index, (where, _) in enumerate(self.faults):
                if all(word in f"{request.method} {request.path}?{request.query}" for word in where.split()):
                    return self.faults.pop(index)[1]
        return None

    def answer(self, request):
        if request.method in ("PUT", "POST"):
            self.files[request.path] = request.body
            return 201, b"", {}
        if request.method == "MKCOL" or (request.method == "DELETE" and not self.deletes):
            return 501, b"", {}
        content = self.files.pop(request.path, None) if request.method == "DELETE" else self.files.get(request.path)
        if content is None:
            return 404, b"", {}
        headers = {"ETag": f'"{digest(content)[:12]}"'} if self.etags else {}
        if headers and request.headers["If-None-Match"] == headers["ETag"]:
            return 304, b"", headers
        if self.ranges and request.headers["Range"] and request.headers["If-Range"] in (None, headers.get("ETag")):
            start = int(request.headers["Range"].removeprefix("bytes=").rstrip("-"))
            return 206, content[start:], headers | {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
        return 200, content, headers


class NetworkCase(Case):
    def setUp(self):
        super().setUp()
        self.env = {name: value for name, value in self.env.items() if not name.lower().endswith("_proxy")}
        self.env["AWS_ENDPOINT_URL"] = "http://127.0.0.1:1"  # so that no default leads to Amazon

    def other_machine(self, name):
        """Later runs use another state folder."""
        self.state = self.scratch / name
        self.env["WFRUN_HOME"] = str(self.state)

    def tiers(self, *tiers):
        self.write("../home/.config/wfrun/config.yml", "cache-tiers:\n" + "".join(f"  - {tier}\n" for tier in tiers))
