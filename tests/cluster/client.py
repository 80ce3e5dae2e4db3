"""An MCP client that hides no failure, and many of them at once."""

import collections
import functools
import http.client
import json
import socket
import ssl
import threading
import time
import uuid

HOST = "mcp.example.com"


class Failed(Exception):
    def __init__(self, status, body):
        super().__init__(f"{status}: {body[:300]}")
        self.status = status


@functools.cache
def context():
    return ssl.create_default_context(cafile="ca.crt")


class Connection(http.client.HTTPConnection):
    """TLS to the guide's host, at `address` if that is given."""

    def __init__(self, address=None):
        self.address = address or (HOST, 443)
        super().__init__(HOST, self.address[1])

    def connect(self):
        plain = socket.create_connection(self.address, timeout=90)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock = context().wrap_socket(plain, server_hostname=HOST)


class Client:
    def __init__(self, token, address=None):
        self.token, self.connection = token, Connection(address)
        self.session, self.reconnects = None, 0

    def post(self, message):
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Accept": "application/json",
            "Content-Type": "application/json",
        }
        if self.session:
            headers["Mcp-Session-Id"] = self.session
        try:
            body = json.dumps({"jsonrpc": "2.0"} | message).encode()
            self.connection.request("POST", "/mcp", body, headers)
            response = self.connection.getresponse()
            body = response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            raise Failed(None, repr(error)) from error
        if response.status >= 300:
            raise Failed(response.status, body)
        self.session = response.getheader("Mcp-Session-Id", self.session)
        if "id" not in message:
            return None
        result = json.loads(body.strip() or "{}").get("result")
        if result is None or result.get("isError"):
            raise Failed(response.status, body)
        return result

    def initialize(self):
        info = {"name": "test", "version": "1"}
        params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}
        self.post({"id": 0, "method": "initialize", "params": params})
        self.post({"method": "notifications/initialized"})

    def request(self, method, params):
        """A 404, and nothing else, makes it open a new session and ask again."""
        for attempt in range(20):
            try:
                if not self.session:
                    self.initialize()
                return self.post({"id": uuid.uuid4().hex, "method": method, "params": params})
            except Failed as failure:
                if failure.status != 404:
                    raise
                self.session, self.reconnects = None, self.reconnects + 1
                time.sleep(attempt / 10)
        raise Failed(404, "no session lasts")

    def tools(self):
        return {tool["name"] for tool in self.request("tools/list", {})["tools"]}

    def call(self, name, **arguments):
        result = self.request("tools/call", {"name": name, "arguments": arguments})
        return json.loads(result["content"][0]["text"])

    def echo(self):
        return self.call("probe__echo", id=uuid.uuid4().hex)


Call = collections.namedtuple("Call", "id start end pod_before failure")


class Load:
    """Keeps a call of each token in flight. Every tenth client's calls outlast the drain delay."""

    def __init__(self, tokens):
        self.clients = [Client(token) for token in tokens]
        self.latest, self.calls = [None] * len(tokens), []
        self.stopped = threading.Event()
        self.threads = [threading.Thread(target=self.work, args=[n]) for n in range(len(tokens))]

    def work(self, number):
        seconds = 1 + number / 100 if number % 10 else 10
        while not self.stopped.is_set():
            id, start, failure = uuid.uuid4().hex, time.monotonic(), None
            before = self.latest[number]
            try:
                arguments = {"id": id, "seconds": seconds if before else 0}
                self.latest[number] = self.clients[number].call("probe__echo", **arguments)
                assert self.latest[number]["id"] == id, "it got another call's result"
            except (Failed, AssertionError, ValueError) as error:
                failure = error
            self.calls.append(Call(id, start, time.monotonic(), before and before["pod"], failure))
            if failure:
                time.sleep(0.5)

    def __enter__(self):
        for number, thread in enumerate(self.threads):
            thread.start()
            # Each first call starts a server, and ten at a time are enough for a small machine.
            while sum(map(bool, self.latest)) + len(self.failures()) < number - 10:
                time.sleep(0.05)
        return self

    def __exit__(self, *_):
        self.stopped.set()
        for thread in self.threads:
            thread.join()

    def failures(self):
        return [call for call in self.calls if call.failure]

    def reconnects(self):
        return sum(client.reconnects for client in self.clients)

    def everyone(self, condition):
        return all(result and condition(result) for result in self.latest)
