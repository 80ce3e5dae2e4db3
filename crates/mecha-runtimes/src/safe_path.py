"""Keeps the working directory from standing in for installed or standard modules.

`python -m` and `python -c` search it first, and another server may have written there. With this
file it is searched last, and only for the project's own modules. It works in two ways: run as
`python THIS -m MODULE`, and imported as `sitecustomize` through PYTHONPATH. It must load on every
Python from 2.7 on.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator  # noqa: F401
    from types import FrameType  # noqa: F401
    from typing import Any  # noqa: F401

HERE = __file__.rpartition("/")[0]
MACHINERY = (
    "_frozen_importlib",
    "importlib",
    "importlib._bootstrap",
    "importlib.util",
    "runpy",
)


def callers():
    # type: () -> Iterator[FrameType]
    """The frames that led to the current import, innermost first."""
    frame = sys._getframe()  # type: FrameType | None
    while frame:
        if frame.f_globals is not globals() and frame.f_globals.get("__name__") not in MACHINERY:
            yield frame
        frame = frame.f_back


class ProjectFinder:
    """Comes after every other finder, so it is asked only for what is not installed."""

    def __init__(self, entry):
        # type: (str) -> None
        import os
        from importlib.machinery import PathFinder

        self.entry, self.abspath, self.finder = entry, os.path.abspath, PathFinder
        self.directory = os.path.join(os.getcwd(), "")

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if path is not None or self.entry in sys.path or not self.is_wanted(name):
            return None
        spec = self.finder.find_spec(name, [self.entry])
        if spec:
            # The project's source runs from here on, and any library may load more of it.
            sys.path.append(self.entry)
        return spec

    def is_wanted(self, name):
        # type: (str) -> bool
        """Whether the command line or the project asks. A library's optional import is neither."""
        frames = list(callers())
        if not frames or any(self.is_source(frame.f_code.co_filename) for frame in frames):
            return True
        code = frames[0].f_code
        if code.co_filename == "<string>" and frames[0].f_globals.get("__name__") == "__main__":
            return True
        # As in `-m uvicorn app:main`. The name in an import statement came from no argument.
        named = [word.rpartition("=")[2].partition(":")[0] for word in sys.argv[1:]]
        return name in top_levels(named) and name not in top_levels(code.co_names)

    def is_source(self, filename):
        # type: (str) -> bool
        path = self.abspath(filename)
        installed = (sys.prefix + "/bin/", sys.prefix + "/lib", sys.base_prefix + "/lib")
        return (
            not filename.startswith("<")
            and path.startswith(self.directory)
            and not path.startswith(installed)
            and "/site-packages/" not in path
        )


def top_levels(names):
    # type: (Iterable[str]) -> list[str]
    return [name.partition(".")[0] for name in names]


def search_last(entry):
    # type: (str) -> None
    if sys.version_info < (3, 4):  # noqa: UP036
        sys.path.append(entry)
    else:
        sys.meta_path.append(ProjectFinder(entry))


class EntryRemover:
    """Python adds the directory after `sitecustomize` has run. This removes it at the next import."""

    def __init__(self, module):
        # type: (object) -> None
        import os

        # Python 2 clears a module that nothing refers to.
        self.module = module
        self.counts = {entry: sys.path.count(entry) for entry in ("", os.getcwd())}

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> None
        if getattr(sys, "argv", [])[:1] in (["-m"], ["-c"]):
            for entry, count in self.counts.items():
                if sys.path.count(entry) > count:
                    self.counts = {}
                    sys.path.remove(entry)
                    search_last(entry)

    find_module = find_spec


def customize_site():
    # type: () -> None
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    this = sys.modules.pop("sitecustomize")
    sys.meta_path.insert(0, EntryRemover(this))
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


def run():
    # type: () -> None
    import os

    option, target = sys.argv[1:3]
    sys.argv[:3] = [option]
    if not (getattr(sys.flags, "isolated", False) or getattr(sys.flags, "safe_path", False)):
        del sys.path[0]
        search_last(os.getcwd() if option == "-m" else "")
    this = sys.modules["__main__"]
    main = sys.modules["__main__"] = type(this)("__main__")
    vars(main)["__builtins__"] = __builtins__
    if option == "-m":
        import runpy

        # What `python -m` itself calls.
        runpy._run_module_as_main(target)  # type: ignore[attr-defined]
    else:
        exec(compile(target, "<string>", "exec"), vars(main))  # noqa: S102


if __name__ == "__main__":
    run()
else:
    customize_site()
