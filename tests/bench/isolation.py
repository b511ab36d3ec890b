"""What 1,000 calls that wait for a hanging tool do to the calls of another."""

import asyncio
import tempfile

import uvloop

from reach import AsyncClient
from reach.cli.bench.load import open_loop
from tests.support.stack import Stack, key_of
from tests.support.upstream import Upstream

WAITING = 1000
SECONDS, RATE = 6, 200


async def measure(stack, client, transport):
    async def echo(value):
        return str((await client.call("echo", {"value": value})).data).encode()

    await open_loop(echo, 1, RATE)  # warms up
    alone = await open_loop(echo, SECONDS, RATE)
    # All at once, so that their resends also come in waves.
    waiting = [
        asyncio.create_task(client.call(f"hanging_{transport}", {"sleep": 3600}))
        for _ in range(WAITING)
    ]
    await asyncio.sleep(1.5)
    beside = await open_loop(echo, SECONDS, RATE)
    assert not (any(call.done() for call in waiting) or alone.failed or beside.failed)
    before, after = alone.percentile_ms(0.99), beside.percentile_ms(0.99)
    print(
        f"{transport}: p99 at {RATE}/s is {before:.1f} ms alone, and {after:.1f} ms "
        f"beside {WAITING} waiting calls ({after - before:+.1f} ms)"
    )
    assert not any(result.ok for result in await asyncio.gather(*waiting))


async def main():
    async with Upstream() as upstream:
        tool = {
            "connector": "api",
            "request": "GET /echo",
            "input_schema": {"additionalProperties": True},
        }
        hanging = tool | {"timeout_ms": 10_000}
        project = {
            "agents": {"bench": {"tools": ["*"]}},
            "connectors": {"api": {"type": "http", "url": upstream.url}},
            "tools": {"echo": tool, "hanging_http": hanging, "hanging_nats": hanging},
        }
        with tempfile.TemporaryDirectory() as folder:
            async with Stack(folder, project) as stack:
                for transport in ("nats", "http"):
                    url = stack.run[transport]
                    async with AsyncClient(url, key_of("bench"), agent="bench") as client:
                        await measure(stack, client, transport)


if __name__ == "__main__":
    uvloop.run(main())
