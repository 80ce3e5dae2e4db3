"""An MCP server for tests. Each test appends a script that replaces some of the `on_` handlers.

It notes its process id in `pid`, and every line that it reads in `received`.
"""

import json
import os
import signal  # noqa: F401 (the tests' scripts use it)
import subprocess
import sys
import time
from typing import Any

Message = dict[str, Any]

TOOLS: list[Any] = [{"name": "work", "inputSchema": {"type": "object"}}]


def write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def log(text: str) -> None:
    sys.stderr.buffer.write(text.encode())
    sys.stderr.buffer.flush()


def line(**members: Any) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **members}).encode() + b"\n"


def send(**members: Any) -> None:
    write(line(**members))


def reply(request: Message, **result: Any) -> None:
    send(id=request["id"], result=result)


def reply_raw(request: Message, result: str) -> None:
    write(f'{{"jsonrpc":"2.0","id":{request["id"]},"result":{result}}}\n'.encode())


def text(words: str) -> Message:
    return {"content": [{"type": "text", "text": words}]}


def note(name: str, content: object = "") -> None:
    with open(f"{name}.new", "w") as file:
        file.write(str(content))
    os.rename(f"{name}.new", name)


def read() -> Message | None:
    data = sys.stdin.buffer.readline()
    if not data.endswith(b"\n"):
        return None
    with open("received", "ab", buffering=0) as file:
        file.write(data)
    return json.loads(data)


def hang() -> None:
    time.sleep(120)


def leave_a_grandchild() -> None:
    """Starts a process outside our group that holds our streams until our input is closed."""
    wait = "import select; p = select.poll(); p.register(0, 0); p.poll(120_000)"
    subprocess.Popen([sys.executable, "-IS", "-c", wait], start_new_session=True)


def on_initialize(request: Message) -> None:
    reply(
        request,
        protocolVersion=request["params"]["protocolVersion"],
        capabilities={"tools": {}},
        serverInfo={"name": "scripted", "version": "1.0"},
    )


def on_list(request: Message) -> None:
    reply(request, tools=TOOLS)


def on_call(request: Message, arguments: Message) -> None:
    reply(request, **text(request["params"]["name"]))


def on_eof() -> None:
    note("eof")


def serve() -> None:
    while (message := read()) is not None:
        method = message.get("method")
        if method == "initialize":
            on_initialize(message)
        elif method == "tools/list":
            on_list(message)
        elif method == "tools/call":
            on_call(message, message["params"]["arguments"])
        elif method == "ping":
            reply(message)
    on_eof()


note("pid", os.getpid())
