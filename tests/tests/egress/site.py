"""A site that speaks HTTP and TLS on one port, and notes each connection in a file.

It is its own upstream proxy too: a CONNECT leads back to this site, and connects to nothing.
"""

import socket
import socketserver
import ssl
import sys
from http.server import BaseHTTPRequestHandler

address, certificate, key, log = sys.argv[1:]
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(certificate, key)


def note(line):
    with open(log, "a") as file:
        print(line, file=file)


class Page(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        is_tls = isinstance(self.connection, ssl.SSLSocket)
        body = b"page over https" if is_tls else b"page over http"
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        serve(self.connection, self.client_address, self.server)
        self.close_connection = True

    def log_request(self, *_):
        note(f"{self.command} {self.path} {self.headers['Proxy-Authorization']}")


def serve(connection, peer, server):
    if connection.recv(1, socket.MSG_PEEK) == b"\x16":
        connection = tls.wrap_socket(connection, server_side=True)
    Page(connection, peer, server)


def accept(*args):
    note("connection")
    serve(*args)


with socketserver.ThreadingTCPServer((address, 0), accept) as listener:
    print(listener.server_address[1], flush=True)
    listener.serve_forever()
