"""Prints where Python is, what it imported, and each argument that names a canary it can read."""

import contextlib
import sys

import dependency

print(sys.base_prefix)
print(dependency.__name__)
for path in sys.argv[1:]:
    with contextlib.suppress(OSError), open(path) as file:
        if "canary" in file.read():
            print(path)
