"""Runs a server of either Python SDK on a transport."""

import socket
import sys


def run(server, transport):
    if transport == "stdio":
        return server.run()
    import uvicorn

    app = server.sse_app() if transport == "sse" else server.streamable_http_app()
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    return uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
