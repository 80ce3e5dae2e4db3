"""Searching all that a running server holds."""

import contextlib
import os
from pathlib import Path

CHUNK = 1 << 24
# The files that it has from mecha, and those that it can write.
DIRECTORIES = ["mecha", "tmp", "etc", "dev/shm"]


def descendants(pid):
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in listing.read_text().split():
            yield from descendants(child)
    yield pid


def memory(process):
    with open(process / "mem", "rb", buffering=0) as pages:
        for line in (process / "maps").read_text().splitlines():
            start, end = (int(it, 16) for it in line.split()[0].split("-"))
            for at in range(start, end, CHUNK) if line.split()[1].startswith("rw") else []:
                with contextlib.suppress(OSError):
                    yield os.pread(pages.fileno(), min(CHUNK + 4096, end - at), at)


def files(process):
    for directory in DIRECTORIES:
        for parent, _, names in os.walk(process / "root" / directory):
            for path in (Path(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    yield path.read_bytes() if path.is_file() and not path.is_symlink() else b""


def places(pid, text):
    """Where `text` is, in this process and those below it that are not mecha's own."""
    found = set()
    for process in (Path(f"/proc/{it}") for it in descendants(pid)):
        if (process / "comm").read_text().startswith("mecha"):
            continue
        parts = {"variables": [(process / "environ").read_bytes()], "memory": memory(process)}
        if (process / "root/mecha").exists():
            parts["files"] = files(process)
        for name, chunks in parts.items():
            if any(text.encode() in chunk for chunk in chunks):
                found.add(name)
    return found
