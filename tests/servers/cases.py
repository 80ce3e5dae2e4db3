"""Reading `cases.toml`, which explains each key."""

import shlex
import tomllib
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Case:
    name: str
    line: str
    calls: list
    env: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    api: dict = field(default_factory=dict)
    open: dict = field(default_factory=dict)
    downloads: list = field(default_factory=list)
    database: str | None = None
    saves: str | None = None
    control: dict = field(default_factory=dict)

    @property
    def words(self):
        return shlex.split(self.line)


def load(**values):
    """The cases by name, with each `@NAME@` replaced."""
    text = Path(__file__).with_name("cases.toml").read_text()
    for name, value in values.items():
        text = text.replace(f"@{name}@", str(value))
    return {name: Case(name, **keys) for name, keys in tomllib.loads(text).items()}
