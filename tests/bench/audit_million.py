"""Look-ups and replay over a million events: a week of 5 agents, 40 tools and 10 tenants.

The first run fills the index, which takes two minutes and 2 GB. It is kept in `--folder`.
"""

import argparse
import asyncio
import hashlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.bench.audit_kills import caught_up, cpu_seconds
from tests.support.audit import call_event, store
from tests.support.stack import Stack

EVENTS = 1_000_000
CALLS_PER_TRACE = 5
WEEK = timedelta(days=7)


def name_of(kind, number):
    """Like the gateway's own ids: the time, then something random."""
    return f"{number // 10:06x}" + hashlib.md5(f"{kind}{number}".encode()).hexdigest()[:18]


def event(number, now, pick):
    trace = number // CALLS_PER_TRACE
    return call_event(
        name_of("event", number),
        now - WEEK * (1 - number / EVENTS),
        call_id=f"auto-{name_of('call', number)}",
        trace_id=name_of("trace", trace),
        agent=f"agent{trace % 5}",
        tenant_id=f"tenant{trace // 5 % 10}",
        tool=f"tool{int(pick.paretovariate(0.7)) % 40}",
        code=pick.choices(["ok", "bad_args", "tool_error"], [94, 4, 2])[0],
        args={"customer": number, "status": "open"},
        rule="agent.tools: *",
        ms=round(pick.lognormvariate(3, 1), 2),
        stages={"guard": 0.2, "queue": 0.9, "tool": 17.5, "result": 0.3},
        tokens_before=420,
        tokens_after=180,
        result_hash=name_of("result", number),
    )


async def fill(stack):
    now, pick = datetime.now(UTC), random.Random(1)
    stored = (await stack.admin("GET", "audit/index"))[1]["stream"]
    for first in range(stored // 10_000 * 10_000, EVENTS, 10_000):
        await store(stack, [event(number, now, pick) for number in range(first, first + 10_000)])
    await caught_up(stack)
    if stored < EVENTS:
        each = cpu_seconds(stack, "auditor") / (EVENTS - stored)
        print(f"indexed with {each * 1e6:.0f} µs of CPU an event")


async def timed(stack, *paths):
    async def fetch(path):
        status, body = await stack.admin("GET", path)
        assert status == 200, body

    started = time.perf_counter()
    await asyncio.gather(*map(fetch, paths))
    return (time.perf_counter() - started) * 1000


async def main(folder):
    async with Stack(folder, "agents: {bot: {tools: []}}") as stack:
        await fill(stack)
        traces = random.Random(2).sample(range(EVENTS // CALLS_PER_TRACE), 200)
        ms = sorted([await timed(stack, f"audit/traces/{name_of('trace', n)}") for n in traces])
        print(f"one trace over HTTP: median {statistics.median(ms):.1f} ms, p99 {ms[-3]:.1f} ms")
        since = f"since={datetime.now(UTC) - WEEK:%FT%TZ}"
        for title, *paths in (
            ("a day's stats and the recent traces", "audit/stats", "audit/traces?limit=50"),
            ("a week's stats", f"audit/stats?{since}"),
            ("a week's newest errors", f"audit?order=newest&code=tool_error&{since}"),
        ):
            print(f"{title}: {await timed(stack, *paths):.0f} ms")
        started, cpu = time.perf_counter(), cpu_seconds(stack, "auditor", "door", "nats")
        command = [sys.executable, "-m", "reach", "audit", "replay"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=folder, env=stack.env, **pipes) as replay:
            count = sum(1 for _ in replay.stdout)
        cpu = cpu_seconds(stack, "auditor", "door", "nats") - cpu + os.times().children_user
        print(
            f"replay: {count} events at {count / (time.perf_counter() - started):.0f}/s, "
            f"with {cpu / count * 1e6:.0f} µs of CPU each"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "reach-million"))
    asyncio.run(main(parser.parse_args().folder))
