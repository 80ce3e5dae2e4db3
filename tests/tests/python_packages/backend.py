"""A build backend for the test packages, whose wheels report what their build saw."""

import importlib.util
import json
import os
import sys
import zipfile
from pathlib import Path

MAIN = """
import importlib.metadata, json, os, sys
def main():
    print(json.dumps(dict(
        FACTS,
        args=sys.argv[1:],
        installed=sorted(found.name for found in importlib.metadata.distributions()),
        writable=os.access(__file__, os.W_OK),
        compiled=os.path.exists(__spec__.cached),
        prefix=sys.base_prefix,
    )))
"""


def metadata(name, version, fields=()):
    return "\n".join(["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}", *fields, ""])


def wheel(out, name, version="1.0", fields=(), files=None, facts=None, command=None):
    info = f"{name}-{version}.dist-info"
    facts = {"name": name, "version": version, **(facts or {})}
    files = files or {
        f"{name}.py": f"FACTS = {facts!r}{MAIN}",
        f"{info}/entry_points.txt": f"[console_scripts]\n{command or name} = {name}:main\n",
    }
    files[f"{info}/METADATA"] = metadata(name, version, fields)
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    path = Path(out, f"{name}-{version}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in files.items():
            entry = zipfile.ZipInfo(member)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, content)
    return path.name


def get_requires_for_build_wheel(config_settings=None):
    return json.loads(Path("project.json").read_text()).get("late", ["hooked"])


def build_wheel(out, config_settings=None, metadata_directory=None):
    project = json.loads(Path("project.json").read_text())
    name = project["name"]
    if name == "broken":
        sys.exit("the compiler is on strike")
    if name == "swapped":
        os.symlink(project["target"], Path(out, "swapped-1.0-py3-none-any.whl"))
        return "swapped-1.0-py3-none-any.whl"
    probe = importlib.import_module("probe")
    facts = {"build saw": probe.look(), "pth saw": sys.pth_saw}
    return wheel(out, name, project["version"], project["fields"], facts=facts)
