"""An MCP server that says what it finds around it. It logs the variable TOKEN, if it has one."""

import json
import os
import socket
import sys


def reaches(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


def look(port, key):
    with open("written", "w") as file:
        file.write("from inside")
    return {
        "reaches_the_host": reaches(port),
        "interfaces": [name for _, name in socket.if_nameindex()],
        "sees_the_key": os.path.exists(key),
        "has_ssh": os.path.exists(os.path.expanduser("~/.ssh")),
        "uid": os.getuid(),
        "hostname": socket.gethostname(),
        "cwd": os.getcwd(),
    }


def allocate(megabytes):
    return len(b"x" * (megabytes << 20)) >> 20


def token_length():
    return len(os.environ["TOKEN"])


TOOLS = {tool.__name__: tool for tool in (look, allocate, token_length)}


def answer(method, params):
    if method == "initialize":
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    if method == "tools/list":
        return {"tools": [{"name": name} for name in TOOLS]}
    result = TOOLS[params["name"]](**params["arguments"])
    return {"content": [{"type": "text", "text": json.dumps(result)}]}


if "TOKEN" in os.environ:
    print("my token is", os.environ["TOKEN"], file=sys.stderr, flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
