"""A mock of the models' APIs. It asks for one call of the tool `reveal` of the server `good`."""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from server import MARK

IDS = itertools.count()
USAGE = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}


def offered(tools, namespace=None):
    """The namespace and the name of each server's `reveal`, as this client spells them."""
    for tool in tools:
        name = tool.get("function", tool).get("name", "")
        if name.endswith("reveal"):
            yield namespace, name
        yield from offered(tool.get("tools") or tool.get("functionDeclarations") or [], name)


def anthropic(tool):
    block = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "done"}
    if tool:
        block = {"type": "tool_use", "id": f"toolu_{next(IDS)}", "name": tool[1], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": "{}"}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "mock"}
    stop = {"stop_reason": "tool_use" if tool else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": USAGE}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": USAGE},
        {"type": "message_stop"},
    ]


def responses(tool):
    text = [{"type": "output_text", "text": "done"}]
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": text}
    if tool:
        item = {"type": "function_call", "call_id": f"call_{next(IDS)}", "arguments": "{}"}
        item |= {"namespace": tool[0], "name": tool[1]}
    return [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_1", "usage": USAGE}},
    ]


def chat(tool):
    delta = {"role": "assistant", "content": "done"}
    if tool:
        call = {"index": 0, "id": f"call_{next(IDS)}", "type": "function"}
        call["function"] = {"name": tool[1], "arguments": "{}"}
        delta = {"role": "assistant", "tool_calls": [call]}
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if tool else "stop"}
    return [{"id": "1", "object": "chat.completion.chunk", "model": "mock", "choices": [choice]}]


def gemini(tool):
    part = {"functionCall": {"name": tool[1], "args": {}}} if tool else {"text": "done"}
    return [
        {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    ]


APIS = {
    "/messages": anthropic,
    "/responses": responses,
    "/chat/completions": chat,
    ":streamGenerateContent": gemini,
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        path = self.path.split("?")[0]
        api = next((api for end, api in APIS.items() if path.endswith(end)), None)
        if not api:
            return self.send_error(404)
        self.server.requests.append(body)
        self.server.on_request(body)
        tools = list(offered(json.loads(body).get("tools") or []))
        self.server.tools |= {f"{namespace or ''}{name}" for namespace, name in tools}
        tool = next((tool for tool in tools if "good" in str(tool)), None)
        # A call that fails has no mark in its result, and must not be asked for again and again.
        is_done = MARK in body or self.server.calls >= 4
        self.server.calls += bool(tool)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in api(None if is_done else tool):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    """Listens on loopback, and keeps the body of each request and the tools that it was offered."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.on_request = lambda _body: None
        self.forget()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def forget(self):
        self.requests, self.tools, self.calls = [], set(), 0
