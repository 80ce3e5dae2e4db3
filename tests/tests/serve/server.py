"""A server that records what it receives in NAME.received, and takes its replies from NAME.json.

A tool does what its arguments say. The settings map a method, or "METHOD CURSOR", to a result.
With the setting "stateless" it speaks only that revision.
"""

import json
import os
import sys
import time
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
# Calls that go on once the request of this id is answered.
WAITING = {}


def write(line):
    print(line, flush=True)


def read_settings():
    return json.loads(Path(f"{NAME}.json").read_text())


def reply(request, value, key="result"):
    if key == "result" and "stateless" in read_settings():
        value = {"resultType": "complete"} | value
    write(json.dumps({"jsonrpc": "2.0", "id": request["id"], key: value}))


def call(request, orders):
    token = json.dumps(request["params"]["_meta"]["progressToken"])
    for _ in range(orders.get("times", 1)):
        for message in orders.get("say", []):
            write(json.dumps({"jsonrpc": "2.0", **message}).replace('"$TOKEN"', token))
    sys.stderr.write(orders.get("log", "") * orders.get("times", 1))
    sys.stderr.flush()
    if "await" in orders:
        while not Path(orders["await"]).exists():
            time.sleep(0.01)
        Path(orders["await"]).unlink()
    if "exit" in orders:
        sys.exit(orders["exit"])
    if "after" in orders:
        awaited = orders.pop("after")
        WAITING[awaited] = (request, orders | {"say": orders.get("then", [])})
    elif "rounds" in orders and "inputResponses" not in request["params"]:
        reply(request, {"resultType": "input_required"} | orders["rounds"])
    elif "error" in orders:
        reply(request, orders["error"], "error")
    elif "raw" in orders:
        write(f'{{"jsonrpc":"2.0","id":{request["id"]},"result":{orders["raw"]}}}')
    elif "hang" not in orders:
        reply(request, {"content": [{"type": "text", "text": NAME * orders.get("size", 1)}]})
    if "mark" in orders:
        Path(orders["mark"]).touch()


def answer(request):
    method, params = request["method"], request.get("params", {})
    settings = read_settings()
    if f"{method} says" in settings:
        write(json.dumps({"jsonrpc": "2.0", **settings[f"{method} says"]}))
    time.sleep(settings.get(f"{method} takes", 0))
    if f"{method} exits" in settings:
        sys.exit(1)
    if f"{method} asks" in settings and "asked" not in request:
        WAITING["asked"] = (request | {"asked": True}, None)
        write(json.dumps({"jsonrpc": "2.0", "id": "asked", "method": settings[f"{method} asks"]}))
    elif "stateless" in settings and method == "initialize":
        reply(request, {"code": -32601, "message": "Method not found"}, "error")
    elif "stateless" in settings and method == "server/discover":
        info = {"supportedVersions": ["2026-07-28"], "capabilities": ALL}
        reply(request, info | settings.get(method, {}))
    elif method == "subscriptions/listen":
        meta = {"io.modelcontextprotocol/subscriptionId": request["id"]}
        agreed = {"_meta": meta, "notifications": params["notifications"]}
        method = "notifications/subscriptions/acknowledged"
        write(json.dumps({"jsonrpc": "2.0", "method": method, "params": agreed}))
        for name in params["notifications"]:
            if name.startswith("x/"):
                write(json.dumps({"jsonrpc": "2.0", "method": name, "params": {"_meta": meta}}))
    elif f"{method} hangs" in settings:
        pass
    elif f"{method} error" in settings:
        reply(request, settings[f"{method} error"], "error")
    elif method == "initialize":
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
        elif received.get("id") in WAITING:
            waiting, orders = WAITING.pop(received["id"])
            answer(waiting) if orders is None else call(waiting, orders)
    record.write('{"method": "(end)"}\n')
