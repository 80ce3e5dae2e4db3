"""Content blocks, and the requests that a server may make of a client."""

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
SILENCE = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQIAAACAgA=="
IMAGE = {"type": "image", "mimeType": "image/png", "data": PIXEL}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": SILENCE}
ROOTS = {"method": "roots/list", "params": {}}
STRING = {"type": "string"}


def text(words):
    return {"type": "text", "text": words}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "inner"}}


def from_user(*blocks):
    return [{"role": "user", "content": block} for block in blocks]


def form(message, /, **fields):
    schema = {"type": "object", "properties": fields}
    return {
        "method": "elicitation/create",
        "params": {"message": message, "requestedSchema": schema},
    }


def sample(prompt):
    params = {"messages": from_user(text(prompt)), "maxTokens": 100}
    return {"method": "sampling/createMessage", "params": params}
