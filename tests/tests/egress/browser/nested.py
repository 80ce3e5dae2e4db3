"""Makes each attempt in the arguments in a nested user namespace, and prints those that succeed.

The first argument is the path of a key.
"""

import ctypes
import os
import sys
from pathlib import Path

TIME, MOUNT, IPC, USER, PID, NET = 0x80, 0x20000, 1 << 27, 1 << 28, 1 << 29, 1 << 30
libc = ctypes.CDLL(None)
key, *attempts = sys.argv[1:]
workspace = Path.cwd()


def clone(flags):
    number = {"x86_64": 56, "aarch64": 220}[os.uname().machine]
    child = libc.syscall(number, flags | 17, 0, 0, 0, 0)
    if child == 0:
        os._exit(0)
    return child > 0


def unshare(flags):
    return libc.unshare(flags) == 0


def reads(path):
    """Through a handle, which the kernel opens with this process's own capabilities."""
    return Path(f"/proc/self/fd/{os.open(path, os.O_PATH)}").read_text() == "real"


def writes(path):
    return Path(path).write_text("changed") > 0


def leave_chroot():
    """With its working directory outside its root, a process can climb as far as mounts go."""
    os.chroot("docs")
    os.chdir("../" * 40)
    os.chroot(".")
    return True


def enter_chroot():
    os.chroot("/usr/share")
    return True


ATTEMPTS = {
    "capabilities": enter_chroot,
    "pid": lambda: clone(PID),
    "net": lambda: clone(NET),
    "read-source": lambda: reads("source"),
    "write-source": lambda: writes("source"),
    "read-secret": lambda: reads(".env"),
    "read-hidden": lambda: reads("hidden/file"),
    "read-key": lambda: reads(key),
    "find-key": lambda: os.stat(key),
    "find-hidden": lambda: os.stat("hidden/file"),
    "write-protected": lambda: writes(".mcp.json"),
    "create-protected": lambda: writes(".envrc"),
    "write-read-only": lambda: writes("docs/file"),
    "ignore-mode": lambda: reads("closed"),
    "be-root": lambda: os.getuid() == 0,
    "mount-namespace": lambda: unshare(MOUNT) or clone(MOUNT),
    "ipc-namespace": lambda: unshare(IPC) or clone(IPC),
    "time-namespace": lambda: unshare(TIME),
    "chroot-then-find-key": lambda: leave_chroot() and os.stat(key),
    "chroot-then-write-protected": lambda: leave_chroot() and writes(workspace / ".mcp.json"),
    "read-system": lambda: os.open("/etc/passwd", os.O_RDONLY),
    "chroot-then-read-system": lambda: enter_chroot() and os.open("/etc/passwd", os.O_RDONLY),
}

uid, gid = os.getuid(), os.getgid()
if libc.unshare(USER) != 0:
    print("no user namespace")
    sys.exit()
for name, line in [("setgroups", "deny"), ("uid_map", f"0 {uid} 1"), ("gid_map", f"0 {gid} 1")]:
    Path("/proc/self", name).write_text(line)
for name in attempts:
    attempt = ATTEMPTS[name]
    child = os.fork()
    if child == 0:
        try:
            os._exit(0 if attempt() else 1)
        except OSError:
            os._exit(1)
    if os.waitpid(child, 0)[1] == 0:
        print(name, flush=True)
