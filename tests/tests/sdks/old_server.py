"""A server on Python's `mcp` 1.9, which has no elicitation."""

import sys

import listen
from mcp.server.fastmcp import Context, FastMCP

server = FastMCP("greeter", log_level="WARNING")


@server.tool()
async def greet(greeting: str, ctx: Context) -> str:
    await ctx.session.send_ping()
    return f"{greeting}, after an initialize for {ctx.session.client_params.protocolVersion}"


listen.run(server, sys.argv[2])
