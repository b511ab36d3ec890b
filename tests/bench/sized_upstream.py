"""Answers `{"rows": n}` with n records of 100 bytes, over HTTP and as an MCP server.

Run as a program, it is that MCP server on stdio.
"""

import json
import sys
from functools import cache

from aiohttp import web

TOOL = {"name": "rows", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
NOTE = "n" * 52


@cache
def records(count):
    rows = [{"id": 1_000_000 + n, "price": n % 90 + 10.25, "note": NOTE} for n in range(count)]
    return json.dumps(rows).encode()


@cache
def _as_text_block(count):
    block = {"type": "text", "text": records(count).decode()}
    return json.dumps({"resultType": "complete", "content": [block]}).encode()


def mcp_answer(message, revision):
    result = {"resultType": "complete", "cacheScope": "private", "ttlMs": 0, "capabilities": {}}
    match message["method"]:
        case "server/discover":
            result["supportedVersions"] = [revision]
        case "initialize":
            result |= {"protocolVersion": revision, "serverInfo": {"name": "", "version": ""}}
        case "tools/list":
            result["tools"] = [TOOL]
        case "tools/call":
            result = None
    rows = message.get("params", {}).get("arguments", {}).get("rows")
    body = json.dumps(result).encode() if result else _as_text_block(rows)
    return b'{"jsonrpc":"2.0","id":%d,"result":%b}' % (message["id"], body)


def mcp_handler(revision, *, as_events):
    async def answer(request):
        if "id" not in (message := await request.json()):
            return web.Response(status=202)
        body = mcp_answer(message, revision)
        if as_events:
            return web.Response(body=b"data: %b\r\n\r\n" % body, content_type="text/event-stream")
        return web.Response(body=body, content_type="application/json")

    return answer


async def http_handler(request):
    rows = (await request.json())["rows"]
    return web.Response(body=records(rows), content_type="application/json")


if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (asked := json.loads(line)):
            sys.stdout.buffer.write(mcp_answer(asked, "2025-11-25") + b"\n")
            sys.stdout.flush()
