"""Starts each entry of three clients' files as its client would, and calls it with the official
client. Argument: for each server's name, a list of calls as JSON."""

import asyncio
import json
import os
import re
import sys
import tomllib
from pathlib import Path

from mcp import Client, StdioServerParameters

CALLS = json.loads(sys.argv[1])


def entries():
    claude = json.loads((Path.home() / ".claude.json").read_text())
    code = Path(".vscode/mcp.json").read_text(encoding="utf-8-sig")
    code = re.sub(r",(\s*[}\]])", r"\1", re.sub(r"// .*", "", code))
    return {
        **claude["mcpServers"],
        **claude["projects"][os.getcwd()]["mcpServers"],
        **json.loads(code.replace("${workspaceFolder}", os.getcwd()))["servers"],
        **tomllib.loads((Path.home() / ".codex/config.toml").read_text())["mcp_servers"],
    }


async def use(entry, calls):
    env = {**os.environ, **entry.get("env", {})}
    server = StdioServerParameters(command=entry["command"], args=entry.get("args", []), env=env)
    async with Client(server, read_timeout_seconds=120) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = [await client.call_tool(name, arguments) for name, arguments in calls]
    return {"tools": tools, "texts": [result.content[0].text for result in results]}


async def main():
    found = entries()
    print(json.dumps({name: await use(found[name], calls) for name, calls in CALLS.items()}))


asyncio.run(main())
