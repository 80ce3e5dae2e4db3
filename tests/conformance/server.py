"""`server.py legacy|modern`: what the conformance suite expects to find behind the gateway."""

import json
import re
import sys

import tools
from content import IMAGE, PIXEL, STRING, embedded, form, from_user, text
from wire import Refusal, Server

# By name: its arguments, and its content.
PROMPTS = {
    "test_simple_prompt": ([], lambda _: [text("a plain prompt")]),
    "test_prompt_with_arguments": (
        ["arg1", "arg2"],
        lambda call: [text(json.dumps(call.arguments))],
    ),
    "test_prompt_with_embedded_resource": (
        ["resourceUri"],
        lambda call: [embedded(call.arguments["resourceUri"]), text("Read it")],
    ),
    "test_prompt_with_image": ([], lambda _: [IMAGE, text("Describe it")]),
    "test_input_required_result_prompt": (
        [],
        lambda call: [text(json.dumps(call.ask(user_context=form("About?", context=STRING))))],
    ),
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "fixed words"},
    "test://static-binary": {"mimeType": "image/png", "blob": PIXEL},
    "test://watched-resource": {"mimeType": "text/plain", "text": "watched words"},
}
TEMPLATE = {"uriTemplate": "test://template/{id}/data", "name": "data"}


def list_prompts(_):
    def described(name):
        arguments = [{"name": argument, "required": True} for argument in PROMPTS[name][0]]
        edition = f"Edition {tools.CHANGES['prompts']}"
        return {"name": name, "description": edition, "arguments": arguments}

    return {"prompts": [described(name) for name in PROMPTS]}


def get_prompt(call):
    if call.params["name"] not in PROMPTS:
        raise Refusal(-32602, "no such prompt")
    return {"messages": from_user(*PROMPTS[call.params["name"]][1](call))}


def list_resources(_):
    return {"resources": [{"uri": uri, "name": uri, "description": uri} for uri in RESOURCES]}


def read_resource(call):
    uri = call.params["uri"]
    if match := re.fullmatch(r"test://template/([^/]+)/data", uri):
        content = {"mimeType": "application/json", "text": json.dumps({"id": match[1]})}
    elif not (content := RESOURCES.get(uri)):
        raise Refusal(-32602 if call.server.is_modern else -32002, "no such resource", uri=uri)
    return {"contents": [{"uri": uri, **content}]}


HANDLERS = {
    "tools/list": tools.listing,
    "tools/call": tools.run,
    "prompts/list": list_prompts,
    "prompts/get": get_prompt,
    "resources/list": list_resources,
    "resources/templates/list": lambda _: {"resourceTemplates": [TEMPLATE]},
    "resources/read": read_resource,
    "completion/complete": lambda _: {"completion": {"values": ["first", "second"]}},
}

Server({"legacy": False, "modern": True}[sys.argv[1]], HANDLERS).run()
