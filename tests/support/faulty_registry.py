"""A small registry on loopback that can be told to misbehave."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import oci


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def answer(self, status, body=b"", cut=None, **headers):
        """With `cut`, hangs up after that many bytes."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body[:cut])
        self.close_connection = cut is not None

    def refuse(self, status, message, **headers):
        self.answer(status, {"errors": [{"code": "DENIED", "message": message}]}, **headers)

    def serve(self, cut=None):
        """What a sound registry would answer."""
        version = self.path.rsplit("/", 1)[1]
        digest = self.server.tags.get(self.path, version)
        if digest not in self.server.blobs:
            return self.refuse(404, "manifest unknown")
        data = self.server.blobs[digest]
        if not self.headers["Range"]:
            return self.answer(200, data, cut, Docker_Content_Digest=digest)
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        self.answer(206, data[start:], cut, Content_Range=f"bytes {start}-{len(data) - 1}/{len(data)}")

    def give_token(self):
        server = self.server
        form = parse_qs(self.body or urlsplit(self.path).query)
        assert form["service"] == ["a, b"] and form["scope"] == ["repository:app:pull"], form
        if server.login and self.headers["Authorization"] != basic(server.login) and form.get("refresh_token") != [server.login]:
            return self.answer(401, {"details": "incorrect username or password"})
        self.answer(200, {"access_token" if self.command == "POST" else "token": server.token})

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers))
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        if self.path.startswith("/token"):
            return self.give_token()
        expected = f"Bearer {server.token}" if server.token else server.login and basic(server.login)
        if expected and self.headers["Authorization"] != expected:
            challenge = f'Bearer realm="{server.realm}",service="a, b"' if server.token else 'Basic realm="registry"'
            return self.refuse(401, "authentication required", WWW_Authenticate=challenge)
        faults = next((faults for part, faults in server.faults.items() if part in self.path and faults), None)
        (faults.pop(0) if faults else Handler.serve)(self)

    do_POST = do_GET


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


class Registry(ThreadingHTTPServer):
    """With `token` it asks for that token; with `login` ("user:password"), for that login, or for it to get the token."""

    def __init__(self, case):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.realm = f"http://{self.host}/token"
        self.blobs, self.tags, self.requests = {}, {}, []
        self.faults = {}  # part of a path -> functions that each answer one request
        self.token = self.login = None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        case.addCleanup(self.stop)

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up in these tests."""

    def publish(self, document: oci.Document, tag="1"):
        self.blobs |= document.blobs
        self.tags[f"/v2/app/manifests/{tag}"] = document.digest
        return f"{self.host}/app:{tag}"

    def asked(self, part):
        """The headers of the requests whose path holds `part`."""
        return [headers for path, headers in self.requests if part in path]
