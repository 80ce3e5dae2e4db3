"""The client that main.rs describes, on the official Python SDK."""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult

ERA, TRANSPORT, TARGET, *ARGS = sys.argv[1:]


def server():
    if TRANSPORT == "stdio":
        return StdioServerParameters(command=TARGET, args=ARGS, env=dict(os.environ))
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
    if TRANSPORT == "sse":
        return sse_client(TARGET, headers=headers, timeout=120)
    http = httpx2.AsyncClient(headers=headers, timeout=120)
    return streamable_http_client(TARGET, http_client=http)


async def answer(*_):
    return ElicitResult(action="accept", content={"name": "Ada"})


async def main():
    mode = "legacy" if ERA == "legacy" else "auto"
    async with Client(server(), mode=mode, elicitation_callback=answer) as client:
        report = {"revision": client.protocol_version, "tools": {}}
        for tool in (await client.list_tools()).tools:
            result = await client.call_tool(tool.name, {"greeting": "Grüß dich"})
            report["tools"][tool.name] = result.content[0].text
    print(json.dumps(report))


asyncio.run(main())
