"""An MCP server that answers every call with the packages that it is installed with."""

import importlib.metadata
import json
import sys


def main():
    found = sorted(f"{it.name} {it.version}" for it in importlib.metadata.distributions())
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}},
        "tools/list": {"tools": [{"name": "versions"}]},
        "tools/call": {"content": [{"type": "text", "text": ", ".join(found)}]},
    }
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = {"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"])}
            print(json.dumps(reply), flush=True)
