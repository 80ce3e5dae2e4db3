"""A server that reads, writes and fetches, and reports a failure as each call asks.

Its own arguments are pairs of a tool and a value, which it tries as it starts. After `!`, a failure ends it.
"""

import contextlib
import json
import os
import socket
import sys
import threading
import urllib.parse
import urllib.request


def local(path):
    is_url = path.startswith("file://")
    return os.path.expanduser(urllib.parse.unquote(path[7:]) if is_url else path)


def read(path):
    with open(local(path)) as file:
        return file.read()


def write(path):
    with open(local(path), "w") as file:
        file.write("written")
    return "done"


def get(url):
    return urllib.request.urlopen(url, timeout=60).read().decode()


def get_briefly(url):
    try:
        return urllib.request.urlopen(url, timeout=1).read().decode()
    finally:
        write("gave-up")


def connect(address):
    host, port = address.rsplit(":", 1)
    socket.create_connection((host, int(port))).close()
    return "done"


def look_up(url):
    if socket.gethostbyname(urllib.parse.urlsplit(url).hostname).startswith("198.18."):
        raise OSError("that address is blocked")
    return get(url)


def threads(count):
    for _ in range(int(count)):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    return "done"


def fill(mebibytes):
    return str(len(b"x" * (int(mebibytes) << 20)))


def fail(text):
    raise OSError(text)


TOOLS = {
    tool.__name__: tool
    for tool in [read, write, get, get_briefly, connect, look_up, threads, fill, fail]
}


def call(name, arguments):
    with contextlib.suppress(OSError, KeyError):
        get("http://" + bytes.fromhex(arguments["aside"]).decode())
    try:
        text, is_error = (
            TOOLS[name](arguments.get("path") or os.environ["VALUE"]),
            False,
        )
    except (OSError, RuntimeError) as error:
        text, is_error = arguments.get("say", str(error)), arguments.get("as") != "text"
    if is_error and arguments.get("as") == "rpc":
        return {"error": {"code": -32000, "message": text, "data": 7}}
    return {"result": {"content": [{"type": "text", "text": text}], "isError": is_error}}


def answer(method, params):
    if method == "initialize":
        info = {"name": "hinted", "version": "1"}
        return {
            "result": {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": info,
            }
        }
    if method == "tools/list":
        return {
            "result": {
                "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]
            }
        }
    if method == "tools/call":
        return call(params["name"], params.get("arguments", {}))
    return {"error": {"code": -32601, "message": "Method not found"}}


for tool, value in zip(sys.argv[1::2], sys.argv[2::2]):
    with contextlib.suppress(*[] if tool.startswith("!") else [OSError]):
        TOOLS[tool.lstrip("!")](value)
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
