import asyncio

from mcp import Client
from mecha_run import stdio_parameters


async def main() -> None:
    command = ["npx", "-y", "@modelcontextprotocol/server-filesystem", "."]
    async with Client(stdio_parameters(command, read_only=True)) as client:
        print(await client.call_tool("list_directory", {"path": "."}))
        # The sandbox refuses this one.
        print(await client.call_tool("write_file", {"path": "new.txt", "content": "hello"}))


asyncio.run(main())
