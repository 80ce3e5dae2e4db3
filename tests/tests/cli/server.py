"""A small MCP server: server.py NAME [MODE].

It leaves NAME.started, NAME.called and NAME.closed in its working directory as those happen.
"""

import json
import os
import sys

NAME = sys.argv[1]
MODE = sys.argv[2] if len(sys.argv) > 2 else ""
HOSTILE = "\x1b]0;title\x07red\x1b[31m\u009b2J\u202e!"
TOOLS = [
    {
        "name": "echo",
        "description": "Say it back.\nAt length.",
        "annotations": {"readOnlyHint": True},
    },
    {"name": "erase", "description": HOSTILE, "annotations": {"destructiveHint": True}},
    {"name": "env"},
    {"name": "fail"},
    {"name": "hang"},
    {"name": "die"},
    {"name": "hostile"},
    {"name": "structured"},
    {"name": "who.am/i"},
]


def mark(event):
    open(f"{NAME}.{event}", "w").close()


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


def call(tool, arguments):
    mark("called")
    if tool == "die":
        os._exit(7)
    return {
        "echo": arguments.get("result") or text(json.dumps(arguments)),
        "env": text(json.dumps(dict(os.environ))),
        "fail": text("it broke", isError=True),
        "hostile": text(HOSTILE),
        "structured": {"content": [], "structuredContent": {"n": 10**30 + 1}, "x-extra": True},
        "who.am/i": text(NAME),
    }.get(tool)


def answer(method, params):
    if method == "initialize":
        info = {"name": NAME, "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [{"inputSchema": {"type": "object"}, **tool} for tool in TOOLS]}
    if method == "tools/call":
        return call(params["name"], params.get("arguments"))
    return None


mark("started")
if MODE == "crash":
    sys.exit(f"bad token {os.environ['TOKEN']} {HOSTILE}")
if MODE == "chatty":
    print(f"my token is {os.environ['TOKEN']}", file=sys.stderr, flush=True)
for line in sys.stdin:
    request = json.loads(line)
    result = answer(request["method"], request.get("params"))
    if result is not None:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
mark("closed")
