"""Calls at full speed with the auditor killed five times, then a rebuild.

`--calls 100000` takes about two minutes.
"""

import argparse
import asyncio
import hashlib
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing

import psutil
import uvloop

from reach import AsyncClient
from tests.support.stack import Stack, eventually, key_of
from tests.support.upstream import Upstream

KILLS = 5


def indexed(stack):
    """How many final events, how many distinct calls among them, and a hash of every row."""
    with closing(sqlite3.connect(stack.data / "audit.db")) as index:
        counts = index.execute("select count(*), count(distinct call_id) from events where final")
        rows = index.execute("select * from events where final order by seq").fetchall()
        return *counts.fetchone(), hashlib.sha256(repr(rows).encode()).hexdigest()[:12]


def cpu_seconds(stack, *services):
    pids = [pid for service in services for pid in stack.run["pids"][service]]
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


async def lag(stack):
    status, state = await stack.admin("GET", "audit/index")
    return state["stream"] - state["read"] if status == 200 else None


async def caught_up(stack):
    async def is_level():
        return await lag(stack) == 0

    await eventually(is_level, 1800)


async def load(client, numbers, on_call=lambda _: None):
    codes = Counter()

    async def caller():
        for number in numbers:
            on_call(number)
            result = await client.call("echo", {"n": number}, call_id=f"c{number}")
            codes[str(result.code)] += 1

    await asyncio.gather(*(caller() for _ in range(48)))
    return dict(codes)


async def with_kills(stack, client, calls):
    killed = set()

    def kill_now_and_then(number):
        due = number * (KILLS + 1) // calls > len(killed)
        if due and number % 100 == 0 and (pid := stack.run["pids"]["auditor"][0]) not in killed:
            killed.add(pid)
            stack.kill("auditor")

    started = time.perf_counter()
    codes = await load(client, iter(range(calls)), kill_now_and_then)
    print(f"{calls} calls at {calls / (time.perf_counter() - started):.0f}/s, {len(killed)} kills")
    print(f"results: {codes}")
    await caught_up(stack)
    before = indexed(stack)
    print("index: {} final events, {} distinct calls, rows {}".format(*before))
    done = await stack.cli("audit", "replay", "--rebuild")
    print("rebuilt: {} final events, {} distinct calls, rows {}".format(*indexed(stack)))
    assert done.returncode == 0 and indexed(stack) == before and before[:2] == (calls, calls)


async def at_peak(stack, client, first, calls=6000):
    cpu, started, waits = cpu_seconds(stack, "auditor"), time.perf_counter(), []
    loading = asyncio.create_task(load(client, iter(range(first, first + calls))))
    while not loading.done():
        result = await client.call("hr")
        answered = time.perf_counter()
        while not (await stack.admin("GET", f"audit?call_id={result.call_id}"))[1]["events"]:
            await asyncio.sleep(0.02)
        waits.append(time.perf_counter() - answered)
        await asyncio.wait([loading], timeout=0.3)
    await loading
    print(
        f"peak of {calls / (time.perf_counter() - started):.0f} calls/s: "
        f"searchable after at most {max(waits) * 1000:.0f} ms; auditor CPU "
        f"{(cpu_seconds(stack, 'auditor') - cpu) / calls * 1000:.3f} ms a call, searches included"
    )


async def main(calls):
    async with Upstream() as upstream:
        project = f"""
        agents: {{bot: {{tools: ["*"]}}}}
        connectors: {{api: {{type: http, url: "{upstream.url}"}}}}
        tools:
          echo: {{connector: api, request: GET /echo}}
          hr: {{connector: api, request: GET /echo, roles: [hr]}}
        """
        with tempfile.TemporaryDirectory() as folder:
            async with (
                Stack(folder, project) as stack,
                AsyncClient(stack.run["nats"], key_of("bot"), agent="bot") as client,
            ):
                await with_kills(stack, client, calls)
                await at_peak(stack, client, calls)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=15_000)
    options = parser.parse_args()
    uvloop.run(main(options.calls))
