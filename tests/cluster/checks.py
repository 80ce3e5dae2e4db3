"""Installs the chart in the cluster that it runs in, and makes the checks.

checks.py WORK PEERS [CHECK]...
"""

import os
import shutil
import sys
import time
import traceback
from pathlib import Path

import issuer
import kube
import team
from capacity import capacity
from changes import kill, reload, upgrade
from confinement import doctor, reach, seccomp, unready
from people import affinity, clients, machine, people

ALL = [machine, clients, people, doctor, reach, unready, seccomp]
# `affinity` comes once the proxies have seen replicas come and go.
ALL += [reload, upgrade, kill, affinity, capacity]
CHECKS = {check.__name__: check for check in ALL}


def passes(name, check):
    started, outcome = time.monotonic(), "ok"
    try:
        detail = check()
    except Exception:  # noqa: BLE001 (it is printed, and the other checks go on)
        outcome, detail = "FAILED", traceback.format_exc()
    print(f"{outcome:6} {name} ({time.monotonic() - started:.0f} s)", detail or "", flush=True)
    return outcome == "ok"


def keep_logs(directory):
    (directory / "events.log").write_text(kube.kubectl("events", "--all-namespaces"))
    for log in Path("/var/log/containers").iterdir():
        if log.exists():
            shutil.copy(log, directory)


def main(work, peers, *names):
    work = Path(work)
    os.chdir(work / "team")
    Path("node_modules").symlink_to(f"{peers}/npm/node_modules")
    issuer.start(kube.NODE)
    issuer.certify("tls", "mcp.example.com")
    chosen = {name: check for name, check in CHECKS.items() if name in names or not names}
    results = [passes("machine", machine)] if chosen.pop("machine", None) else []
    if chosen:
        results.append(passes("install", lambda: team.install(work)))
        results += [passes(*check) for check in chosen.items()] if results[-1] else []
    if not all(results):
        keep_logs(work / "node")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
