"""The whole stack's CPU for one call, by kind of connector. The upstream's own is left out."""

import asyncio
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
from aiohttp import web

from tests.support.stack import Stack
from tests.support.upstream import Upstream

CALLS, AT_ONCE = 2000, 50
ECHO = {"name": "echo", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
FUNCTION = "import reach\n@reach.register(effect='read')\ndef python(value: str): return [value]"


def mcp_server(revision):
    async def answer(request):
        message = await request.json()
        result = {"resultType": "complete", "cacheScope": "private", "ttlMs": 0, "capabilities": {}}
        match message["method"]:
            case "server/discover":
                result["supportedVersions"] = [revision]
            case "initialize":
                result |= {"protocolVersion": revision, "serverInfo": {"name": "", "version": ""}}
            case "tools/list":
                result["tools"] = [ECHO]
            case "tools/call":
                text = json.dumps(message["params"]["arguments"])
                result = {"resultType": "complete", "content": [{"type": "text", "text": text}]}
        if "id" not in message:
            return web.Response(status=202)
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    return answer


def cpu_seconds(stack):
    processes = psutil.Process(stack.process.pid).children(recursive=True)
    return sum(sum(process.cpu_times()[:2]) for process in processes)


async def call_many(connection, tool, count):
    async def caller():
        for _ in range(count // AT_ONCE):
            answer = await connection.request(
                f"reach.call.bot.{tool}", b'{"args":{"value":"x"}}', 30
            )
            assert json.loads(answer.data)["ok"], answer.data

    await asyncio.gather(*(caller() for _ in range(AT_ONCE)))


async def measure(folder, upstream):
    with closing(sqlite3.connect(folder / "empty.db")) as database:
        database.execute("create table unused (id)")
    connectors = {
        "web": {"type": "http", "url": upstream.url},
        "db": {"type": "sql", "url": "sqlite:///empty.db"},
    }
    for name, revision in {"mcp2026": "2026-07-28", "mcp2025": "2025-11-25"}.items():
        upstream.handlers[f"/{name}"] = mcp_server(revision)
        connectors[name] = {"type": "mcp", "url": f"{upstream.url}/{name}"}
    tools = {
        "http": {"connector": "web", "request": "GET /echo"},
        "sqlite": {"connector": "db", "sql": "select :value as value", "effect": "read"},
    }
    project = {"agents": {"bot": {"tools": ["*"]}}, "connectors": connectors, "tools": tools}
    async with Stack(folder, project, {"tools/echo.py": FUNCTION}) as stack, stack.nats() as bus:
        for tool in ("http", "mcp2026_echo", "mcp2025_echo", "python", "sqlite"):
            await call_many(bus, tool, CALLS // 10)
            before = cpu_seconds(stack)
            await call_many(bus, tool, CALLS)
            print(f"{tool:14} {(cpu_seconds(stack) - before) / CALLS * 1000:.2f} ms of CPU a call")


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with Upstream() as upstream:
            await measure(Path(folder), upstream)


if __name__ == "__main__":
    asyncio.run(main())
