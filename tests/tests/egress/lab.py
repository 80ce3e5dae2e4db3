"""A small internet, in the network and mount namespaces that this is started in.

It notes each DNS query, request and message in the file `log`, in the directory above.
"""

import contextlib
import socket
import socketserver
import ssl
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler

SHARED = "93.184.216.34"
ZONE = {
    "site.test": [SHARED],
    "second.test": [SHARED],
    "a.wild.test": [SHARED],
    "six.test": ["2606:2800:1::1"],
    # Nothing leads to the first two.
    "patchy.test": ["2606:2800:2::1", "93.184.217.1", SHARED],
    "db.corp.test": ["10.1.2.3"],
    "metadata.test": ["169.254.169.254"],
    "loopback.test": ["127.0.0.1"],
    "own.test": ["45.33.0.1"],
    "neighbour.test": ["45.33.0.9"],
}
SET_UP = f"""
ip link set lo up
ip address add 45.33.0.1/24 dev lo
for address in {SHARED} 2606:2800:1::1 10.1.2.3 169.254.169.254; do
    ip route add local $address dev lo
done
echo 'nameserver 127.0.0.1' > ../resolv.conf
mount --bind ../resolv.conf /etc/resolv.conf
"""
A, AAAA, SRV = 1, 28, 33

tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("site.pem", "../site.key")
tls.sni_callback = lambda _socket, name, _context: note(f"hello {name}")


def note(line):
    with open("../log", "a") as file:
        print(line, file=file)


def name_server(request, client, _server):
    query, reply_on = request
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1 : at + 1 + query[at]].decode())
        at += 1 + query[at]
    name, (kind,) = ".".join(labels), struct.unpack_from("!H", query, at + 1)
    note(f"query {name}")
    family = {A: socket.AF_INET, AAAA: socket.AF_INET6}.get(kind)
    addresses = [it for it in ZONE.get(name, []) if family and (":" in it) == (kind == AAAA)]
    records = [socket.inet_pton(family, address) for address in addresses]
    if kind == SRV:
        records = [struct.pack("!HHH", 0, 0, 27017) + b"\x01a\x04wild\x04test\x00"]
    flags = 0x8180 if records or name in ZONE else 0x8183
    reply = query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0) + query[12 : at + 5]
    for data in records:
        reply += struct.pack("!HHHIH", 0xC00C, kind, 1, 60, len(data)) + data
    reply_on.sendto(reply, client)


class Page(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        note(f"request {self.headers['Host']}")
        if self.headers["Upgrade"] == "websocket":
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\n\r\n")
            self.wfile.write(self.rfile.read(4))
            self.close_connection = True
        elif self.path == "/hello":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n")
            self.wfile.write(b"<script>console.log('hello from the page')</script>")
            self.close_connection = True
        else:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\npage")

    def do_CONNECT(self):
        """As the user's own proxy, it leads every name back here."""
        note(f"connect {self.path}")
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        site(self.connection, self.client_address, self.server)
        self.close_connection = True


def site(connection, client, server):
    with contextlib.suppress(OSError):
        if connection.recv(1, socket.MSG_PEEK) == b"\x16":
            connection = tls.wrap_socket(connection, server_side=True)
        Page(connection, client, server)


def greeter(connection, _client, _server):
    """It speaks first, and answers only once the client has closed its side."""
    with contextlib.suppress(OSError):
        connection.sendall(b"220 ready\r\n")
        connection.sendall(connection.makefile("rb").read().upper())


def sink(connection, _client, _server):
    note(f"received {len(connection.makefile('rb').read())}")


class Listener(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True
    request_queue_size = 1024


subprocess.run(["sh", "-ec", SET_UP], check=True)
note("started")
services = {80: site, 443: site, 8080: site, 25: greeter, 9: sink}
servers = [Listener(("::", port), handler) for port, handler in services.items()]
for server in [*servers, socketserver.UDPServer(("127.0.0.1", 53), name_server)]:
    threading.Thread(target=server.serve_forever, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
