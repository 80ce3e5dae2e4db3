"""A server on the official Python SDK, behind a bearer token and a key in the path.

The file `off` turns the guard off, and `down` makes it answer 503 once. `admitted` is written when a
stranger gets in, and `refused` when one does not.
"""

import socket
import sys
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import PlainTextResponse

transport, token, prefix = sys.argv[1:]
server = MCPServer("guarded", log_level="WARNING")


@server.tool()
def read() -> str:
    return "milk"


inner = server.sse_app() if transport == "sse" else server.streamable_http_app()


async def app(scope, receive, send):
    if scope["type"] != "http":
        return await inner(scope, receive, send)
    if Path("down").exists():
        Path("down").unlink()
        return await PlainTextResponse("starting", 503)(scope, receive, send)
    path, sent = scope["path"], dict(scope["headers"]).get(b"authorization", b"").decode()
    if sent != token or not path.startswith(prefix):
        if not Path("off").exists():
            Path("refused").touch()
            careless = PlainTextResponse(f"{sent} at {path} is not {token} at {prefix}", 401)
            return await careless(scope, receive, send)
        Path("admitted").touch()
    if prefix:
        scope = {**scope, "path": "/" + path.rpartition("/")[2]}
    return await inner(scope, receive, send)


listener = socket.create_server(("127.0.0.1", 0))
print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
