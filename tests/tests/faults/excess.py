"""A server that has as much of one thing as it is told: excess.py LIMIT AMOUNT."""

import json
import sys

LIMIT, AMOUNT = sys.argv[1], int(sys.argv[2])


def amount(limit, usual):
    return AMOUNT if limit == LIMIT else usual


def pour(stream, byte, count):
    for start in range(0, count, 1 << 16):
        stream.write(byte * min(1 << 16, count - start))


def reply(request, result, size=0):
    start = f'{{"jsonrpc":"2.0","id":{json.dumps(request["id"])},"result":{result}'
    sys.stdout.write(start)
    pour(sys.stdout, " ", size - len(start) - 1)
    print("}", flush=True)


def page(number):
    tools = [{"name": f"t{n}"} for n in range(amount("tools", 1))] if number == 1 else []
    more = {"nextCursor": str(number + 1)} if number < amount("pages", 1) else {}
    return json.dumps({"tools": tools, **more})


if LIMIT.startswith("stderr"):
    sys.stderr.write("first")
    pour(sys.stderr, "\n." if LIMIT == "stderr_lines" else ".", AMOUNT)
    sys.exit(1)
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        reply(request, '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}')
    elif request["method"] == "tools/list":
        reply(request, page(int(request.get("params", {}).get("cursor", 1))))
    elif request["method"] == "tools/call":
        depth = amount("json_depth", 1)
        reply(request, '{"a":' * depth + "1" + "}" * depth, amount("message_bytes", 0))
