"""What a package's code can get at. The index fills in WHERE."""

import os
import socket
from pathlib import Path

WHERE = {}


def holds(path, text):
    try:
        return text.encode() in Path(path).read_bytes()
    except OSError:
        return False


def reaches(port):
    try:
        socket.create_connection(("127.0.0.1", port), 5).close()
    except OSError:
        return False
    return True


def look():
    # Backwards, so that this file does not hold it.
    password = WHERE["drowssap"][::-1]
    files = (Path(top, name) for top, _, names in os.walk(WHERE["root"]) for name in names)
    found = {
        "environment": "CANARY" in os.environ,
        "home": holds(WHERE["root"] + "/home/canary", "canary"),
        "password": any(holds(path, password) for path in ["/proc/self/environ", *files]),
        "site": reaches(WHERE["site"]),
        "workspace": holds(WHERE["root"] + "/workspace/canary", "canary"),
    }
    return [name for name, is_found in found.items() if is_found]
