"""An API that takes only the token in its argument, and repeats what it gets in many ways.

It speaks TLS and plain HTTP on one port, of every address in the lab. It also stands in for the
user's own proxy. `/mirror` answers backwards, so it shows what arrived whatever mecha replaces.
"""

import base64
import contextlib
import gzip
import json
import socket
import socketserver
import ssl
import sys
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

REAL = sys.argv[1]
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("site.pem", "../site.key")
tls.set_alpn_protocols(["http/1.1"])
heard = threading.Semaphore(0)


def raw_deflate(data):
    deflate = zlib.compressobj(wbits=-15)
    return deflate.compress(data) + deflate.flush()


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


class Api(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, body, *headers, status="200 OK"):
        head = [f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", *headers, "", ""]
        self.wfile.write("\r\n".join(head).encode() + body)

    def start_chunks(self, encoding="chunked"):
        self.wfile.write(f"HTTP/1.1 200 OK\r\nTransfer-Encoding: {encoding}\r\n\r\n".encode())

    def do_CONNECT(self):
        with open("../log", "a") as log:
            print("connect", self.path, file=log)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        serve(self.connection, self.client_address, self.server)
        self.close_connection = True

    def do_TRACE(self):
        self.reply(str(self.headers).encode()[::-1])

    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        said = (self.headers["Authorization"] or "").encode()
        text = said.decode()
        match url.path[1:]:
            case "user":
                basic = base64.b64encode(f"me:{REAL}".encode()).decode()
                is_valid = (
                    text in (f"Bearer {REAL}", f"token {REAL}", f"Basic {basic}")
                    or REAL in (self.headers["X-Api-Key"], self.headers["X-Own"])
                    or parse_qs(url.query).get("key") == [REAL]
                )
                self.reply(b"welcome" if is_valid else b"denied")
            case "mirror":
                self.reply(f"{self.path} {self.headers} {body}".encode()[::-1])
            case "redirect":
                self.reply(b"", "Location: https://second.test:8443/mirror", status="307 Go")
            case "echo":
                self.reply(said)
            case "header":
                self.reply(b"", f"X-Seen: {text}", f"X-{text.split()[1]}: seen")
            case "reason":
                self.reply(b"", status=f"401 {text}")
            case "interim":
                self.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: %s\r\n\r\n" % said)
                self.reply(b"")
            case "trailer":
                self.start_chunks()
                self.wfile.write(b"1;seen=%s\r\na\r\n0\r\nX-Seen: %s\r\n\r\n" % (said, said))
            case "split":
                self.start_chunks()
                for at in range(0, len(said), 3):
                    self.wfile.write(chunk(said[at : at + 3]))
                    time.sleep(0.002)
                self.wfile.write(chunk(b""))
            case "percent":
                self.reply("".join(f"%{byte:02x}" for byte in said).encode())
            case "json":
                self.reply(
                    json.dumps(text).replace("_", "\\u005f").replace("e", "\\u0065").encode()
                )
            case "base64":
                self.reply(base64.b64encode(url.query.encode() + said))
            case "gzip":
                self.reply(gzip.compress(said * 9), "Content-Encoding: gzip")
            case "zlib":
                self.reply(zlib.compress(said * 9), "Content-Encoding: deflate")
            case "deflate":
                self.reply(raw_deflate(said * 9), "Content-Encoding: deflate")
            case "unknown":
                self.reply(said[::-1], "Content-Encoding: backwards")
            case "transfer":
                self.start_chunks("gzip, chunked")
                self.wfile.write(chunk(gzip.compress(said * 9)) + chunk(b""))
            case "range":
                # Also by a header that mecha does not know.
                if wanted := self.headers["Range"] or self.headers["X-Part"]:
                    at = int(wanted.split("-")[1])
                    part = f"Content-Range: bytes {at}-{at}/{len(said)}"
                    self.reply(said[at : at + 1], part, status="206 Part")
                else:
                    self.reply(said)
            case "stream":
                # The second piece waits until the client says that it has the first.
                self.start_chunks()
                self.wfile.write(chunk(b"first"))
                heard.acquire()
                self.wfile.write(chunk(b" second") + chunk(b""))
            case "heard":
                heard.release()
                self.reply(b"")
            case "last":
                self.reply(b"bye")
                self.close_connection = True
            case "socket":
                self.websocket(said, url.query)

    def websocket(self, said, how):
        extensions = "" if how != "agreed" else "Sec-WebSocket-Extensions: permessage-deflate\r\n"
        head = f"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n{extensions}\r\n"
        self.wfile.write(head.encode())
        sent = self.rfile.read(10)[6:]
        frames = [
            (0x01, sent + said[:20]),
            (0x89, said),
            (0x00, said[20:30]),
            (0x80, said[30:]),
        ]
        for first, data in [(0xC1, raw_deflate(said * 9))] if how else frames:
            self.wfile.write(bytes([first, len(data)]) + data)
        self.close_connection = True

    do_POST = do_GET


def serve(connection, client, server):
    with contextlib.suppress(OSError):
        if connection.recv(1, socket.MSG_PEEK) == b"\x16":
            connection = tls.wrap_socket(connection, server_side=True)
        Api(connection, client, server)


class Listener(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True


threading.Thread(target=Listener(("::", 8443), serve).serve_forever, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
