"""Prints what a wheel requires, as JSON with the keys of uv's `dependency-metadata`."""

import email
import json
import re
import sys
import zipfile

with zipfile.ZipFile(sys.argv[1]) as wheel:
    (path,) = (
        name for name in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)
    )
    with wheel.open(path) as file:
        fields = email.message_from_string(file.read(1 << 24).decode(errors="replace"))

json.dump(
    {
        "requires-dist": [" ".join(text.split()) for text in fields.get_all("Requires-Dist", [])],
        "provides-extras": fields.get_all("Provides-Extra", []),
        "requires-python": fields.get("Requires-Python", ">=0"),
    },
    sys.stdout,
)
