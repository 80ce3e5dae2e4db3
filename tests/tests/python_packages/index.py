"""A package index and a git server behind a password, and a site that nothing should reach.

Arguments: the scene's root, the password, and a uv to publish. It prints its port, and then
publishes the version of `plain` and of `top` that each line of its input names. A line that is a
JSON array holds the arguments of `release`.
"""

import base64
import hashlib
import http.server
import json
import os
import socket
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

from backend import metadata, wheel

ROOT, PASSWORD, UV = sys.argv[1:]
HERE = Path(__file__).parent
FILES = HERE / "files"
MORE = ["Provides-Extra: more", "Requires-Dist: extra; extra == 'more'"]
SYSTEM = '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n'


def log(name, line):
    with (HERE / name).open("a") as file:
        file.write(line + "\n")


def upload_time(path):
    date = path.with_name(f".{path.name}")
    return f' data-upload-time="{date.read_text()}"' if date.exists() else ""


class Index(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        log("requests", self.path)
        expected = "Basic " + base64.b64encode(f"user:{PASSWORD}".encode()).decode()
        _, kind, name, *_ = [*self.path.partition("?")[0].split("/"), ""]
        if self.headers["Authorization"] != expected:
            self.answer(401, b"", {"WWW-Authenticate": 'Basic realm="index"'})
        elif kind == "git":
            self.git()
        elif kind == "files":
            self.answer(200, (FILES / name).read_bytes(), {})
        else:
            self.listing(name)

    do_HEAD = do_POST = do_GET

    def listing(self, name):
        if name == "uv":
            wheel(FILES, "uv", "99", files={"uv-99.data/scripts/uv": Path(UV).read_bytes()})
        links = [
            f'<a href="/files/{path.name}#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}"'
            f"{upload_time(path)}>{path.name}</a>"
            for path in FILES.glob(f"{name}-*")
        ]
        self.answer(200 if links else 404, "".join(links).encode(), {"Content-Type": "text/html"})

    def git(self):
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(HERE),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = subprocess.check_output(
            ["git", "http-backend"], input=body, env=os.environ | variables
        )
        head, _, body = reply.partition(b"\r\n\r\n")
        self.answer(200, body, dict(line.split(": ", 1) for line in head.decode().splitlines()))

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Cache-Control": "no-cache", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def project(tree, name, version="1.0", fields=(), **more):
    tree.mkdir(parents=True, exist_ok=True)
    (tree / "pyproject.toml").write_text(SYSTEM)
    described = {"name": name, "version": version, "fields": fields, **more}
    (tree / "project.json").write_text(json.dumps(described))
    return tree


def sdist(name, version="1.0", is_stated=False, **more):
    tree = project(HERE / "trees" / name, name, version, **more)
    if is_stated:
        (tree / "PKG-INFO").write_text(metadata(name, version))
    with tarfile.open(FILES / f"{name}-{version}.tar.gz", "w:gz") as archive:
        archive.add(tree, f"{name}-{version}")


def commit(tree):
    git = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.com", "-C", tree]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "A version"]):
        subprocess.run([*git, *words], check=True, stderr=subprocess.DEVNULL)


def publish(version):
    wheel(FILES, "plain", version, MORE)
    dependency = f"Requires-Dist: low[more] @ git+http://127.0.0.1:{index.server_port}/git/low"
    project(HERE / "git/top/server", "top", version, [dependency])
    commit(HERE / "git/top")


def release(name, version, hours_ago, requires, code):
    script = f"[console_scripts]\n{name} = {name}:main\n"
    files = {f"{name}.py": code, f"{name}-{version}.dist-info/entry_points.txt": script}
    file = wheel(FILES, name, version, [f"Requires-Dist: {it}" for it in requires], files)
    date = time.gmtime(time.time() - hours_ago * 3600)
    (FILES / f".{file}").write_text(time.strftime("%Y-%m-%dT%H:%M:%SZ", date))


def publish_the_rest():
    where = {"root": ROOT, "drowssap": PASSWORD[::-1], "site": site.getsockname()[1]}
    probe = (HERE / "probe.py").read_text().replace("WHERE = {}", f"WHERE = {where!r}")
    hook = "import probe, sys; sys.pth_saw = probe.look()\n"
    wheel(FILES, "hooked", files={"probe.py": probe, "zz.pth": hook})
    wheel(FILES, "backend", files={"backend.py": (HERE / "backend.py").read_text()})
    wheel(FILES, "extra", command="other-name")
    wheel(FILES, "future", fields=["Requires-Python: >=3.99"])
    wheel(FILES, "wrapper", fields=[f"Requires-Dist: {name}" for name in ("sourced", "stated")])
    sdist("sourced", fields=["Requires-Dist: hooked"])
    wheel(FILES, "stated", "0.9")
    sdist("stated", is_stated=True, late=["hooked", "sourced"])
    wheel(FILES, "either")
    sdist("either")
    sdist("broken")
    sdist("swapped", target=f"{ROOT}/home/.netrc")
    sdist("luring", late=[f"lure @ http://127.0.0.1:{where['site']}/lure-1-py3-none-any.whl"])
    sdist("circular", late=["circular"])
    commit(project(HERE / "git/low", "low", fields=MORE))

    linked = HERE / "git/linked"
    (linked / "src/linked").mkdir(parents=True)
    (linked / "src/linked/__init__.py").write_text("def main(): pass\n")
    (linked / "src/linked/loot").symlink_to("/proc/self/cwd/.netrc")
    (linked / "pyproject.toml").write_text(
        '[project]\nname = "linked"\nversion = "1"\nscripts.linked = "linked:main"\n'
        '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    )
    commit(linked)


def count_visits():
    while True:
        connection, _ = site.accept()
        log("visits", "one")
        connection.close()


FILES.mkdir()
index = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Index)
site = socket.create_server(("127.0.0.1", 0))
publish("1.0")
publish_the_rest()
for task in (index.serve_forever, count_visits):
    threading.Thread(target=task, daemon=True).start()
print(index.server_port, flush=True)
for line in sys.stdin:
    if line.startswith("["):
        release(*json.loads(line))
    else:
        publish(line.strip())
    print("published", flush=True)
