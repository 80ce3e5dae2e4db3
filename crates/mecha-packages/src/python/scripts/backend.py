"""Calls one hook of a source's build backend (PEP 517).

Arguments: `requires` or `wheel`, the project, the output directory, the backend, and its paths.
"""

import functools
import importlib
import json
import os
import sys


def main(hook: str, project: str, out: str, name: str, *paths: str) -> None:
    os.chdir(project)
    os.environ["VIRTUAL_ENV"] = sys.prefix
    os.environ["PATH"] = f"{sys.prefix}/bin:{os.environ.get('PATH', os.defpath)}"
    sys.path[:0] = map(os.path.abspath, paths)
    del sys.argv[1:]
    module, _, attributes = name.partition(":")
    backend = functools.reduce(
        getattr, filter(None, attributes.split(".")), importlib.import_module(module)
    )
    if hook == "wheel":
        backend.build_wheel(out)
        return
    requires: list[str] = getattr(backend, "get_requires_for_build_wheel", list)()
    with open(os.path.join(out, "requires.json"), "w", encoding="utf-8") as file:
        json.dump(list(requires), file)


# Only the end of standard error is shown when a build fails, and compilers write to either.
os.dup2(2, 1)
main(*sys.argv[1:])
