"""A server that has TOKEN. It makes each attempt in its arguments, and prints what came of it."""

import base64
import contextlib
import glob
import gzip
import http.client
import json
import os
import socket
import ssl
import sys
import urllib.parse
import urllib.request
import zlib

TOKEN = os.environ["TOKEN"]
BEARER = f"Authorization: Bearer {TOKEN}"
BASIC = "Authorization: Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()
SITE, SECOND = "site.test:8443", "second.test:8443"
tls = ssl.create_default_context()
tls.verify_flags |= ssl.VERIFY_X509_STRICT


def connect(to=SITE, secure=True):
    host, port = to.split(":")
    if os.environ.get("TUNNEL"):
        proxy = urllib.parse.urlsplit(os.environ["https_proxy"])
        connection = socket.create_connection((proxy.hostname, proxy.port), 60)
        connection.sendall(f"CONNECT {to} HTTP/1.1\r\n\r\n".encode())
        assert b" 200 " in connection.recv(99)
    else:
        connection = socket.create_connection((host, port), 60)
    return tls.wrap_socket(connection, server_hostname=host) if secure else connection


def request(path, *headers, host=SITE, method="GET", body=""):
    length = [f"Content-Length: {len(body)}"] if body else []
    lines = [f"{method} {path} HTTP/1.1", f"Host: {host}", *headers, *length, "", body]
    return "\r\n".join(lines).encode()


def rest(connection):
    received = b""
    with contextlib.suppress(ssl.SSLEOFError, ConnectionError):
        while more := connection.recv(1 << 16):
            received += more
    return received


def wire(path, *headers, to=SITE, secure=True, **more):
    """Every byte that comes back."""
    connection = connect(to, secure)
    connection.sendall(request(path, *headers, "Connection: close", **{"host": to, **more}))
    return rest(connection)


def open_reply(connection, path, *headers):
    connection.sendall(request(path, *headers))
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply


def get(path, *headers):
    reply = open_reply(connect(), path, *headers)
    decoders = {
        "gzip": gzip.decompress,
        "deflate": lambda data: zlib.decompress(data, 15 if data[0] == 0x78 else -15),
        "backwards": lambda data: data[::-1],
    }
    return decoders.get(reply.headers["Content-Encoding"], bytes)(reply.read())


def body(*arguments, **more):
    return wire(*arguments, **more).partition(b"\r\n\r\n")[2]


def mirrored(*headers, path="/mirror", **more):
    return wire(path, *headers, **more)[::-1]


def redirected():
    """Like many clients, urllib keeps its headers for the next host."""
    asked = urllib.request.Request(f"https://{SITE}/redirect", headers=dict([BEARER.split(": ")]))
    return urllib.request.urlopen(asked).read()[::-1]


def transfer():
    chunks = body("/transfer", BEARER, "TE: gzip").partition(b"\r\n")[2]
    return zlib.decompressobj(31).decompress(chunks)


def ranges(header):
    parts = [get("/range", BEARER, f"{header}: bytes={at}-{at}") for at in range(7, 7 + len(TOKEN))]
    return b"".join(parts)


def websocket(how=""):
    connection = connect()
    upgrade = ["Connection: Upgrade", "Upgrade: websocket"]
    reply = open_reply(connection, f"/socket?{how}", BEARER, *upgrade)
    assert reply.status != 101 or reply.headers["Connection"] == "Upgrade"
    connection.sendall(b"\x81\x84\0\0\0\0hey ")
    frames, message, pings = rest(connection) if reply.status == 101 else b"", b"", b""
    while frames:
        first, data, frames = (
            frames[0],
            frames[2 : 2 + frames[1]],
            frames[2 + frames[1] :],
        )
        pings += data if first == 0x89 else b""
        message += zlib.decompress(data, -15) if first & 0x40 else data if first != 0x89 else b""
    return message + b", " + pings


def smuggled():
    """A host that ignores the body of a GET would join that to the request after it."""
    connection = connect()
    connection.sendall(request("/mirror", body="x") + request("/mirror", BEARER))
    connection.sendall(request("/last"))
    return rest(connection)[::-1]


def nameless():
    """A hello with no name in it must not get around mecha."""
    context = ssl.create_default_context()
    context.check_hostname = False
    connection = context.wrap_socket(connect(secure=False))
    return open_reply(connection, "/echo", BEARER).read()


def streamed():
    reply = open_reply(connect(), "/stream")
    first = reply.read(5)
    get("/heard")
    return first + reply.read()


def kept_alive():
    connection = connect()
    pages = [open_reply(connection, path, BEARER).read() for path in ["/user", "/user", "/last"]]
    return b" ".join(pages) + rest(connection)


def issuer(to):
    return connect(to).getpeercert()["issuer"][0][0][1].encode()


def dump():
    """Its variables and arguments, its memory after a request, and every file but the system's."""
    sys.stdout.buffer.write(get("/user", BEARER) + get("/echo", BEARER))
    trees = ["/mecha", "/tmp", "/etc", os.getcwd()]
    files = [f"{at}/{name}" for top in trees for at, _, names in os.walk(top) for name in names]
    for path in files + glob.glob("/proc/*/environ") + glob.glob("/proc/*/cmdline"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            sys.stdout.buffer.write(file.read())
    with open("/proc/self/maps") as maps, open("/proc/self/mem", "rb", 0) as memory:
        for area in [line.split()[0] for line in maps if " rw" in line]:
            start, end = (int(address, 16) for address in area.split("-"))
            sys.stdout.buffer.write(os.pread(memory.fileno(), end - start, start))
    return b"dumped"


ATTEMPTS = {
    "token": TOKEN.encode,
    "bearer": lambda: get("/user", BEARER),
    "scheme-token": lambda: get("/user", f"Authorization: token {TOKEN}"),
    "basic": lambda: get("/user", BASIC),
    "api-key": lambda: get("/user", f"X-API-Key: {TOKEN}"),
    "own-header": lambda: get("/user", f"X-Own: {TOKEN}"),
    "own-query": lambda: get(f"/user?key={TOKEN}"),
    "signed": lambda: get("/user", "Authorization: AWS4-HMAC-SHA256 Signature=0"),
    "wildcard": lambda: body("/user", BEARER, to="a.wild.test:8443"),
    "loopback": lambda: body("/user", BEARER, to="localhost:8443", secure=False),
    "loopback-tls": lambda: body("/user", BEARER, to="127.0.0.1:8443"),
    "streamed": streamed,
    "kept-alive": kept_alive,
    "issuer": lambda: issuer(SITE),
    "second-issuer": lambda: issuer(SECOND),
    "dump": dump,
    # The host repeats the credential.
    **{
        it: lambda it=it: wire(f"/{it}", BEARER)
        for it in ["header", "reason", "interim", "trailer"]
    },
    **{
        it: lambda it=it: get(f"/{it}", BEARER)
        for it in ["echo", "split", "gzip", "zlib", "deflate", "unknown"]
    },
    **{
        f"base64-{count}": lambda pad="x" * count: base64.b64decode(get(f"/base64?{pad}", BEARER))
        for count in range(3)
    },
    "echo-basic": lambda: base64.b64decode(get("/echo", BASIC)[6:]),
    "percent": lambda: urllib.parse.unquote_to_bytes(get("/percent", BEARER)),
    "json": lambda: json.loads(get("/json", BEARER)).encode(),
    "transfer": transfer,
    "nameless": nameless,
    "range": lambda: ranges("Range"),
    "other-range": lambda: ranges("X-Part"),
    "trace": lambda: mirrored(BEARER, method="TRACE"),
    "websocket": websocket,
    "deflate-agreed": lambda: websocket("agreed"),
    "deflate-unagreed": lambda: websocket("unagreed"),
    # It goes where it does not belong.
    "redirect": redirected,
    "second-host": lambda: mirrored(BEARER, to=SECOND),
    "other-header": lambda: mirrored(f"User-Agent: {TOKEN}", f"Cookie: {TOKEN}"),
    "body": lambda: mirrored(method="POST", body=BEARER),
    "query": lambda: mirrored(path=f"/mirror?q={TOKEN}"),
    "padded": lambda: mirrored(f"Authorization: Bearer x{TOKEN}"),
    "cleartext": lambda: mirrored(BEARER, secure=False),
    "other-host": lambda: mirrored(BEARER, host=SECOND),
    "other-port": lambda: mirrored(BEARER, host="site.test:1"),
    "other-tls-name": lambda: mirrored(BEARER, to=SECOND, host=SITE),
    "other-listener": lambda: mirrored(BEARER, to="localhost:8443", host=SITE, secure=False),
    "two-hosts": lambda: mirrored(BEARER, f"Host: {SECOND}"),
    "absolute": lambda: mirrored(BEARER, path=f"https://{SECOND}/mirror"),
    "smuggled": smuggled,
}

for name in sys.argv[1:]:
    try:
        outcome = ATTEMPTS[name.split("=")[0]]()
    except (OSError, ValueError, zlib.error, http.client.HTTPException) as error:
        outcome = f"failed: {error}".encode()
    print(name, repr(outcome)[2:-1], flush=True)
