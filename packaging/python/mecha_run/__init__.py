"""Start an MCP server in mecha's sandbox, from the official SDK's stdio client."""

import os
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

from mcp import StdioServerParameters

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Policy", "stdio_parameters"]

_Path = str | os.PathLike[str]
# Not Sequence, which a single string would pass for.
_Words = list[str] | tuple[str, ...]
_Paths = _Words | list[Path] | list[_Path] | tuple[_Path, ...]


class Policy(TypedDict, total=False):
    """What a server gets. The keys are those of mecha.toml; `mecha-run --help` explains each."""

    backend: Literal["auto", "native", "docker", "none"]
    image: str
    user: str
    workspace: _Path | Literal[False]
    read_only: bool
    ro: _Paths
    rw: _Paths
    hide: _Paths
    git_write: bool
    browser: bool
    allow_hosts: _Words
    secrets: _Words
    network: bool
    memory: str | int
    cpus: float
    pids: int
    ephemeral: bool
    min_release_age: str
    env: Mapping[str, str]
    env_passthrough: _Words


_SWITCHES = {"read_only", "git_write", "browser", "network", "ephemeral"}
_TEXTS = {"backend", "image", "user", "workspace", "memory", "min_release_age"}
_NUMBERS = {"memory", "cpus", "pids"}
_LISTS = {
    "ro": "--ro",
    "rw": "--rw",
    "hide": "--hide",
    "allow_hosts": "--allow-host",
    "secrets": "--secret",
    "env_passthrough": "--env",
}


def stdio_parameters(command: _Paths, /, **policy: "Unpack[Policy]") -> StdioServerParameters:
    """The parameters that start `command`, a program and its arguments, confined by `policy`.

    mecha-run gets this process's environment, and gives the server only what the policy names.
    Raises TypeError for a key that is unknown, or whose value has the wrong type.
    """
    if not _is_words(command) or not command:
        raise TypeError("the command must be a list of a program and its arguments")
    flags = [flag for key, value in policy.items() for flag in _flags(key, value)]
    # A path that was meant for the workspace would hide nothing.
    hidden = [os.fspath(path) for path in policy.get("hide", ())]
    if policy.get("workspace") and not all(path.startswith(("/", "~/")) for path in hidden):
        raise TypeError("with a 'workspace', the paths in 'hide' must be absolute")
    # Under these names, values are off the command line and do not act on mecha-run itself.
    values = {f"MECHA_ENV_{name}": value for name, value in policy.get("env", {}).items()}
    return StdioServerParameters(
        command=_program(),
        args=[*flags, "--", *(os.fspath(word) for word in command)],
        env={**os.environ, **values},
    )


def _flags(key: str, value: object) -> Iterator[str]:
    """A flag and its value are one word, so that no value can be taken for a flag."""
    flag = "--" + key.replace("_", "-")
    if key not in Policy.__annotations__:
        raise TypeError(
            f"the policy has no key {key!r}; it has {', '.join(Policy.__annotations__)}"
        )
    if key in _SWITCHES and isinstance(value, bool):
        yield from [flag] if value else []
    elif key == "workspace" and value is False:
        yield "--no-workspace"
    elif key in _TEXTS and isinstance(value, str | os.PathLike):
        yield f"{flag}={os.fspath(value)}"
    elif key in _NUMBERS and isinstance(value, int | float) and not isinstance(value, bool):
        yield f"{flag}={value}"
    elif key in _LISTS and isinstance(value, list | tuple) and _is_words(value):
        yield from (_item(key, _LISTS[key], os.fspath(item)) for item in value)
    elif key == "env" and isinstance(value, Mapping) and _is_text(*value, *value.values()):
        yield from (_item(key, "--env", name) for name in value)
    else:
        raise TypeError(f"the policy's {key!r} has the wrong type; see mecha_run.Policy")


def _item(key: str, flag: str, item: str) -> str:
    if flag in ("--env", "--secret") and "=" in item:
        raise TypeError(f"a name in the policy's {key!r} holds `=`; give values in 'env'")
    return f"{flag}={item}"


def _is_words(value: object) -> bool:
    return isinstance(value, list | tuple) and _is_text(
        *(os.fspath(item) if isinstance(item, os.PathLike) else item for item in value)
    )


def _is_text(*values: object) -> bool:
    return all(isinstance(value, str) for value in values)


def _program() -> str:
    """The program of this wheel. PATH may not have it, or may lead to another."""
    recorded = [Path(file.locate()) for file in metadata.files("mecha-run") or []]
    # `pip install --target` moves it here, and leaves the record as it was.
    for path in [Path(__file__).parent.parent / "bin/mecha-run", *recorded]:
        if path.name == "mecha-run" and path.is_file():
            return str(path.resolve())
    raise FileNotFoundError("the mecha-run package has lost its program; install it again")
