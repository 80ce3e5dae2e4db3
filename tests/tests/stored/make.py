"""Has a release of mecha-run store each of its formats, and keeps what it wrote.

    unshare --map-root-user python3 make.py MECHA_RUN DIRECTORY

c15b12a/ was made so from a release build of that commit, on Debian 12 with npm and uv on PATH.
Never edit or remake it: for a later release, add a directory. Each fixture has the files that are
new on a `machine.py` after its function here has run, byte for byte and with their modes. Only the
files that uv puts into every venv are left out.
"""

import base64
import gzip
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from machine import BUS, ORIGIN

HERE = Path(__file__).absolute().parent
UVS_OWN = re.compile(r"/venv/(.*activate.*|.*pydoc\.bat|.*_virtualenv\..*|CACHEDIR\.TAG)$")
LOCAL, NPX, UVX = "python3 server.py", "npx -y @ada/notes@latest", "uvx notes"
GRANTS = "--ro docs --rw out --hide private --allow-host example.com --env NOTES_KEY"
CONFIG = f"""[servers.local]
command = "python3"
args = ["server.py"]
env = {{ NOTES_KEY = {{ env = "NOTES_KEY" }} }}
sandbox = {{ ro = ["docs"], rw = ["out"], hide = ["private"], allow_hosts = ["example.com"] }}

[servers.npx]
command = "npx"
args = ["-y", "@ada/notes@latest"]

[servers.uvx]
command = "uvx"
args = ["notes"]

[servers.remote]
url = "{ORIGIN}/public"
headers = {{ X-Key = {{ env = "NOTES_KEY" }} }}
"""
# That release ran npx itself behind a shell, so the server needed the registry.
WRAPPED = f"""[servers.wrapped]
command = "sh"
args = ["-c", "{NPX}"]
env = {{ npm_config_registry = "{ORIGIN}/", npm_config_noproxy = "none" }}
sandbox = {{ allow_hosts = ["localhost:8000"] }}
"""
CLIENTS = {
    "home/.claude.json": '{\r\n\t"theme": "dark",\r\n\t"mcpServers": {"user": {"command": "npx", '
    '"args": ["-y", "@ada/notes@latest", "/srv/workspace/out"], "env": {"LOG": "warn"}}}\r\n}',
    "home/.codex/config.toml": '# Ada\'s\n[mcp_servers.codex]\ncommand = "uvx"\nargs = ["notes"]\n',
    "workspace/.mcp.json": '{"mcpServers": {"project": {"command": "python3", '
    '"args": ["server.py"]}}}\n',
}


class Machine:
    def __init__(self, root):
        self.root = root
        unshare = ["unshare", "--net", "--mount", "/usr/bin/python3", "-B", HERE / "machine.py"]
        words = [*unshare, root, sys.argv[1], shutil.which("uv"), "keyring"]
        self.process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdout.readline() == b"ready\n"
        self.env = {"HOME": "/srv/home", "NOTES_KEY": "key-0123456789", "BROWSER": "/srv/browser"}
        self.env["PATH"] = f"/srv/bin:{Path(shutil.which('npm')).parent}:/usr/bin:/bin"
        self.env["DOCKER_HOST"] = "unix:///srv/no-engine"
        self.write("browser", '#!/bin/sh\nexec curl -sL "$1"\n').chmod(0o755)
        self.publish("1.0.0")
        self.before = set(root.rglob("*"))

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def inside(self, words):
        return f"nsenter --net --mount -t {self.process.pid} env -C /srv/workspace".split() + words

    def run(self, line):
        words = self.inside(line.split() if isinstance(line, str) else line)
        return subprocess.check_output(words, env=self.env, stdin=subprocess.DEVNULL, text=True)

    def note_as_client(self, args, text):
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {}}
        call = {"name": "note", "arguments": {"text": text}}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(self.inside(["mecha-run", *args]), env=self.env, **pipes) as serve:
            for method, params in {"initialize": hello, "tools/call": call}.items():
                request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
                print(json.dumps(request), file=serve.stdin, flush=True)
                assert "result" in next(it for it in map(json.loads, serve.stdout) if "id" in it)

    def note(self, tool, text, target):
        self.run(f'mecha-run call {tool} {{"text":"{text}"}} {target}')

    def publish(self, version):
        self.publish_npm("number", version, {"index.js": f"module.exports = '{version}'\n"})
        program = {"server.cjs": (HERE / "server.cjs").read_text()}
        more = {"bin": {"notes": "server.cjs"}, "dependencies": {"number": version}}
        self.publish_npm("@ada/notes", version, program, **more)
        self.publish_wheel("number", version, {"number.py": f"VERSION = '{version}'\n"}, "")
        code = (HERE / "server.py").read_text()
        files = {
            "notes.py": code.replace('VERSION = "local"', "from number import VERSION"),
            f"notes-{version}.dist-info/entry_points.txt": "[console_scripts]\nnotes=notes:main\n",
        }
        self.publish_wheel("notes", version, files, f"Requires-Dist: number=={version}\n")

    def publish_npm(self, name, version, files, **more):
        manifest, packed = {"name": name, "version": version, **more}, io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for member, text in {**files, "package.json": json.dumps(manifest)}.items():
                entry = tarfile.TarInfo(f"package/{member}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        tarball, place = gzip.compress(packed.getvalue(), mtime=0), f"files/{name}-{version}.tgz"
        self.write(f"registry/{place}", tarball)
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()
        manifest["dist"] = {"tarball": f"{ORIGIN}/{place}", "integrity": integrity}
        index = self.root / "registry" / name
        known = json.loads(index.read_text()) if index.exists() else {"versions": {}, "time": {}}
        known["versions"][version], known["time"][version] = manifest, "2020-01-01T00:00:00Z"
        self.write(index, json.dumps({**known, "name": name, "dist-tags": {"latest": version}}))

    def publish_wheel(self, name, version, files, needs):
        info, packed = f"{name}-{version}.dist-info", io.BytesIO()
        metadata = f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n{needs}"
        wheel = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        files = {**files, f"{info}/METADATA": metadata, f"{info}/WHEEL": wheel}
        files[f"{info}/RECORD"] = "".join(f"{it},,\n" for it in [*files, f"{info}/RECORD"])
        with zipfile.ZipFile(packed, "w") as archive:
            for member, text in files.items():
                archive.writestr(zipfile.ZipInfo(member), text, zipfile.ZIP_DEFLATED)
        file = f"{name}-{version}-py3-none-any.whl"
        self.write(f"registry/files/{file}", packed.getvalue())
        index = self.root / "registry/simple" / name
        link = f'<a href="/files/{file}#sha256={hashlib.sha256(packed.getvalue()).hexdigest()}" '
        link += f'data-upload-time="2020-01-01T00:00:00Z">{file}</a>\n'
        self.write(index, (index.read_text() if index.exists() else "") + link)

    def new_files(self, *places):
        paths = {path for place in places for path in (self.root / place).rglob("*")}
        paths |= {self.root / place for place in places}
        new = (path for path in sorted(paths - self.before) if not UVS_OWN.search(str(path)))
        return {str(path.relative_to(self.root)): describe(path) for path in new}


def describe(path):
    if path.is_symlink():
        return {"link": os.readlink(path)}
    mode = {"mode": f"{path.stat().st_mode & 0o7777:o}"}
    if path.is_dir():
        return mode
    try:
        return {**mode, "text": path.read_bytes().decode()}
    except UnicodeDecodeError:
        return {**mode, "base64": base64.b64encode(path.read_bytes()).decode()}


def registry(machine):
    """Not mecha's: the packages that the others were made with, and a later version of each."""
    machine.publish("2.0.0")
    machine.before.clear()
    return machine.new_files("registry")


def lock(machine):
    machine.write("workspace/mecha.toml", CONFIG)
    machine.write("workspace/wrapped.toml", WRAPPED)
    for name in ("mecha", "wrapped"):
        machine.run(f"mecha-run pin --config {name}.toml")
    return machine.new_files("workspace")


def trust(machine):
    machine.write("workspace/mecha.toml", CONFIG.partition("\n\n")[0])
    machine.run("mecha-run pin --config mecha.toml")
    machine.run("mecha-run trust")
    return machine.new_files("workspace", "home/.local/state")


def pins(machine):
    for target in (f"{GRANTS} -- {LOCAL}", f"-- {NPX}", f"-- {UVX}", f"--url {ORIGIN}/public"):
        machine.run(f"mecha-run pin {target}")
    return machine.new_files("home/.local/state")


def packages(machine):
    for line in (NPX, UVX):
        machine.run(f"mecha-run prepare -- {line}")
    return machine.new_files("home/.cache")


def homes(machine):
    machine.write("workspace/mecha.toml", CONFIG)
    machine.write("home/.config/mecha/mecha.toml", CONFIG.partition("\nenv")[0])
    for name, line in {"local": LOCAL, "npx": NPX, "uvx": UVX}.items():
        machine.note("note", f"bare-{name}", f"-- {line}")
        machine.note(f"{name}__note", f"project-{name}", "--config mecha.toml")
    machine.note("local__note", "user", "")
    machine.note("note", "no-workspace", f"--no-workspace -- {NPX}")
    machine.note("named__note", "named", f"--name named -- {LOCAL}")
    return machine.new_files("workspace", "home/.config", "home/.local/share")


def protect(machine):
    for name, text in CLIENTS.items():
        machine.write(name, text)
        machine.write(f"original/{name}", text)
    machine.run("mecha-run protect --yes --pin")
    for name, entry in zip(CLIENTS, ("user", "codex", "project")):
        args = re.search(r'\[\s*"serve".*?\]', (machine.root / name).read_text(), re.DOTALL)
        machine.note_as_client(json.loads(args[0]), entry)
    return machine.new_files("original", "workspace", "home/.local", "home/.codex", *CLIENTS)


def login(machine):
    machine.run(f"env MECHA_TOKEN_STORE=file mecha-run login --url {ORIGIN}/private")
    return machine.new_files("home")


def keyring(machine):
    """With the item, as `secret-tool` shows it."""
    machine.env["DBUS_SESSION_BUS_ADDRESS"] = BUS
    machine.run(f"mecha-run login --url {ORIGIN}/private")
    machine.write("item", machine.run(["sh", "-c", "secret-tool search service mecha 2>&1"]))
    return machine.new_files("home", "item")


def token(machine):
    machine.write("printed", machine.run("mecha-run token"))
    return machine.new_files("home", "printed")


for make in (registry, lock, trust, pins, packages, homes, protect, login, keyring, token):
    with tempfile.TemporaryDirectory() as directory:
        machine = Machine(Path(directory))
        try:
            files = make(machine)
        finally:
            machine.process.communicate()
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(file)}" for name, file in files.items())
    Path(sys.argv[2], f"{make.__name__}.json").write_text(f"{{\n{lines}\n}}\n")
