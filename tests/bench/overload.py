"""Useful answers at ten times the peak load, and what a quiet agent sees meanwhile.

`tool` is limited by a tool's slots, and `cpu` by the machine, which the refusals use too.
"""

import argparse
import asyncio
import tempfile
import time
from statistics import median

import psutil
import uvloop

from reach import AsyncClient
from tests.bench.flood import Flood, cheap_tool
from tests.support.stack import Stack, key_of

PROJECT = """
agents: {{loud: {{tools: ["*"]}}, quiet: {{tools: ["*"]}}}}
connectors: {{api: {{type: http, url: "{url}"}}}}
tools:
  "*": {{connector: api, timeout_ms: 3000}}
  tool: {{request: GET /100, concurrency: 20}}
  cpu: {{request: GET /0, concurrency: 200}}
"""


async def call_quietly(client, tool, results):
    while True:
        start = time.monotonic()
        results.append(((await client.call(tool)).ok, time.monotonic() - start))
        await asyncio.sleep(0.1)


def megabytes(stack):
    pids = [pid for pids in stack.run["pids"].values() for pid in pids]
    return sum(psutil.Process(pid).memory_info().rss for pid in pids) / 1e6


async def overload(stack, tool, times, seconds):
    flood, results = await Flood.connect(stack, "loud"), []
    peak = (await flood.measure(flood.with_open_calls(tool, 200), 2, 4))["ok"]
    before = megabytes(stack)
    async with AsyncClient(stack.run["nats"], key_of("quiet"), agent="quiet") as client:
        quiet = asyncio.create_task(call_quietly(client, tool, results))
        rates = await flood.measure(flood.at_rate(tool, times * peak), 5, seconds)
        quiet.cancel()
    flood.transport.abort()
    refused = rates["unavailable"] + rates["too_large"]
    served, waits = zip(*results, strict=True)
    print(
        f"{tool}: peak {peak:.0f}/s; of {rates['sent']:.0f}/s sent, {rates['ok']:.0f}/s ok "
        f"({rates['ok'] / peak:.0%} of the peak), {refused:.0f}/s "
        f"refused, {rates['timeout']:.0f}/s timed out\n"
        f"  the quiet agent: {sum(served)} of {len(served)} ok, in {median(waits) * 1000:.0f} ms "
        f"(median), {max(waits) * 1000:.0f} ms at worst\n"
        f"  memory of all processes: {before:.0f} MB before, {megabytes(stack):.0f} MB after"
    )


async def main(options):
    async with cheap_tool() as url:
        for tool in options.limits:
            with tempfile.TemporaryDirectory() as folder:
                async with Stack(folder, PROJECT.format(url=url)) as stack:
                    await overload(stack, tool, options.times, options.seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limits", nargs="+", choices=["tool", "cpu"], default=["tool", "cpu"])
    parser.add_argument("--times", type=float, default=10)
    parser.add_argument("--seconds", type=float, default=8)
    uvloop.run(main(parser.parse_args()))
