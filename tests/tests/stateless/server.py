"""A server on the official SDK that asks, logs and announces."""

from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("official")


class Person(BaseModel):
    name: str


def ask_who() -> Elicit[Person]:
    return Elicit("Who?", Person)


@server.tool()
def greet(person: Annotated[Person, Resolve(ask_who)]) -> str:
    return f"hello {person.name}"


@server.resource("note://today")
def today() -> str:
    return "nothing"


@server.tool()
async def stir(ctx: Context) -> str:
    await ctx.warning("stirring")
    await ctx.notify_resource_updated("note://today")
    await ctx.notify_tools_changed()
    return ctx.request_context.protocol_version


server.run()
