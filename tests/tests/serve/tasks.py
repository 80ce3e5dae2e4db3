"""`tasks.py NAME [stateless]`: a tool that requires a task, and an app that is not listed.

Every server gives its tasks the same ids. A task asks for a name if its arguments say so, and never
ends if they say that. What it receives goes into NAME.received.
"""

import json
import sys
from pathlib import Path

NAME, IS_STATELESS = sys.argv[1], "stateless" in sys.argv
EXTENSIONS = {"io.modelcontextprotocol/tasks": {}, "io.modelcontextprotocol/ui": {}}
RELATED = "io.modelcontextprotocol/related-task"
QUESTION = {"message": "Who?", "requestedSchema": {"type": "object", "properties": {}}}
TOOL = {
    "name": "slow",
    "inputSchema": {"type": "object"},
    "execution": {"taskSupport": "required"},
    "_meta": {"ui": {"resourceUri": f"ui://{NAME}/view"}},
}
TASKS, WAITING = {}, {}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def outcome(key):
    text = f"[mecha] {NAME} finished {key} for {TASKS[key].get('who')}"
    return {"content": [{"type": "text", "text": text}]}


def create(params):
    key, orders = f"t{len(TASKS)}", params["arguments"]
    if "exit" in orders:
        sys.exit(1)
    for other in orders.get("tell of", []):
        send(method="notifications/tasks/status", params={"taskId": other, "status": "failed"})
    if "first" in orders and "requestState" not in params:
        return {"result": {"resultType": "input_required", "requestState": "second"}}
    if IS_STATELESS:
        offered = params["_meta"]["io.modelcontextprotocol/clientCapabilities"]
        if "io.modelcontextprotocol/tasks" not in offered.get("extensions", {}):
            data = {"requiredCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}}}
            return {"error": {"code": -32021, "message": "needs tasks", "data": data}}
    elif "task" not in params:
        return {"error": {"code": -32601, "message": "needs a task"}}
    TASKS[key] = orders
    task = {"taskId": key, "status": "working"}
    if IS_STATELESS:
        return {"result": {"resultType": "task", **task}}
    send(method="notifications/tasks/status", params=task)
    return {"result": {"task": task}}


def poll(key):
    orders = TASKS[key]
    if "hang" in orders:
        return {"status": "working", "pollIntervalMs": 10}
    if "fail" in orders:
        return {"status": "failed", "error": {"code": 7, "message": "out of ideas"}}
    if "ask" in orders and "who" not in orders:
        question = {"method": "elicitation/create", "params": QUESTION}
        return {"status": "input_required", "inputRequests": {"q": question}, "pollIntervalMs": 10}
    return {"status": "completed", "result": outcome(key)}


def answer(request, method, params):
    key = params.get("taskId")
    if method == ("server/discover" if IS_STATELESS else "initialize"):
        capabilities = {"tools": {}, "resources": {}, "extensions": EXTENSIONS}
        if IS_STATELESS:
            return {"result": {"supportedVersions": ["2026-07-28"], "capabilities": capabilities}}
        capabilities["tasks"] = {"list": {}, "requests": {"tools": {"call": {}}}}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": capabilities}}
    if method == "tools/call":
        return create(params)
    if method == "tasks/get":
        return {"result": {"taskId": key, **poll(key)}}
    if method == "tasks/update":
        TASKS[key]["who"] = params["inputResponses"]["q"]["content"]["name"]
    if method == "tasks/result":
        state, related = poll(key), {"_meta": {RELATED: {"taskId": key}}}
        if state["status"] == "input_required":
            WAITING[key] = request
            send(id=key, method="elicitation/create", params=QUESTION | related)
        if state["status"] == "completed":
            return {"result": state["result"] | related}
        return {"error": state["error"]} if "error" in state else None
    results = {
        "tools/list": {"tools": [TOOL]},
        "tasks/list": {"tasks": [{"taskId": key} for key in TASKS]},
        "tasks/update": {},
        "tasks/cancel": {},
        "resources/list": {"resources": []},
        "resources/read": {"contents": [{"text": NAME}]},
    }
    unknown = {"error": {"code": -32601, "message": "Method not found"}}
    return {"result": results[method]} if method in results else unknown


for line in sys.stdin:
    with Path(f"{NAME}.received").open("a") as record:
        record.write(line)
    message = json.loads(line)
    if "method" not in message:
        TASKS[message["id"]]["who"] = message["result"]["content"]["name"]
        message = WAITING.pop(message["id"])
    if "id" in message and (reply := answer(message, message["method"], message["params"])):
        if IS_STATELESS and "result" in reply:
            reply["result"].setdefault("resultType", "complete")
        send(id=message["id"], **reply)
