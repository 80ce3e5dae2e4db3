"""A server that runs calls side by side, and records what it receives in NAME.received.

A call does what its arguments say, in the order of `call` below.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

NAME = sys.argv[1]
MARKED = {
    "region": {"type": "string", "x-mcp-header": "Region"},
    "shard": {"type": "integer", "x-mcp-header": "Shard"},
}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {"listChanged": True}},
        "serverInfo": {"name": NAME, "version": "1"},
    },
    "tools/list": {
        "tools": [{"name": "work", "inputSchema": {"type": "object", "properties": MARKED}}]
    },
}
WRITING = threading.Lock()
ASKED = {}
JOB = Path.home() / "job"


def send(**message):
    with WRITING:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def ask(text):
    key, answer = uuid.uuid4().hex, queue.Queue()
    ASKED[key] = answer
    messages = [{"role": "user", "content": {"type": "text", "text": text}}]
    send(id=key, method="sampling/createMessage", params={"messages": messages, "maxTokens": 1})
    reply = answer.get()
    return reply["result"]["content"]["text"] if "result" in reply else "refused"


def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.005)


def call(request, orders):
    text = orders.get("echo", "") * orders.get("times", 1)
    if "progress" in orders:
        token = request["params"]["_meta"]["progressToken"]
        params = {"progressToken": token, "progress": 1, "message": orders["progress"]}
        send(method="notifications/progress", params=params)
    if "until" in orders:
        wait_for(orders["until"])
    if "ask" in orders:
        text = ask(orders["ask"])
    if "keep" in orders:
        with (Path.home() / "notes").open("a+") as notes:
            notes.write(orders["keep"])
            notes.seek(0)
            text = notes.read()
    if "abandon" in orders:
        JOB.write_text(orders["abandon"])
        os._exit(1)
    if "describe" in orders:
        RESULTS["tools/list"]["tools"][0]["description"] = orders["describe"]
        send(method="notifications/tools/list_changed")
    if "env" in orders:
        text = os.environ[orders["env"]]
    if "shell" in orders:
        text = subprocess.getoutput(orders["shell"])
    if "pid" in orders:
        text = str(os.getpid())
    send(id=request["id"], result={"content": [{"type": "text", "text": text}]})
    if "later" in orders:
        wait_for(orders["later"])
        send(method="notifications/message", params={"level": "error", "data": orders["later"]})
        ask(orders["later"])
        Path("answered").touch()


if JOB.exists():
    sys.exit(f"cannot resume {JOB.read_text()}")
with open(f"{NAME}.received", "a", buffering=1) as record:
    for line in sys.stdin:
        record.write(line)
        received = json.loads(line)
        if "method" not in received:
            ASKED.pop(received["id"]).put(received)
        elif received["method"] == "tools/call":
            job = (received, received["params"].get("arguments", {}))
            threading.Thread(target=call, args=job, daemon=True).start()
        elif "id" in received:
            send(id=received["id"], result=RESULTS.get(received["method"], {}))
    record.write('{"method": "(end)"}\n')
