"""Packs each built mecha-run as an archive, a wheel, an npm package and a Debian package.

`cargo xtask dist` runs it as: pack.py VERSION OUTPUT SHARE PROGRAM...
SHARE has the generated files. The same input always gives the same bytes.
"""

import base64
import gzip
import hashlib
import io
import json
import os
import re
import struct
import sys
import tarfile
import time
import zipfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parent.parent
SUMMARY = "A sandboxed launcher for MCP servers"
LICENSE = "MIT OR Apache-2.0"
DOC = "share/doc/mecha-run/"
NOTICES = ["LICENSE-APACHE", "LICENSE-MIT", "THIRD-PARTY"]
# Of every packed file, so that the time of a build leaves no trace.
MTIME = 1_700_000_000

# By ELF's e_machine: the names that Rust and Python, npm, and Debian have for it.
ARCHITECTURES = {62: ("x86_64", "x64", "amd64"), 183: ("aarch64", "arm64", "arm64")}
PT_INTERP = 3

# Each file's path, and its content.
Files = dict[str, bytes]
# A package's file name, and its content.
Package = tuple[str, bytes]


@dataclass
class Program:
    content: bytes
    arch: str
    npm_arch: str
    debian_arch: str
    is_static: bool

    @staticmethod
    def read(path: str) -> "Program":
        content = Path(path).read_bytes()
        machine = int.from_bytes(content[18:20], "little")
        if not content.startswith(b"\x7fELF\x02\x01") or machine not in ARCHITECTURES:
            sys.exit(f"error: {path} is not a Linux program for x86-64 or arm64")
        start, size, count = struct.unpack_from("<Q14xHH", content, 32)
        segments = [struct.unpack_from("<I", content, start + n * size)[0] for n in range(count)]
        return Program(content, *ARCHITECTURES[machine], PT_INTERP not in segments)

    @property
    def level(self) -> int:
        """A dynamic program is only packed for tests, which should not wait for compression."""
        return 6 if self.is_static else 1


def archive(version: str, program: Program, share: Files) -> Package:
    """It lists no directory, so unpacking it into a prefix leaves their modes alone."""
    libc = "musl" if program.is_static else "gnu"
    name = f"mecha-run-{version}-{program.arch}-unknown-linux-{libc}"
    files = {"bin/mecha-run": program.content, **share}
    return f"{name}.tar.gz", tar_gz(under(f"{name}/", files), program.level)


def wheel(version: str, program: Program, share: Files) -> Package:
    """The program is a script of the wheel, so an installer puts it in bin/ as it is."""
    portable = ["manylinux2014", "manylinux_2_17", "musllinux_1_1"]
    platforms = [f"{it}_{program.arch}" for it in (portable if program.is_static else ["linux"])]
    name, info = f"mecha_run-{version}", f"mecha_run-{version}.dist-info/"
    metadata = fields(
        ("Metadata-Version", "2.4"),
        ("Name", "mecha-run"),
        ("Version", version),
        ("Summary", SUMMARY),
        ("License-Expression", LICENSE),
        *(("License-File", notice) for notice in NOTICES),
        ("Provides-Extra", "mcp"),
        ("Requires-Dist", 'mcp; extra == "mcp"'),
        ("Description-Content-Type", "text/markdown"),
    )
    files = {
        f"{name}.data/scripts/mecha-run": program.content,
        **read("packaging/python", "mecha_run/*.py", "mecha_run/py.typed"),
        **under(f"{info}licenses/", notices(share)),
        f"{info}METADATA": metadata + b"\n" + share[f"{DOC}README.md"],
        f"{info}WHEEL": fields(
            ("Wheel-Version", "1.0"),
            ("Generator", "mecha"),
            ("Root-Is-Purelib", "false"),
            *(("Tag", f"py3-none-{platform}") for platform in platforms),
        ),
    }
    record = ""
    for path, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        record += f"{path},sha256={digest},{len(content)}\n"
    files[f"{info}RECORD"] = f"{record}{info}RECORD,,\n".encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as zipped:
        for path, content in files.items():
            member = zipfile.ZipInfo(path, time.gmtime(MTIME)[:6])
            member.external_attr = (0o100000 | mode(content)) << 16
            zipped.writestr(member, content, zipfile.ZIP_DEFLATED, program.level)
    return f"{name}-py3-none-{'.'.join(platforms)}.whl", packed.getvalue()


def npm_platform(version: str, program: Program, share: Files) -> Package:
    manifest = {"os": ["linux"], "cpu": [program.npm_arch], "preferUnplugged": True}
    files = {"bin/mecha-run": program.content, **notices(share)}
    return npm(f"mecha-run-linux-{program.npm_arch}", version, manifest, files, program.level)


def npm_main(version: str) -> Package:
    platforms = {f"mecha-run-linux-{arch}": version for _, arch, _ in ARCHITECTURES.values()}
    manifest = {
        "bin": {"mecha-run": "cli.js"},
        "main": "index.js",
        "types": "index.d.ts",
        "engines": {"node": ">=18"},
        "optionalDependencies": platforms,
    }
    files = read("packaging/npm", "*.js", "*.d.ts") | read(".", "README.md", "LICENSE-*")
    return npm("mecha-run", version, manifest, files, 9)


def npm(name: str, version: str, rest: Mapping[str, object], files: Files, level: int) -> Package:
    manifest = {
        "name": name,
        "version": version,
        "description": SUMMARY,
        "license": LICENSE,
        **rest,
    }
    # Trusted publishing takes only a package that names the workflow's repository.
    if repository := os.environ.get("GITHUB_REPOSITORY"):
        manifest["repository"] = {"type": "git", "url": f"git+https://github.com/{repository}.git"}
    files = {"package.json": json.dumps(manifest, indent=2).encode() + b"\n", **files}
    return f"{name}-{version}.tgz", tar_gz(under("package/", files), level)


def deb(version: str, program: Program, share: Files) -> Package:
    files = under("./usr/", {"bin/mecha-run": program.content, **share})
    man = "./usr/share/man/man1/mecha-run.1"
    files[f"{man}.gz"] = gzip.compress(files.pop(man), mtime=0)
    zsh = "./usr/share/zsh/{}/_mecha-run".format
    files[zsh("vendor-completions")] = files.pop(zsh("site-functions"))
    files[f"./usr/{DOC}copyright"] = b"\n".join(files.pop(f"./usr/{DOC}{it}") for it in NOTICES)
    files["./etc/apparmor.d/mecha-run"] = files.pop("./usr/share/mecha-run/apparmor/mecha-run")
    control = {
        "./control": fields(
            ("Package", "mecha-run"),
            ("Version", version),
            ("Architecture", program.debian_arch),
            ("Maintainer", "The mecha maintainers"),
            ("Installed-Size", str(sum(map(len, files.values())) // 1024)),
            *([] if program.is_static else [("Depends", "libc6, libgcc-s1")]),
            ("Recommends", "ca-certificates"),
            ("Section", "utils"),
            ("Priority", "optional"),
            ("Description", f"{SUMMARY}\n It starts each server with only what it was granted."),
        ),
        "./conffiles": b"/etc/apparmor.d/mecha-run\n",
        **under("./", read("packaging", "postinst")),
    }
    members = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": tar_gz(control, 9),
        "data.tar.gz": tar_gz(files, program.level, with_directories=True),
    }
    packed = b"!<arch>\n"
    for name, content in members.items():
        header = f"{name:<16}{MTIME:<12}{0:<6}{0:<6}{100644:<8}{len(content):<10}`\n"
        packed += header.encode() + content + b"\n" * (len(content) % 2)
    return f"mecha-run_{version}_{program.debian_arch}.deb", packed


def tar_gz(files: Files, level: int, with_directories: bool = False) -> bytes:
    parents = {f"./{parent}/" for path in files for parent in PurePosixPath(path).parents[:-1]}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for path in sorted([*files, *(parents if with_directories else [])]):
            member, content = tarfile.TarInfo(path), files.get(path, b"")
            member.size, member.mtime, member.mode = len(content), MTIME, mode(content)
            if path not in files:
                member.type, member.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(member, io.BytesIO(content))
    return gzip.compress(packed.getvalue(), level, mtime=0)


def mode(content: bytes) -> int:
    return 0o755 if content.startswith((b"\x7fELF", b"#!")) else 0o644


def fields(*pairs: tuple[str, str]) -> bytes:
    return "".join(f"{name}: {value}\n" for name, value in pairs).encode()


def under(prefix: str, files: Files) -> Files:
    return {prefix + path: content for path, content in files.items()}


def notices(share: Files) -> Files:
    return {name: share[DOC + name] for name in NOTICES}


def read(directory: str, *patterns: str) -> Files:
    base = ROOT / directory
    paths = sorted(path for pattern in patterns for path in base.glob(pattern) if path.is_file())
    return {str(path.relative_to(base)): path.read_bytes() for path in paths}


def main(version: str, output: str, generated: str, *paths: str) -> None:
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        sys.exit(f"error: the version {version} is not X.Y.Z, which all the formats read alike")
    programs = [Program.read(path) for path in paths]
    if len({program.arch for program in programs}) < len(programs):
        sys.exit("error: two of the programs are for the same platform")
    pages = ["README.md", "SECURITY.md", "CHANGELOG.md", "LICENSE-*", "docs/**/*.md"]
    share = under("share/", read(generated, "**/*")) | under(DOC, read(".", *pages))
    share |= under("share/mecha-run/", read("crates/mecha-run", "apparmor/mecha-run"))
    for name, text in read("packaging/licenses", "*").items():
        share[f"{DOC}THIRD-PARTY"] += f"\n==> the C library of {name} <==\n\n".encode() + text

    with ThreadPoolExecutor() as pool:
        formats = [archive, wheel, npm_platform, deb]
        jobs = [pool.submit(pack, version, it, share) for it in programs for pack in formats]
    Path(output).mkdir(parents=True, exist_ok=True)
    for name, content in [npm_main(version), *(job.result() for job in jobs)]:
        Path(output, name).write_bytes(content)
        checksum = f"{hashlib.sha256(content).hexdigest()}  {name}\n"
        Path(output, f"{name}.sha256").write_text(checksum)
        print(Path(output, name), Path(output, f"{name}.sha256"), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
