"""Makes calls through the official SDK, gives each question the next answer, and prints what it saw."""

import asyncio
import json
import os
import sys

from mcp import Client, MCPError, StdioServerParameters
from mcp_types import ElicitResult

ERA, CALLS, ANSWERS, COMMAND, *ARGS = sys.argv[1:]
answers, seen = ANSWERS.split(), []


async def answer(_context, params):
    seen.append(f"{params.message} {params.requested_schema['properties']['allow']['enum']}")
    choice = answers.pop(0)
    if choice == "late":
        # The server makes this file as it gives up.
        while not os.path.exists("gave-up"):
            await asyncio.sleep(0.05)
        choice = "once"
    if choice == "decline":
        return ElicitResult(action="decline")
    return ElicitResult(action="accept", content={"allow": choice})


async def main():
    if "--http" not in ARGS:
        return await converse(
            StdioServerParameters(command=COMMAND, args=ARGS, env=dict(os.environ))
        )
    gateway = await asyncio.create_subprocess_exec(COMMAND, *ARGS, stderr=asyncio.subprocess.PIPE)
    try:
        async for line in gateway.stderr:
            if line.startswith(b"listening on "):
                return await converse(line.split()[-1].decode() + "/mcp")
    finally:
        gateway.terminate()
        await gateway.wait()


async def converse(server):
    async with Client(server, mode=ERA, elicitation_callback=answer if answers else None) as client:
        for tool, value in json.loads(CALLS):
            if tool == "paste":
                words = seen[-1].split("can run: mecha-run ")[1]
                shell = await asyncio.create_subprocess_exec(
                    "sh", "-c", f'"$0" {words} --yes >&2', COMMAND
                )
                await shell.wait()
                continue
            try:
                result = await client.call_tool(tool, {"path": value})
                seen.append("\n".join(block.text for block in result.content))
            except MCPError as error:
                seen.append(str(error))
    print(json.dumps(seen))


asyncio.run(main())
