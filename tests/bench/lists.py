"""Tool lists and search through each interface: `python -m tests.bench.lists [TOOLS...]`."""

import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from functools import partial

import psutil

from reach import AsyncClient
from tests.support.stack import Stack, key_of
from tests.support.upstream import Upstream

ROUNDS = 7
VERBS = ["list", "get", "create", "update", "cancel", "search", "export", "approve"]
NOUNS = ["order", "invoice", "customer", "ticket", "shipment", "refund", "report", "contract"]
QUERY = {"query": "cancel the shipment of a customer's order"}


def made_up_tools(count):
    pick = random.Random(0).choice
    tools = {}
    for number in range(count):
        verb, noun, other = pick(VERBS), pick(NOUNS), pick(NOUNS)
        tools[f"{verb}_{noun}_{number}"] = {
            "description": f"Use it to {verb} the {noun} of one {other} in system {number}.",
            "input_schema": {
                "type": "object",
                "properties": {
                    f"{noun}_id": {"type": "string", "description": f"The {noun}'s number."},
                    "limit": {"type": "integer"},
                },
            },
        }
    return tools


def requests(stack, client):
    async def fetch(path, body=None):
        headers = {"Authorization": f"Bearer {key_of('bot')}"}
        method = "POST" if body else "GET"
        async with stack.session.request(
            method, stack.url + path, json=body, headers=headers, raise_for_status=True
        ) as answer:
            got = await answer.read()
        assert b"_0" in got or b"confidence" in got or b'"tools":[]' in got, got[:200]

    def mcp(method, **params):
        return partial(
            fetch, "/mcp", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        )

    return {
        "list, SDK over NATS": client.list_tools,
        "list, GET /v1/tools": partial(fetch, "/v1/tools"),
        "list, the same for OpenAI": partial(fetch, "/v1/tools?format=openai"),
        "list, the same for Gemini": partial(fetch, "/v1/tools?format=gemini"),
        "list, MCP": mcp("tools/list"),
        "list, OpenAPI document": partial(fetch, "/v1/openapi.json"),
        "search, SDK over NATS": partial(client.find_tools, **QUERY),
        "search, /v1/exec": partial(fetch, "/v1/exec", {"tool": "find_tools", "args": QUERY}),
        "search, MCP": mcp("tools/call", name="find_tools", arguments=QUERY),
    }


async def time_requests(stack, client):
    names = ("door", "guard", "prober", "nats")
    workers = [psutil.Process(pid) for name in names for pid in stack.run["pids"][name]]

    async def timed(request):
        cpu, started = sum(sum(p.cpu_times()[:2]) for p in workers), time.perf_counter()
        await request()
        ms = (time.perf_counter() - started) * 1000
        return ms, (sum(sum(p.cpu_times()[:2]) for p in workers) - cpu) * 1000

    for label, request in requests(stack, client).items():
        first, *later = [await timed(request) for _ in range(1 + ROUNDS)]
        ms, cpu = zip(*later, strict=True)
        print(
            f"  {label:28}first {first[0]:7.1f} ms, then {statistics.median(ms):6.1f} ms"
            f"  (CPU {first[1]:.0f}, then {statistics.mean(cpu):.0f} ms)",
            flush=True,
        )


async def main(sizes):
    async with Upstream() as upstream:
        for size in sizes:
            project = {
                "agents": {"bot": {"tools": ["*"]}},
                "connectors": {"api": {"type": "http", "url": upstream.url}},
                "tools": {"*": {"connector": "api", "request": "GET /"}},
            }
            files = {"tools/all.yaml": json.dumps({"tools": made_up_tools(size)})}
            print(f"{size} tools")
            with tempfile.TemporaryDirectory() as folder:
                async with (
                    Stack(folder, project, files) as stack,
                    AsyncClient(stack.run["nats"], key_of("bot"), agent="bot") as client,
                ):
                    await time_requests(stack, client)


if __name__ == "__main__":
    asyncio.run(main([int(size) for size in sys.argv[1:]] or [1, 10_000]))
