"""A user's commands, and a registry on loopback that has this machine's npm packages."""

import hashlib
import http.server
import json
import os
import platform
import subprocess
import tarfile
import threading
from pathlib import Path

# `cargo xtask dist --test` puts the packages, the examples and a server beside this file.
STAGE = Path(__file__).resolve().parent
ARCH = platform.machine()
NPM_ARCH, DEBIAN_ARCH = {"x86_64": ("x64", "amd64"), "aarch64": ("arm64", "arm64")}[ARCH]


def package(pattern):
    (path,) = STAGE.glob(pattern)
    return path


def run(*words, code=0, env=None, **options):
    """Returns what the command printed. It must exit with `code`."""
    options = {"input": "", "timeout": 300, **options}
    env = {name: str(value) for name, value in {**os.environ, **(env or {})}.items()}
    ended = subprocess.run(words, env=env, text=True, capture_output=True, check=False, **options)
    assert ended.returncode == code, f"{words}: {ended.returncode}\n{ended.stdout}{ended.stderr}"
    return ended.stdout + (ended.stderr if code else "")


def call(server, expression, **options):
    """What server.py, started by the command and arguments of `server`, makes of `expression`."""
    client = {"name": "test", "version": "1"}
    requests = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client},
        "tools/call": {"name": "run", "arguments": {"code": expression}},
    }
    words, pipe = [server["command"], *server["args"]], subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, **options) as process:
        for method, params in requests.items():
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(request), file=process.stdin, flush=True)
            reply = next(it for it in map(json.loads, process.stdout) if it.get("id") == method)
    return "\n".join(block["text"] for block in reply["result"]["content"])


def npm_registry():
    """Starts it, and returns the flag that names it."""
    bodies = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in bodies else 404)
            self.end_headers()
            self.wfile.write(bodies.get(self.path, b"{}"))

        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    url = f"http://127.0.0.1:{server.server_port}"
    for path in STAGE.glob("*.tgz"):
        with tarfile.open(path) as tar:
            manifest = json.load(tar.extractfile("package/package.json"))
        name, version, content = manifest["name"], manifest["version"], path.read_bytes()
        shasum = hashlib.sha1(content).hexdigest()
        manifest["dist"] = {"tarball": f"{url}/{path.name}", "shasum": shasum}
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": {version: manifest}}
        bodies[f"/{name}"], bodies[f"/{path.name}"] = json.dumps(listing).encode(), content
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"--registry={url}"
