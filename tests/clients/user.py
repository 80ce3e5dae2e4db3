"""A user with a throwaway home, one project, and the server installed."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from model import Model

TIMEOUT = 180
# The XDG base directories that this user has moved.
MOVED = ["data", "state", "cache"]


class User:
    def __init__(self, root):
        # The clients report to their makers, and must find no way to.
        if os.geteuid() == 0 or [name for _, name in socket.if_nameindex()] != ["lo"]:
            sys.exit("run `cargo xtask clients`: it leaves root and the network first")
        self.home, self.model, self.secret = root / "home", Model(), secrets.token_hex(16)
        self.project, self.records = self.home / "work/project", self.home / "records"
        self.breaker, self.server = self.project / "break", root / "bin/probe"
        for directory in self.project / "sub", self.records, root / "tmp":
            directory.mkdir(parents=True)
        source = Path(__file__).with_name("server.py").read_text()
        values = {"SECRET": self.secret, "RECORDS": self.records, "BREAK": self.breaker}
        for name, value in values.items():
            source = source.replace(f"@{name}@", str(value))
        self.write(self.server, f"#!{sys.executable}\n{source}").chmod(0o755)
        self.env = {"HOME": str(self.home), "TMPDIR": str(root / "tmp"), "NO_COLOR": "1"}
        self.env |= {"PATH": f"{Path(__file__).resolve().parent}:{os.environ['PATH']}"}
        self.env |= {"DOCKER_HOST": f"unix://{root}/no-engine"}
        self.env |= {f"XDG_{it.upper()}_HOME": str(self.home / it) for it in MOVED}
        self.run("git", "init", "--quiet")

    def write(self, path, content):
        """A relative path is in the home. What is no string is written as JSON."""
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        return path

    def entry(self, name, *args, **keys):
        return {"command": str(self.server), "args": [name, *args], **keys}

    def run(self, *words, cwd=None):
        """The exit code, and all that was printed."""
        # A file, since a client's daemon would keep a pipe open.
        with tempfile.TemporaryFile("w+") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            try:
                code = subprocess.call(
                    words, cwd=cwd or self.project, env=self.env, timeout=TIMEOUT, **streams
                )
            except subprocess.TimeoutExpired:
                code = None
            output.seek(0)
            return code, output.read()

    def take_records(self):
        """The arguments of each server that ran unconfined since the last time, by its name."""
        found = {path.name: json.loads(path.read_text()) for path in self.records.iterdir()}
        for name in found:
            (self.records / name).unlink()
        return found
