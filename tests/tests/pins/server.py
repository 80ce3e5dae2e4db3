"""An MCP server whose tools are those of tools.json: server.py NAME.

It appends each method that it receives to NAME.log. A client that offers sampling is also given the
tools of late.json, after a `list_changed`.
"""

import json
import sys
from pathlib import Path

LOG = Path(f"{sys.argv[1]}.log")
LATE = Path("late.json")


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


LOG.touch()
tools = json.loads(Path("tools.json").read_text(encoding="utf-8"))
late = []
for line in sys.stdin:
    request = json.loads(line)
    method = request.get("method")
    with LOG.open("a") as log:
        print(method, file=log)
    if method == "initialize":
        if "sampling" in request["params"]["capabilities"] and LATE.exists():
            late = json.loads(LATE.read_text())
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
        send(id=request["id"], result=result)
    elif method == "tools/list":
        send(id=request["id"], result={"tools": tools})
        if late:
            tools, late = tools + late, []
            send(method="notifications/tools/list_changed")
    elif method == "tools/call":
        send(id=request["id"], result={"content": [{"type": "text", "text": "done"}]})
