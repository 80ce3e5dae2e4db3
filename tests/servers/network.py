"""The hosts that the servers reach: a mock of each web API under its real name, and databases."""

import base64
import contextlib
import json
import os
import socket
import socketserver
import ssl
import subprocess
import sys
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler

# `cargo xtask servers` routes these to loopback, and mounts ./hosts as /etc/hosts.
PUBLIC, PRIVATE = "93.184.216.34", "10.1.2.3"
# For each, the script that starts it, and the one that stores the mark.
DATABASES = {
    "postgres": (
        """initdb --no-sync -U app pg && echo 'host all all all trust' > pg/pg_hba.conf &&
        exec postgres -D pg -h '*' -k '' -F""",
        """psql -h 127.0.0.1 -U app -c "create table notes as select '$MARK' as body" postgres""",
    ),
    "redis": (
        "exec redis-server --protected-mode no --save ''",
        "redis-cli set note $MARK | grep OK",
    ),
    "mysql": (
        """my="mysqld --no-defaults --datadir=$PWD/my --socket=$PWD/my.sock --mysqlx=off
            --innodb-flush-method=nosync --skip-name-resolve --skip-log-bin"
        printf 'create user app;\\ngrant all on *.* to app;' > my.sql
        $my --initialize-insecure && exec $my --init-file=$PWD/my.sql""",
        """echo "create database app; create table app.notes as select '$MARK' as body" |
        mysql --no-defaults -h 127.0.0.1 -u app""",
    ),
}


class Api(BaseHTTPRequestHandler):
    """Answers from the cases' `api` tables, and only to a request with the case's token."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        url, routes = self.headers["Host"] + self.path, self.server.routes
        route = max((it for it in routes if url.startswith(it)), key=len, default=None)
        reply, token = routes.get(route, ("{}", ""))
        scheme, _, credential = self.headers.get("Authorization", "").partition(" ")
        basic = base64.b64decode(credential) if scheme == "Basic" else ""
        is_allowed = token in f"{self.path}{self.headers}{basic}"
        status = 404 if not route else 200 if is_allowed else 401
        if status != 200:
            reply = "{}"
        elif reply[:4] == "mcp:":
            status, reply = remote_server(body, reply[4:])
        content = reply if isinstance(reply, bytes) else reply.encode()
        self.server.log.append(f"{self.command} {url} {status}")
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if reply[:1] == "<" else "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


def remote_server(body, text):
    """An MCP server over Streamable HTTP whose one tool gives this text."""
    request = json.loads(body or "{}")
    if "id" not in request:
        return (202 if body else 405), ""
    info = {"name": "remote", "version": "1"}
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": info,
        },
        "tools/list": {"tools": [{"name": "status", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": text}]},
    }
    result, unknown = results.get(request["method"]), {"code": -32601, "message": "unknown"}
    outcome = {"result": result} if result else {"error": unknown}
    return 200, json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome})


def registry(store, package):
    """The routes by which npm installs one version of a package that was fetched into `store`."""
    name, version = package.split("@")
    archive, url = store / f"{name}-{version}.tgz", f"registry.npmjs.org/{name}"
    with tarfile.open(archive) as files:
        manifest = json.load(files.extractfile("package/package.json"))
    manifest["dist"] = {"tarball": f"https://{url}/-/{archive.name}"}
    listing = {"name": name, "dist-tags": {"latest": version}, "versions": {version: manifest}}
    return {url: json.dumps(listing), f"{url}/-/": archive.read_bytes()}


def serve(connection, client, server):
    with contextlib.suppress(OSError):
        if connection.recv(1, socket.MSG_PEEK) == b"\x16":
            connection = server.tls.wrap_socket(connection, server_side=True)
        Api(connection, client, server)


def certify(root, names):
    """Makes a CA, and a certificate from it for all of the names."""
    new = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-days",
        "2",
    ]
    ca = [
        "-subj",
        "/CN=ca",
        "-keyout",
        "ca.key",
        "-out",
        "ca.pem",
        "-addext",
        "keyUsage=keyCertSign",
    ]
    leaf = [
        "-subj",
        "/CN=api",
        "-keyout",
        "api.key",
        "-out",
        "api.pem",
        "-CA",
        "ca.pem",
        "-CAkey",
        "ca.key",
    ]
    leaf += ["-addext", "basicConstraints=CA:FALSE"]
    leaf += ["-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)]
    for words in ca, leaf:
        subprocess.run(new + words, cwd=root, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(root / "api.pem", root / "api.key")
    return tls


def start_database(root, name, mark):
    """It ends with the PID namespace."""
    start, fill = DATABASES[name]
    options = {"shell": True, "cwd": root, "env": os.environ | {"MARK": mark}}
    options |= {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(start, **options)
    while subprocess.call(fill, **options):
        if process.poll() is not None:
            sys.exit(f"{name} did not start")
        time.sleep(0.2)


def start(root, store, cases, values):
    """Returns the variables that name the CA, and the list of requests so far."""
    # Servers report to their makers, and must find no way to.
    if os.geteuid() == 0 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("run `cargo xtask servers`: it leaves root and the network first")
    routes = {}
    for case in cases:
        token = values["TOKEN"] if values["TOKEN"] in repr(case) else ""
        routes |= {url: (reply, token) for url, reply in case.api.items()}
        for package in case.downloads:
            case.open |= registry(store, package)
        routes |= {url: (reply, "") for url, reply in case.open.items()}
    places = {url.split("/")[0].partition(":")[::2] for url in routes}
    names = {name for name, _ in places} - {"localhost"} | {"db.corp.example"}
    lines = [f"{PRIVATE if '.corp.' in name else PUBLIC} {name}\n" for name in names]
    (root / "hosts").write_text("127.0.0.1 localhost\n" + "".join(lines))
    tls, log = certify(root, names), []
    for port in {80, 443} | {int(port) for _, port in places if port}:
        server = socketserver.ThreadingTCPServer(("0.0.0.0", port), serve)
        server.daemon_threads, server.routes, server.tls, server.log = True, routes, tls, log
        threading.Thread(target=server.serve_forever, daemon=True).start()
    for name in {case.database for case in cases} - {None}:
        start_database(root, name, values["MARK"])
    variables = "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"
    return dict.fromkeys(variables, str(root / "ca.pem")), log
