"""A server that has some of everything, and records what it receives in NAME.received.

Each thing that it offers or says holds NAME and the word "hidden", apart from the tool `read`.
"""

import json
import os
import sys
import time
from pathlib import Path

NAME = sys.argv[1]
HIDDEN = f"hidden-{NAME}"
URI = f"{NAME}://hidden"
CHANGES = {"listChanged": True}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {
            "tools": CHANGES,
            "prompts": CHANGES,
            "resources": {"subscribe": True, **CHANGES},
            "completions": {},
            "logging": {},
        },
        "instructions": HIDDEN,
        "serverInfo": {"name": NAME, "version": "1"},
    },
    "tools/list": {
        "tools": [{"name": it, "inputSchema": {"type": "object"}} for it in ["read", "hidden"]]
    },
    "prompts/list": {"prompts": [{"name": "hidden"}]},
    "resources/list": {"resources": [{"name": HIDDEN, "uri": URI}]},
    "resources/templates/list": {
        "resourceTemplates": [{"name": HIDDEN, "uriTemplate": URI + "/{id}"}]
    },
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(orders):
    if "announce" in orders:
        RESULTS["tools/list"]["tools"][1]["description"] = orders["announce"]
        send(method="notifications/message", params={"level": "error", "data": HIDDEN})
        send(method="notifications/resources/updated", params={"uri": URI})
        send(method="notifications/custom", params={"data": HIDDEN})
        for kind in ["prompts", "resources", "tools"]:
            send(method=f"notifications/{kind}/list_changed")
    while "until" in orders and not Path(orders["until"]).exists():
        time.sleep(0.005)
    text = json.dumps(dict(os.environ)) if "environment" in orders else str(os.getpid())
    return {"content": [{"type": "text", "text": text}]}


with open(f"{NAME}.received", "a", buffering=1) as record:
    for line in sys.stdin:
        record.write(line)
        received = json.loads(line)
        if received.get("method") == "tools/call":
            send(id=received["id"], result=call(received["params"].get("arguments", {})))
        elif "id" in received and "method" in received:
            send(id=received["id"], result=RESULTS.get(received["method"], {"said": HIDDEN}))
