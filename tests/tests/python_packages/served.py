"""An MCP server that answers every call with the packages that are installed just then."""

import importlib.metadata
import json
import sys


def result(method):
    found = sorted(f"{it.name} {it.version}" for it in importlib.metadata.distributions())
    return {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}},
        "tools/list": {"tools": [{"name": "versions"}]},
        "tools/call": {"content": [{"type": "text", "text": ", ".join(found)}]},
    }.get(method)


def main():
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = {"jsonrpc": "2.0", "id": request["id"], "result": result(request["method"])}
            print(json.dumps(reply), flush=True)
