"""Starts the browser in the arguments, and prints what a page's renderer has of its own."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path


def state(process):
    status = (process / "status").read_text()
    return {
        **{name: os.readlink(process / "ns" / name) for name in ["user", "pid", "net"]},
        "root": os.readlink(process / "root"),
        "seccomp": status.split("Seccomp_filters:")[1].split()[0],
    }


def renderers():
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if b"--type=renderer" in (process / "cmdline").read_bytes():
                yield state(process)


flags = ["--headless", "--enable-logging=stderr", "--remote-debugging-port=0"]
command = ["timeout", "120", *sys.argv[1:], *flags, "https://site.test/hello"]
browser = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
# Once the page's script has run, its renderer has entered all that it will.
next(line for line in browser.stderr if b'"hello from the page"' in line)
own = state(Path("/proc/self"))
theirs = list(renderers())
print("own:", *(key for key in own if any(it[key] != own[key] for it in theirs)))
