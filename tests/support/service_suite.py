"""How services and jobs reach each other under every engine. It is mixed into cases beside container_suite.Suite."""

import subprocess

import boxes
from container_suite import server

ECHO = """
#include <netinet/in.h>
int main(void)
{
    char bytes[9000];
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_port = htons(7)};
    socklen_t size = sizeof at;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    for (bind(fd, (void *)&at, size);;)
        sendto(fd, bytes, recvfrom(fd, bytes, sizeof bytes, 0, (void *)&at, &size), 0, (void *)&at, size);
}"""


@boxes.once
def echo_server():
    """A program for any image that sends back each datagram that comes to port 7."""
    program = boxes.public_folder() / "echo"
    subprocess.run(["cc", "-static", "-x", "c", "-o", program, "-"], input=ECHO, text=True, check=True)
    return program


def fetches(*places):
    """A step that notes what each place answers, or `-`."""
    return f"""- run: for place in {' '.join(places)}; do busybox wget -Y off -qO- "http://$place" || echo -; done >> $TRACE\n"""


class Suite:
    def test_two_services_listen_on_one_port_and_are_told_apart(self):
        tiny = self.image("tiny")
        services = f"""
            services:
              a: {server(tiny, "first", 80, "-p 80:80")}
              b: {server(tiny, "second", 80, "-p 80 --network-alias other")}"""
        step = fetches("localhost", "127.0.0.1:${{ job.services.b.ports[80] }}", "a", "b", "other")
        for container in ("", f"\n            container: {tiny}"):
            self.job(services + container, step)
            self.run_it(trace=["first", "second", "first", "second", "second"])
            self.assert_nothing_left()

    def test_containers_reach_a_services_unpublished_port_by_name_only(self):
        tiny = self.image("tiny")
        relay = "until wget -qO /tmp/index.html back:81; do sleep 0.02; done; exec httpd -f -p 82 -h /tmp"
        self.job(f"""
            container: {tiny}
            services:
              front: {{image: '{tiny}', command: 'sh -c "{relay}"', options: --health-cmd "wget -qO- $HOSTNAME:82"}}
              back: {server(tiny, "relayed", 81)}""",
                 fetches("front:82", "back:81", "localhost:81") +
                 f"""- {{uses: "docker://{tiny}", with: {{args: 'sh -c "wget -qO- back:81 >> $TRACE"'}}}}""")
        self.run_it(trace=["relayed", "relayed", "-", "relayed"])
        self.run_it("--offline", trace=["relayed", "relayed", "-", "relayed"])
        self.assert_nothing_left()

    def test_a_published_port_leads_to_the_services_own_address_and_not_its_loopback(self):
        script = "echo private > /tmp/index.html; httpd -p 127.0.0.1:80 -h /tmp; exec httpd -f -p $(hostname -i):81 -h /tmp"
        self.job(f"""
            services:
              db: {{image: '{self.image('tiny')}', command: 'sh -c "{script}"', ports: ["80:80", "81:81"]}}""",
                 fetches("localhost:80", "localhost:81"))
        self.run_it(trace=["-", "private"])

    def test_udp_ports_are_published(self):
        self.job(f"""
            services:
              echo: {{image: '{self.image('tiny')}', command: /echo, volumes: ["{echo_server()}:/echo:ro"], ports: [7/udp],
                     options: --health-cmd "grep :0007 /proc/net/udp"}}""", """
            - shell: python3 {0}
              run: |
                import os, socket
                clients = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(100)]
                for number, client in enumerate(clients):
                    client.settimeout(60)
                    client.sendto(bytes([number]) * 5000, ("127.0.0.1", ${{ job.services.echo.ports[7] }}))
                    assert client.recv(9000) == bytes([number]) * 5000
                print("echoed", file=open(os.environ["TRACE"], "a"))""")
        self.run_it("--share", echo_server(), trace=["echoed"])

    def test_a_port_with_another_protocol_is_refused(self):
        self.job(f"services:\n  db: {server(self.image('tiny'), 'up', 80, '-p 80/sctp')}", "- run: 'true'")
        self.run_it(status=1, has=["the service 'db': the port '80/sctp' cannot be forwarded"])
        self.assert_nothing_left()
