"""A server that records what it receives in NAME.received, and takes its replies from NAME.json.

A tool does what its arguments say. The settings map a method, or "METHOD CURSOR", to a result.
"""

import json
import os
import sys
from pathlib import Path

NAME = sys.argv[1]
ALL = {
    "tools": {},
    "prompts": {},
    "resources": {"subscribe": True},
    "completions": {},
    "logging": {},
}
DEFAULTS = {
    "tools/list": {"tools": [{"name": "do", "inputSchema": {"type": "object"}}]},
    "prompts/list": {"prompts": []},
    "resources/list": {"resources": []},
    "resources/templates/list": {"resourceTemplates": []},
}


def write(line):
    print(line, flush=True)


def reply(request, value, key="result"):
    write(json.dumps({"jsonrpc": "2.0", "id": request["id"], key: value}))


def call(request, orders):
    token = json.dumps(request["params"]["_meta"]["progressToken"])
    for _ in range(orders.get("times", 1)):
        for message in orders.get("say", []):
            write(json.dumps({"jsonrpc": "2.0", **message}).replace('"$TOKEN"', token))
    if "exit" in orders:
        sys.exit(orders["exit"])
    if "error" in orders:
        reply(request, orders["error"], "error")
    elif "raw" in orders:
        write(f'{{"jsonrpc":"2.0","id":"{request["id"]}","result":{orders["raw"]}}}')
    elif "hang" not in orders:
        reply(request, {"content": [{"type": "text", "text": NAME * orders.get("size", 1)}]})
    if "mark" in orders:
        Path(orders["mark"]).touch()


def answer(request):
    method, params = request["method"], request.get("params", {})
    settings = json.loads(Path(f"{NAME}.json").read_text())
    if method == "initialize":
        if "refuse" in settings:
            sys.exit(settings["refuse"])
        info = {"protocolVersion": "2025-11-25", "capabilities": ALL, "serverInfo": {"name": NAME}}
        reply(request, info | settings.get(method, {}))
    elif method == "tools/call":
        call(request, params["arguments"])
    else:
        key = f"{method} {params['cursor']}" if "cursor" in params else method
        reply(request, (DEFAULTS | settings).get(key, {"from": NAME}))


with open(f"{NAME}.received", "a", buffering=1) as record:
    record.write(json.dumps({"method": "(start)", "pid": os.getpid()}) + "\n")
    for line in sys.stdin:
        record.write(line)
        received = json.loads(line)
        if "method" in received and "id" in received:
            answer(received)
    record.write('{"method": "(end)"}\n')
