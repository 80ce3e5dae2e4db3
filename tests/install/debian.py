"""Installs mecha-run in a clean Debian, and runs the README's first example there as a user.

    debian.py packages FILE...    by each command in the table of docs/install.md
    debian.py cargo [FLAG...]     by `cargo install --git`, outside the checkout

It needs Debian, root and mmdebstrap. What the example needs is fetched with the registries in
reach; the example itself runs in a network namespace of its own.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path("/var/cache/mecha-ci")
PACKAGES = ["nodejs", "npm", "pipx", "ca-certificates"]
USER = 61000
# The kernel refuses user namespaces in a chroot. The new root has no umount of its own.
ENTER = """mount --bind "$0" "$0"; cd "$0"; mount -t proc proc proc; mount --rbind /dev dev
pivot_root . mnt; cd /; /mnt/bin/umount --lazy /mnt; exec "$@"
"""
# How this machine reaches the registries.
FILES = ["/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt"]
VARIABLES = r"(?i).*_proxy|SSL_CERT_.*|NODE_EXTRA_CA_CERTS|NPM_CONFIG_REGISTRY|(PIP|UV)_.*INDEX.*"


def run(*words, **options):
    subprocess.run(words, check=True, stdin=subprocess.DEVNULL, **options)


def unpack_debian(root):
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    archive = CACHE / f"{release}-{'+'.join(PACKAGES)}.tar"
    if not archive.exists():
        print(f"Making {archive}", flush=True)
        CACHE.mkdir(exist_ok=True)
        lists = [Path("/etc/apt/sources.list.d/debian.sources"), Path("/etc/apt/sources.list")]
        flags = ["--quiet", "--variant=apt", "--format=tar", f"--include={','.join(PACKAGES)}"]
        partial = archive.with_suffix(f".{os.getpid()}")
        sources = next(path for path in lists if path.exists())
        run("mmdebstrap", *flags, "--dpkgopt=force-unsafe-io", release, partial, sources)
        partial.rename(archive)
    run("tar", "-xf", archive, "-C", root)
    for file in FILES:
        shutil.copyfile(file, f"{root}{file}")
    with open(root / "etc/passwd", "a") as passwd:
        print(f"user:x:{USER}:{USER}::/home/user:/bin/sh", file=passwd)
    # Debian has no uv.
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--target",
        root / "opt/uv",
        "uv==0.13.15",
    )


def shell(root, script, directory, as_root=False, online=False):
    path = "/home/user/.local/bin:/home/user/.cargo/bin:/opt/uv/bin:/usr/bin:/usr/sbin"
    env = {name: value for name, value in os.environ.items() if re.fullmatch(VARIABLES, name)}
    env |= {"PATH": path, "HOME": "/root" if as_root else "/home/user"}
    unshare = ["unshare", "--mount", "--pid", "--kill-child", *([] if online else ["--net"])]
    user = [] if as_root else ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
    inside = [*user, "sh", "-euc", f"cd {directory}\n{script}"]
    run(*unshare, "sh", "-ec", ENTER, root, *inside, env=env)


def new_user(root):
    home = root / "home/user"
    shutil.rmtree(home, ignore_errors=True)
    (home / "project").mkdir(parents=True)
    (home / "project/notes.txt").touch()
    run("chown", "-R", f"{USER}:{USER}", home)
    shell(root, "for it in mecha-run cargo rustc; do ! command -v $it || exit 1; done", "~")


def run_first_example(root):
    example = re.search(r"(?s)```sh run\n(.*?)```", (CHECKOUT / "README.md").read_text())[1]
    for line in re.findall(r"(?m) -- ((?:npx|uvx) .*)$", example):
        shell(root, f"mecha-run prepare -- {line}", "~/project", online=True)
    shell(root, example, "~/project")


def packages(root, files):
    for file in files:
        shutil.copy(file, root / "srv")
    page = (CHECKOUT / "docs/install.md").read_text()
    commands = re.findall(r"(?m)^\|[^|]+\| `(.*mecha.run.*)` \|$", page)
    assert len(commands) == 5, f"docs/install.md should have five commands: {commands}"
    for command in commands:
        if platform.machine() == "aarch64":
            command = re.sub("x64|amd64", "arm64", command.replace("x86_64", "aarch64"))
        print(f"\n==> {command}", flush=True)
        new_user(root)
        as_root = command.startswith("sudo ")
        # pipx fetches a pip of its own.
        shell(root, command.removeprefix("sudo "), "/srv", as_root, online="pipx" in command)
        run_first_example(root)
        if as_root:
            shell(root, "dpkg --purge mecha-run", "/", as_root)


def cargo(root, flags):
    new_user(root)
    prefix = root / "home/user/.cargo"
    install = ["cargo", "install", "--locked", "--git", CHECKOUT.as_uri(), "--root", prefix]
    run(*install, *flags, "mecha-run", cwd=root / "tmp")
    run_first_example(root)


def main(what, *arguments):
    if os.geteuid() != 0 or not shutil.which("mmdebstrap"):
        sys.exit("error: this test needs root and mmdebstrap")
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="mecha-debian-", dir="/var/tmp") as root:
        unpack_debian(Path(root))
        {"packages": packages, "cargo": cargo}[what](Path(root), arguments)
    print("The first example ran after each install.")


main(*sys.argv[1:])
