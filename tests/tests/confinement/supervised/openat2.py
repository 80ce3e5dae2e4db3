"""Calls openat2 in the way that the argument names, and prints each result."""

import ctypes
import errno
import itertools
import os
import struct
import sys
import threading
from os import (
    O_CREAT,
    O_DIRECTORY,
    O_EXCL,
    O_NOFOLLOW,
    O_PATH,
    O_RDONLY,
    O_TMPFILE,
    O_WRONLY,
)

libc = ctypes.CDLL(None, use_errno=True)
NO_XDEV, NO_MAGICLINKS, NO_SYMLINKS, BENEATH, IN_ROOT = 1, 2, 4, 8, 16
TOP = os.getcwd()


def call(base, path, how, size):
    fd = libc.syscall(437, base, path.encode(), how, ctypes.c_size_t(size))
    if fd < 0:
        raise OSError(ctypes.get_errno(), "")
    return fd


def openat2(base, path, flags, resolve, mode=None):
    if mode is None:
        mode = 0o640 if flags & O_CREAT or flags & O_TMPFILE == O_TMPFILE else 0
    return call(base, path, struct.pack("3Q", flags, mode, resolve), 24)


def outcome(attempt, *arguments):
    try:
        fd = attempt(*arguments)
    except BlockingIOError:
        # A rename or a mount anywhere on the machine raced with a `..`.
        return outcome(attempt, *arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    path, status = os.readlink(f"/proc/self/fd/{fd}"), os.fstat(fd)
    os.close(fd)
    if status.st_size == 0 and status.st_nlink:
        os.unlink(path)
    return f"{path.partition('#')[0]} {status.st_mode:o}"


def combinations():
    os.umask(0o022)
    os.makedirs("a/base/dir")
    os.chdir("a")
    for name in ["outside", "base/file", "base/dir/inner"]:
        with open(name, "w") as file:
            file.write("text")
    links = {
        "link": "file",
        "chain": "down/../link",
        "down": "dir/",
        "up": "..",
        "absolute": f"{TOP}/a/base/file",
        "rooted": "/dir/inner",
        "dangling": "dir/new",
        "escaping": "../new",
        "loop": "loop",
    }
    for name, target in links.items():
        os.symlink(target, f"base/{name}")
    base = os.open("base", O_RDONLY)
    names = [*links, "file", "dir", "new", ".", "..", "down/inner", "down/new", "up/outside"]
    paths = ["", "//dir/inner", *(name + end for name in names for end in ["", "/", "/.."])]
    flag_sets = [O_RDONLY, O_NOFOLLOW, O_PATH, O_PATH | O_DIRECTORY | O_NOFOLLOW]
    flag_sets += [O_WRONLY | it for it in [O_CREAT, O_CREAT | O_EXCL, O_CREAT | O_NOFOLLOW]]
    flag_sets += [O_WRONLY | O_TMPFILE]
    limits = [0, NO_MAGICLINKS, NO_SYMLINKS, BENEATH, IN_ROOT, IN_ROOT | NO_XDEV]
    for case in itertools.product(paths, flag_sets, limits):
        print(case, outcome(openat2, base, *case))

    magic = f"self/fd/{base}/file"
    root, proc = os.open("/", O_PATH), os.open("/proc", O_PATH)
    for limit in [*limits, NO_XDEV]:
        print(limit, outcome(openat2, proc, magic, O_RDONLY, limit))
        print(limit, outcome(openat2, root, f"proc/{magic}", O_RDONLY, limit))
    print(os.read(openat2(proc, "self/stat", O_RDONLY, BENEATH), 99).split()[1])

    invalid = [(1 << 40, 0, 0), (0, 1 << 20, 0), (0, BENEATH | IN_ROOT, 0), (0, 0, 0o600)]
    for case in [*invalid, (O_PATH | O_WRONLY, 0, 0), (O_CREAT, 0, 0o10000)]:
        print(case, outcome(openat2, base, "file", *case))
    for how, size in [(bytes(99), 23), (bytes(99), 99), (bytes(24) + b"1", 25), (None, 24)]:
        print(size, outcome(call, base, "file", how, size))


def rules():
    os.symlink(".env", "to-secret")
    os.symlink(".mcp.json", "to-protected")
    for limit in [0, BENEATH]:
        for path, flags in itertools.product([".env", "to-secret"], [O_RDONLY, O_PATH]):
            with open(f"/proc/self/fd/{openat2(-100, path, flags, limit)}") as file:
                print("SECRET" in file.read())
        for path, mode in [(".mcp.json", 0o600), ("to-protected", 0o600), ("set-id", 0o4755)]:
            print(TOP in outcome(openat2, -100, path, O_WRONLY | O_CREAT, limit, mode))


def race():
    """Another thread turns O_PATH into a write, for as long as the calls are made."""
    how = (ctypes.c_uint64 * 3)(O_PATH, 0, BENEATH)

    def flip():
        for flags in itertools.cycle([O_PATH, O_WRONLY | os.O_TRUNC]):
            how[0] = flags

    sys.setswitchinterval(1e-5)
    threading.Thread(target=flip, daemon=True).start()
    for _ in range(int(sys.argv[2])):
        if not os.path.getsize(".mcp.json"):
            break
        if (fd := libc.syscall(437, -100, b".mcp.json", how, ctypes.c_size_t(24))) >= 0:
            os.close(fd)


def extract():
    """As GNU tar does: a handle on each member's directory, and then calls relative to that."""
    os.makedirs("out/sub")
    flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | os.O_CLOEXEC
    parent = openat2(os.open("out", O_RDONLY), "sub/", flags, BENEATH)
    os.write(os.open("member", O_WRONLY | O_CREAT | O_EXCL, dir_fd=parent), b"extracted")
    with open("out/sub/member") as file:
        print(file.read())


globals()[sys.argv[1]]()
