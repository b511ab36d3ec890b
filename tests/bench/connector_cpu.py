"""The whole stack's CPU for one call, by connector and size. The upstream's own is left out.

`python -m tests.bench.connector_cpu [CONNECTOR...]`. In brackets is the executor's share.
"""

import asyncio
import json
import sqlite3
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import psutil

from tests.bench import sized_upstream
from tests.bench.sized_upstream import NOTE, http_handler, mcp_handler
from tests.support.stack import Stack
from tests.support.upstream import Upstream

MOST_ROWS = 500_000
# The way in, the call's bytes, the result's rows, how many calls, and how many of them at once.
SIZES = {
    "100 B": ("nats", 100, 1, 1000, 50),
    "100 B by /mcp": ("mcp", 100, 1, 1000, 50),
    "4 MB call": ("nats", 4_000_000, 1, 3, 1),
    "50 MB result": ("nats", 100, MOST_ROWS, 1, 1),
}
WORDS = "The order left the depot on time, and is due now. "
MCP_HEADERS = {"Accept": "application/json, text/event-stream"}
FUNCTION = f"""
import reach
@reach.register(effect="read")
def python_rows(rows: int, padding: str):
    return [{{"id": 1_000_000 + n, "price": n % 90 + 10.25, "note": "{NOTE}"}} for n in range(rows)]
"""
QUERY = "select * from things where :padding <> '' limit :rows"


def project(url):
    connectors = {
        "http": {"type": "http", "url": url},
        "mcp_json": {"type": "mcp", "url": f"{url}/json"},
        "mcp_events": {"type": "mcp", "url": f"{url}/events"},
        "mcp_stdio": {"type": "mcp", "command": [sys.executable, sized_upstream.__file__]},
        "sqlite": {"type": "sql", "url": "sqlite:///things.db"},
    }
    read = {"effect": "read"}
    tools = {
        "*": {"timeout_ms": 120_000, "retries": 0},
        "http_rows": read | {"connector": "http", "request": "POST /rows"},
        "sqlite_rows": read | {"connector": "sqlite", "sql": QUERY, "max_rows": MOST_ROWS},
    }
    return {"agents": {"bot": {"tools": ["*"]}}, "connectors": connectors, "tools": tools}


def fill(file):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("create table things (id, price, note)")
        rows = ((1_000_000 + n, n % 90 + 10.25, NOTE) for n in range(MOST_ROWS))
        database.executemany("insert into things values (?, ?, ?)", rows)


def cpu_ms(stack):
    """Of the whole stack, and of its executor alone."""
    spent = {}
    for process in psutil.Process(stack.process.pid).children(recursive=True):
        with suppress(psutil.Error):
            if sized_upstream.__file__ not in process.cmdline():
                spent[process.pid] = sum(process.cpu_times()[:4]) * 1000
    return sum(spent.values()), sum(spent[pid] for pid in stack.run["pids"]["executor"])


async def call_many(stack, bus, connector, way, padding, rows, count, at_once):
    tool, args = f"{connector}_rows", {"rows": rows, "padding": WORDS * (padding // len(WORDS))}
    call = json.dumps({"args": args}).encode()
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    request["params"] = {"name": tool, "arguments": args}

    async def caller():
        for _ in range(count // at_once):
            if way == "mcp":
                _, answer = await stack.http("POST", "/mcp", json=request, headers=MCP_HEADERS)
                assert not answer["result"].get("isError"), answer
            else:
                answer = await bus.request(f"reach.call.bot.{tool}", call, 120)
                assert json.loads(answer.data)["ok"], answer.data

    await asyncio.gather(*(caller() for _ in range(at_once)))


async def measure(stack, bus, connector, upstream):
    await call_many(stack, bus, connector, "mcp", 100, 1, 100, 50)
    print(f"{connector:12}", end="")
    for way, padding, rows, count, at_once in SIZES.values():
        before = cpu_ms(stack)
        await call_many(stack, bus, connector, way, padding, rows, count, at_once)
        whole, own = ((now - then) / count for now, then in zip(cpu_ms(stack), before, strict=True))
        digits = 2 if at_once > 1 else 0
        print(f"{whole:.{digits}f} ({own:.{digits}f})".rjust(16), end="", flush=True)
        upstream.seen.clear()
    print()


async def main(folder, chosen):
    fill(folder / "things.db")
    async with Upstream() as upstream:
        upstream.handlers = {
            "/rows": http_handler,
            "/json": mcp_handler("2026-07-28", as_events=False),
            "/events": mcp_handler("2025-11-25", as_events=True),
        }
        stack = Stack(folder, project(upstream.url), {"tools/rows.py": FUNCTION})
        async with stack, stack.nats() as bus:
            print("ms of CPU".ljust(12) + "".join(size.rjust(16) for size in SIZES))
            for connector in chosen or [*stack.project["connectors"], "python"]:
                await measure(stack, bus, connector, upstream)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary), sys.argv[1:]))
