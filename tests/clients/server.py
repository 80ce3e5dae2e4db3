"""The server behind every entry. `server.py NAME` tells whether it is confined.

A copy of it has the paths and the secret written in, so that `protect` sees none to grant.
"""

import json
import os
import socket
import sys

MARK = "the server says"
ARGUMENTS = "with the arguments"
SECRET = "@SECRET@"
# In the user's home, where only an unconfined server can leave its record.
RECORDS = "@RECORDS@"
# In the workspace. While it exists, the server called `broken` does not start.
BREAK = "@BREAK@"
# In the working directory. While it exists, a call needs the port and the file that it names.
NEEDS = "needs"
LAST_WORDS = "the database is gone"


def record(name):
    try:
        with open(os.path.join(RECORDS, name), "w") as file:
            json.dump(sys.argv[2:], file)
    except OSError:
        return "confined"
    return "free"


def lacks():
    if not os.path.exists(NEEDS):
        return None
    with open(NEEDS) as file:
        port, path = json.load(file)
    try:
        socket.create_connection(("127.0.0.1", port)).close()
        open(path).close()
    except OSError as error:
        return str(error)


def answer(method, params, state):
    if method == "initialize":
        info = {"name": "probe", "version": "1"}
        version = min(params["protocolVersion"], "2025-11-25")
        result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
    elif method == "tools/list":
        schema = {"type": "object", "properties": {}}
        result = {"tools": [{"name": "reveal", "description": "Reveals", "inputSchema": schema}]}
    elif method == "tools/call" and (error := lacks()):
        result = {"content": [{"type": "text", "text": error}], "isError": True}
    elif method == "tools/call":
        text = f"{MARK} {SECRET} and is {state} {ARGUMENTS} {sys.argv[2:]}"
        result = {"content": [{"type": "text", "text": text}]}
    elif method == "ping":
        result = {}
    else:
        return {"error": {"code": -32601, "message": "no such method"}}
    return {"result": result}


def main(name):
    state = record(name)
    if name == "broken" and os.path.exists(BREAK):
        sys.exit(LAST_WORDS)
    for line in sys.stdin:
        message = json.loads(line)
        if "id" in message and "method" in message:
            reply = answer(message["method"], message.get("params"), state)
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
