"""One session of the official client with the command in the arguments. Each line of the input is
an expression for the tool `run`, and each line of the output is its result."""

import asyncio
import os
import sys

from mcp import Client, MCPError, StdioServerParameters


async def main():
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
    async with Client(server, read_timeout_seconds=60) as client:
        tool = (await client.list_tools()).tools[0].name
        while line := await asyncio.to_thread(sys.stdin.readline):
            try:
                text = (await client.call_tool(tool, {"code": line})).content[0].text
            except MCPError as error:
                text = f"error: {error}"
            print(text.replace("\n", " "), flush=True)


asyncio.run(main())
