"""A stdio MCP server of one era, which knows nothing about what it serves.

A handler takes a `Call` and returns a result. It is written once for both eras: `Call.ask` sends
requests to the client in the older one, and ends the round with `input_required` in the newer.
"""

import itertools
import json
import queue
import sys
import threading

LEGACY = "2025-11-25"
MODERN = "2026-07-28"
META = "io.modelcontextprotocol/"
IDENTITY = {"name": "conformance-fixture", "version": "1"}
CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"subscribe": True},
    "completions": {},
    "logging": {},
}
CACHEABLE = ("/list", "resources/read", "server/discover")


class Refusal(Exception):
    """Becomes a JSON-RPC error."""

    def __init__(self, code, message, **data):
        self.error = {"code": code, "message": message} | ({"data": data} if data else {})


class InputRequired(Exception):
    """Ends a round of a stateless call."""

    def __init__(self, requests, state):
        self.result = {"resultType": "input_required", "inputRequests": requests}
        if state:
            self.result["requestState"] = state


class Call:
    """One request, and the ways to talk to its sender."""

    def __init__(self, server, params):
        self.server = server
        self.params = params
        self.arguments = params.get("arguments", {})
        self.meta = params.get("_meta", {})
        self.offered = self.meta.get(META + "clientCapabilities", server.offered)

    def log(self, text):
        level = self.meta.get(META + "logLevel") if self.server.is_modern else self.server.level
        if level in ("debug", "info"):
            self.server.notify("notifications/message", level="info", data=text)

    def progress(self, done):
        if (token := self.meta.get("progressToken")) is not None:
            self.server.notify(
                "notifications/progress", progressToken=token, progress=done, total=100
            )

    def ask(self, state=None, **requests):
        """The client's answers to `requests`, by the same keys."""
        needed = {request["method"].split("/")[0] for request in requests.values()}
        if missing := {name: {} for name in needed if name not in self.offered}:
            raise Refusal(-32021, "a client capability is missing", requiredCapabilities=missing)
        if not self.server.is_modern:
            return {key: self.server.request(request) for key, request in requests.items()}
        answers = self.params.get("inputResponses") or {}
        if not all(isinstance(answers.get(key), dict) for key in requests):
            raise InputRequired(requests, state)
        if self.params.get("requestState") != state:
            raise Refusal(-32602, "this requestState was not issued")
        return {key: answers[key] for key in requests}


class Server:
    def __init__(self, is_modern, handlers):
        self.is_modern = is_modern
        self.offered = {}
        self.level = "debug"
        self.listeners = {}
        self.waiting = {}
        self.ids = itertools.count()
        self.output = threading.Lock()
        modern = {"server/discover": self.discover}
        legacy = {
            "initialize": self.initialize,
            "logging/setLevel": self.set_level,
            "ping": lambda _: {},
            "resources/subscribe": lambda _: {},
            "resources/unsubscribe": lambda _: {},
        }
        self.handlers = handlers | (modern if is_modern else legacy)

    def run(self):
        for message in map(json.loads, sys.stdin):
            method, params = message.get("method"), message.get("params", {})
            if method is None:
                self.waiting.pop(message["id"]).put(message)
            elif method == "notifications/cancelled":
                self.listeners.pop(params["requestId"], None)
            elif method == "subscriptions/listen" and self.is_modern:
                self.listen(message["id"], params["notifications"])
            elif "id" in message:
                args = (message["id"], method, params)
                threading.Thread(target=self.answer, args=args, daemon=True).start()

    def answer(self, request_id, method, params):
        try:
            self.send(id=request_id, result=self.result(method, Call(self, params)))
        except InputRequired as unfinished:
            self.send(id=request_id, result=unfinished.result)
        except Refusal as refusal:
            self.send(id=request_id, error=refusal.error)

    def result(self, method, call):
        if method not in self.handlers:
            raise Refusal(-32601, f"no method {method}")
        version = call.meta.get(META + "protocolVersion")
        if version != (MODERN if self.is_modern else None):
            raise Refusal(-32602, f"a request of the other era: its version is {version}")
        result = self.handlers[method](call)
        if not self.is_modern:
            return result
        hints = {"ttlMs": 0, "cacheScope": "private"} if method.endswith(CACHEABLE) else {}
        return result | hints | {"resultType": "complete", "_meta": {META + "serverInfo": IDENTITY}}

    def initialize(self, call):
        self.offered = call.params["capabilities"]
        return {"protocolVersion": LEGACY, "capabilities": CAPABILITIES, "serverInfo": IDENTITY}

    def discover(self, _):
        return {"supportedVersions": [MODERN], "capabilities": CAPABILITIES}

    def set_level(self, call):
        self.level = call.params["level"]
        return {}

    def listen(self, request_id, wanted):
        tag = {META + "subscriptionId": request_id}
        self.notify("notifications/subscriptions/acknowledged", notifications=wanted, _meta=tag)
        self.listeners[request_id] = wanted

    def announce(self, kind):
        """Says that the list of tools or prompts has changed."""
        method = f"notifications/{kind}/list_changed"
        if not self.is_modern:
            self.notify(method)
        for request_id, wanted in list(self.listeners.items()):
            if wanted.get(f"{kind}ListChanged"):
                self.notify(method, _meta={META + "subscriptionId": request_id})

    def request(self, request):
        request_id, inbox = next(self.ids), queue.SimpleQueue()
        self.waiting[request_id] = inbox
        self.send(id=request_id, **request)
        reply = inbox.get()
        if "error" in reply:
            raise Refusal(-32603, f"the client refused: {reply['error']}")
        return reply["result"]

    def notify(self, method, **params):
        self.send(method=method, params=params)

    def send(self, **message):
        with self.output:
            print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
