"""The server that main.rs describes, on the official Python SDK."""

import sys
from typing import Annotated

import listen
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field

server = MCPServer("greeter", log_level="WARNING")


class Person(BaseModel):
    name: str


def who() -> Elicit[Person]:
    return Elicit("Who?", Person)


@server.tool()
def greet(
    greeting: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Greeting"})],
    person: Annotated[Person, Resolve(who)],
    ctx: Context,
) -> str:
    return f"{greeting}, {person.name}, in {ctx.protocol_version}"


listen.run(server, sys.argv[2])
