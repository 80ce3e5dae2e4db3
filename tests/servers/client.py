"""An MCP client over stdio, as small as the cases allow."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import threading

TIMEOUT = 180


class Failed(Exception):
    """Its text is what the client was told."""


class Client:
    def __init__(self, words, env, cwd):
        self.errors = open(os.memfd_create("errors"), "w+")  # noqa: SIM115 (closed by __exit__)
        self.messages, self.count = queue.Queue(), 0
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.errors}
        self.process = subprocess.Popen(
            words, env=env, cwd=cwd, text=True, start_new_session=True, **streams
        )
        threading.Thread(target=self.read, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self.process.stdin.close()
            self.process.wait(3)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.errors.close()

    def read(self):
        for line in self.process.stdout:
            with contextlib.suppress(ValueError):
                self.messages.put(dict(json.loads(line)))
        self.messages.put(None)

    def send(self, **message):
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def request(self, method, **params):
        self.count += 1
        self.send(id=self.count, method=method, params=params)
        with contextlib.suppress(queue.Empty):
            while (message := self.messages.get(timeout=TIMEOUT)) is not None:
                if "method" in message and "id" in message:
                    self.send(id=message["id"], error={"code": -32601, "message": "not offered"})
                elif message.get("id") == self.count and "error" in message:
                    raise Failed(message["error"]["message"])
                elif message.get("id") == self.count:
                    return message["result"]
        self.errors.seek(0)
        raise Failed(f"no reply to {method}\n{self.errors.read()[-3000:]}")

    def start(self):
        info = {"name": "editor", "version": "1"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=info)
        self.send(method="notifications/initialized")
        self.request("tools/list")

    def call(self, tool, args, expect):
        result = self.request("tools/call", name=tool, arguments=args)
        text = "\n".join(block.get("text", json.dumps(block)) for block in result["content"])
        if result.get("isError") or expect not in text:
            raise Failed(f"{tool}: {text}")
        return text
