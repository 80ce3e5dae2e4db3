"""Ends any Python that uv starts for a build, and keeps a copy of the source.

A `.pth` file imports this before the source is on `sys.path`, and exits on any exception.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from pathlib import Path

# Enough to derive a version from. The rest, such as `config`, may hold a URL with a password.
KEPT_OF_GIT = {"HEAD", "index", "objects", "packed-refs", "refs", "shallow"}


def left_out(directory: str, names: list[str]) -> set[str]:
    if Path(directory).name == ".git":
        return set(names) - KEPT_OF_GIT
    return {".git"} if Path(directory, ".git").is_file() else set()


def keep(project: Path, cache: Path, captured: Path) -> None:
    """Copies a project out of uv's cache, with its whole checkout if it lies in one."""
    is_project = any((project / name).is_file() for name in ("pyproject.toml", "setup.py"))
    if cache not in project.parents or not is_project:
        return
    checkouts = [up for up in project.parents if cache in up.parents and (up / ".git").is_dir()]
    root = checkouts[-1] if checkouts else project
    copy = captured / hashlib.sha256(os.fsencode(project)).hexdigest()[:16]
    shutil.copytree(root, copy / "tree", symlinks=True, ignore=left_out)
    # uv may end this process at any moment, so the mark of a whole copy appears at once.
    (copy / "partial").write_bytes(os.fsencode(project.relative_to(root)))
    (copy / "partial").rename(copy / "subdirectory")


# uv asks an interpreter about itself in isolated mode, from uv's own working directory.
if not (sys.flags.isolated and os.getcwd() == os.environ.get("MECHA_UV_CWD")):
    os.write(1, b"stopped\n")
    keep(Path.cwd(), Path(os.environ["UV_CACHE_DIR"]), Path(os.environ["MECHA_CAPTURE_DIR"]))
    raise SystemExit
