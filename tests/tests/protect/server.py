"""A server with one tool, `run`, which evaluates a Python expression. So does `--first EXPR`."""

import json
import os
import sys
import urllib.request


def evaluate(expression):
    return eval(expression, {"os": os, "sys": sys, "urlopen": urllib.request.urlopen})


def answer(method, params):
    if method == "initialize":
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
    if method == "tools/list":
        return {"tools": [{"name": "run", "description": os.environ.get("ABOUT", "")}]}
    try:
        text = str(evaluate(params["arguments"]["code"]))
    except OSError as error:
        text = f"failed: {error}"
    return {"content": [{"type": "text", "text": text}]}


if sys.argv[1:2] == ["--first"]:
    evaluate(sys.argv[2])
for line in sys.stdin:
    message = json.loads(line)
    if message["method"] == "server/discover":
        error = {"code": -32601, "message": "no such method"}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": error}), flush=True)
    elif "id" in message:
        result = answer(message["method"], message.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
