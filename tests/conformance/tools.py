"""The tools that the suite calls. Each is listed under its function's name."""

import json
import secrets

from content import AUDIO, IMAGE, ROOTS, STRING, embedded, form, sample, text
from wire import Refusal

TOOLS = {}
CHANGES = {"tools": 0, "prompts": 0}
STATE = secrets.token_hex(8)
NAME = form("Your name?", name=STRING)
CONFIRM = form("Go on?", ok={"type": "boolean"})

PARAMETERS = {
    "test_sampling": {"prompt": STRING},
    "test_elicitation": {"message": STRING},
    "test_custom_header": {"region": STRING | {"x-mcp-header": "Region"}},
}


def tool(function):
    TOOLS[function.__name__] = function
    return function


def listing(_):
    def described(name):
        schema = {"type": "object", "properties": PARAMETERS.get(name, {})}
        return {"name": name, "description": f"Edition {CHANGES['tools']}", "inputSchema": schema}

    return {"tools": [described(name) for name in TOOLS]}


def run(call):
    if call.params["name"] not in TOOLS:
        raise Refusal(-32602, "no such tool")
    return TOOLS[call.params["name"]](call)


def result(*blocks):
    return {"content": list(blocks)}


def echo(answers):
    return result(text(json.dumps(answers)))


def change(call, kind):
    CHANGES[kind] += 1
    call.server.announce(kind)
    return result(text("changed"))


@tool
def test_simple_text(_):
    return result(text("plain words"))


@tool
def test_image_content(_):
    return result(IMAGE)


@tool
def test_audio_content(_):
    return result(AUDIO)


@tool
def test_embedded_resource(_):
    return result(embedded("test://embedded-resource"))


@tool
def test_multiple_content_types(_):
    return result(text("three kinds"), IMAGE, embedded("test://mixed-content-resource"))


@tool
def test_custom_header(call):
    return echo(call.arguments)


@tool
def test_error_handling(_):
    return result(text("this tool always fails")) | {"isError": True}


@tool
def test_tool_with_logging(call):
    for stage in ("begun", "halfway", "ended"):
        call.log(stage)
    return result(text("logged"))


@tool
def test_logging_tool(call):
    return test_tool_with_logging(call)


@tool
def test_tool_with_progress(call):
    for done in (0, 50, 100):
        call.progress(done)
    return result(text("finished"))


@tool
def test_trigger_tool_change(call):
    return change(call, "tools")


@tool
def test_trigger_prompt_change(call):
    return change(call, "prompts")


@tool
def test_sampling(call):
    return echo(call.ask(reply=sample(call.arguments["prompt"])))


@tool
def test_missing_capability(call):
    return echo(call.ask(reply=sample("Anything")))


@tool
def test_elicitation(call):
    return echo(call.ask(user=form(call.arguments["message"], username=STRING, email=STRING)))


@tool
def test_streaming_elicitation(call):
    return echo(call.ask(confirm=CONFIRM))


@tool
def test_elicitation_sep1034_defaults(call):
    fields = {
        "name": STRING | {"default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    }
    return echo(call.ask(user=form("Check these", **fields)))


@tool
def test_elicitation_sep1330_enums(call):
    plain = STRING | {"enum": [f"option{n}" for n in (1, 2, 3)]}
    titled = [{"const": f"value{n}", "title": f"Value {n}"} for n in (1, 2, 3)]
    fields = {
        "untitledSingle": plain,
        "titledSingle": STRING | {"oneOf": titled},
        "legacyEnum": STRING | {"enum": ["opt1", "opt2", "opt3"], "enumNames": ["A", "B", "C"]},
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    }
    return echo(call.ask(user=form("Choose", **fields)))


@tool
def test_input_required_result_elicitation(call):
    return echo(call.ask(user_name=NAME))


@tool
def test_input_required_result_sampling(call):
    return echo(call.ask(capital_question=sample("Name a capital")))


@tool
def test_input_required_result_list_roots(call):
    return echo(call.ask(client_roots=ROOTS))


@tool
def test_input_required_result_request_state(call):
    call.ask(STATE, confirm=CONFIRM)
    return result(text("state-ok"))


@tool
def test_input_required_result_tampered_state(call):
    return test_input_required_result_request_state(call)


@tool
def test_input_required_result_multiple_inputs(call):
    return echo(call.ask(STATE, user_name=NAME, greeting=sample("Greet"), client_roots=ROOTS))


@tool
def test_input_required_result_multi_round(call):
    second = f"{STATE}-again"
    if call.params.get("requestState") != second:
        call.ask(STATE, step1=NAME)
    return echo(call.ask(second, step2=form("Your colour?", color=STRING)))


@tool
def test_input_required_result_capabilities(call):
    requests = {"elicitation": NAME, "sampling": sample("Greet"), "roots": ROOTS}
    return echo(call.ask(**{name: requests[name] for name in requests if name in call.offered}))
