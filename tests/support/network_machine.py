"""The servers of a made-up machine, for namespaces of a test's own. It prints a line once they all listen.

Each TCP server answers any request with its name. The name server knows `outside.test`. The UDP server notes what it
gets in the file that the argument names.
"""

import selectors
import socket
import sys

OUTSIDE = "198.51.100.1"
STUB = "127.0.0.53"
PAGES = {("127.0.0.1", 8000): "database", ("127.0.0.1", 8001): "granted", ("::1", 8002): "granted6",
         ("127.0.0.1", 3128): "proxy", ("127.0.0.9", 3129): "named-proxy", ("::1", 3130): "proxy6",
         (OUTSIDE, 3131): "own-proxy", (OUTSIDE, 80): "outside"}


def answer_request(server, text):
    with server.accept()[0] as client:
        client.recv(4096)
        client.sendall(f"HTTP/1.0 200 OK\r\n\r\n{text}\n".encode())


def answer_query(server):
    query, client = server.recvfrom(512)
    question = query[12:query.index(0, 12) + 5]
    is_known = question[:-4] == b"\7outside\4test\0"
    record = b""
    if is_known and question[-4:-2] == b"\0\1":
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(OUTSIDE)
    header = query[:2] + bytes([0x81, 0x80 if is_known else 0x83, 0, 1, 0, bool(record), 0, 0, 0, 0])
    server.sendto(header + question + record, client)


def note_datagram(server):
    with open(sys.argv[1], "ab") as notes:
        notes.write(server.recv(512))


def serve():
    waiting = selectors.DefaultSelector()
    for address, text in PAGES.items():
        server = socket.create_server(address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
        waiting.register(server, selectors.EVENT_READ, lambda server, text=text: answer_request(server, text))
    for address, handler in (((STUB, 53), answer_query), (("0.0.0.0", 9000), note_datagram)):
        server = socket.socket(type=socket.SOCK_DGRAM)
        server.bind(address)
        waiting.register(server, selectors.EVENT_READ, handler)
    print("ready", flush=True)
    while True:
        for key, _ in waiting.select():
            key.data(key.fileobj)


if __name__ == "__main__":
    serve()
