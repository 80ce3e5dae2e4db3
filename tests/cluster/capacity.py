"""The figures of docs/capacity.md."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import issuer
import kube
import team
from client import Client

PEOPLE, SECONDS = 48, 10


def groups(controller, component):
    """The cgroup of each container of a component."""
    root = Path("/sys/fs/cgroup", controller, "kubepods")
    return [next(root.rglob(kube.container_id(pod))) for pod in kube.pods(component).values()]


def working_set(group):
    """What the kubelet holds against the memory limit, in MiB. It includes the kernel's share."""
    inactive = re.search(r"total_inactive_file (\d+)", (group / "memory.stat").read_text())
    return (int((group / "memory.usage_in_bytes").read_text()) - int(inactive[1])) / 2**20


def processes(cgroups):
    """The MiB and CPU seconds of mecha's own processes in these groups."""
    memory = cpu = 0
    for pid in (pid for group in cgroups for pid in (group / "cgroup.procs").read_text().split()):
        process = Path("/proc", pid)
        if (process / "exe").readlink().name == "mecha-run":
            memory += int(re.search(r"Pss: +(\d+)", (process / "smaps_rollup").read_text())[1])
            cpu += sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:13]))
    return memory / 1024, cpu / os.sysconf("SC_CLK_TCK")


def measure(replicas):
    # New pods, in which no other check's servers run.
    team.upgrade(replicas=replicas)
    kube.kubectl("delete", "pods", *kube.pods(), "--grace-period=1")
    team.settle()
    time.sleep(4)
    memory, cpu, proxies = (
        groups("memory", "gateway"),
        groups("cpuacct", "gateway"),
        groups("cpuacct", "proxy"),
    )

    def sample():
        seconds = [
            sum(int((it / "cpuacct.usage").read_text()) for it in its) / 1e9
            for its in [cpu, proxies]
        ]
        return [sum(map(working_set, memory)), *processes(memory), *seconds]

    def call_until(deadline, client):
        count = 0
        while not count or time.monotonic() < deadline:
            assert client.call("memory__read_graph")["entities"] == []
            count += 1
        return count

    clients = [Client(issuer.token(f"capacity-{n}", groups=["remembering"])) for n in range(PEOPLE)]
    idle = sample()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call_until, [0] * PEOPLE, clients))
    before, start = sample(), time.monotonic()
    with ThreadPoolExecutor(PEOPLE) as pool:
        calls = sum(pool.map(call_until, [start + SECONDS] * PEOPLE, clients))
    seconds, after = time.monotonic() - start, sample()
    whole, own = ((after[n] - idle[n]) / PEOPLE for n in [0, 1])
    gateway, pod, proxy = ((after[n] - before[n]) * 1000 / calls for n in [2, 3, 4])
    return {
        "calls per second": f"{calls / seconds:.0f}",
        "CPU per call: gateway": f"{gateway:.2f} ms",
        "CPU per call: server": f"{pod - gateway:.2f} ms",
        "CPU per call: proxy": f"{proxy:.2f} ms",
        "memory of an idle replica": f"{idle[0] / replicas:.0f} MiB",
        "memory per person, with the server": f"{whole:.1f} MiB",
        "of that, mecha's processes": f"{own:.1f} MiB",
    }


def capacity():
    """Calls per second and memory, with one replica and with three."""
    one, three = measure(1), measure(3)
    rows = [f"| {name} | {one[name]} | {three[name]} |" for name in one]
    head = [
        f"{PEOPLE} people, {os.cpu_count()} cores",
        "| | 1 replica | 3 replicas |",
        "|---|---|---|",
    ]
    return "\n".join(head + rows)
