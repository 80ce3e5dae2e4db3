"""`origin PORT TOKEN` serves HTTPS to whoever has the token, and `client PORT` times requests to it."""

import json
import os
import socket
import socketserver
import ssl
import sys
import time
from typing import Any

ITEMS = [{"id": n, "url": f"https://api.example.com/repos/items/{n}"} for n in range(16)]
BODY = json.dumps(ITEMS).encode()
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


def origin(port: str, token: str) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("origin.pem", "origin.key")

    def serve(connection: socket.socket, *_: object) -> Any:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = tls.wrap_socket(connection, server_side=True)
        while f"Bearer {token}\r\n".encode() in connection.recv(1 << 16):
            connection.sendall(HEAD % len(BODY) + BODY)

    socketserver.ThreadingTCPServer.allow_reuse_address = True
    socketserver.ThreadingTCPServer(("127.0.0.1", int(port)), serve).serve_forever()


def client(port: str) -> None:
    """For each number that it reads, it prints the milliseconds of that many requests."""
    at, proxy = f"127.0.0.1:{port}", os.environ.get("https_proxy")
    connection = socket.create_connection(("127.0.0.1", int((proxy or at).split(":")[-1])))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if proxy:
        connection.sendall(f"CONNECT {at} HTTP/1.1\r\nHost: {at}\r\n\r\n".encode())
        connection.recv(1 << 16)
    connection = ssl.create_default_context().wrap_socket(connection, server_hostname="127.0.0.1")
    token = os.environ["TOKEN"]
    request = f"GET /items HTTP/1.1\r\nHost: {at}\r\nAuthorization: Bearer {token}\r\n\r\n".encode()

    def timed() -> float:
        start, reply = time.perf_counter(), b""
        connection.sendall(request)
        while not reply.endswith(BODY):
            reply += connection.recv(1 << 16) or sys.exit("the origin did not get its token")
        return (time.perf_counter() - start) * 1e3

    for count in sys.stdin:
        print(json.dumps([timed() for _ in range(int(count))]), flush=True)


if sys.argv[1] == "origin":
    origin(*sys.argv[2:])
else:
    client(*sys.argv[2:])
