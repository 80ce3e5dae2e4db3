"""An MCP server that records each call in its private home, and says what it can reach.

With the argument `look`, it prints the second for the process that runs it.
"""

import json
import os
import socket
import sys
import time

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ["echo", "look"]]


def works(attempt, *arguments):
    try:
        attempt(*arguments).close()
    except OSError:
        return False
    return True


def look(files, addresses):
    read = [path for path in files if works(open, path)]
    reached = [it for it in addresses if works(socket.create_connection, tuple(it), 5)]
    return {"read": read, "reached": reached}


def echo(id, seconds=0):
    with open(os.path.expanduser("~/journal"), "a") as journal:
        journal.write(id + "\n")
    time.sleep(seconds)
    return {"id": id} | {name: os.environ[name] for name in ["pod", "version", "key"]}


def answer(method, params):
    if method == "initialize":
        info = {"name": "probe", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": TOOLS}
    if method != "tools/call":
        return {}
    if params["name"] == "echo":
        found = echo(**params["arguments"])
    else:
        found = look(**params["arguments"]) | {"given": [params, dict(os.environ)]}
    return {"content": [{"type": "text", "text": json.dumps(found)}]}


if sys.argv[1:2] == ["look"]:
    print(json.dumps(look(**json.loads(sys.argv[2]))))
else:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            result = answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
