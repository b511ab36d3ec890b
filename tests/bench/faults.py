"""The same seeded calls to a flaky shop, sent directly and through Reach."""

import argparse
import asyncio
import tempfile
from collections import Counter

import aiohttp
import uvloop

from tests.support.flaky import REQUESTS, FlakyShop, mix, project_for
from tests.support.stack import Stack
from tests.support.upstream import Upstream

IN_FLIGHT = 40
# The shop answers at once or never, so waiting longer would change nothing.
DIRECT_PATIENCE = aiohttp.ClientTimeout(total=2)


async def answers_to(orders, send):
    turns = asyncio.Semaphore(IN_FLIGHT)

    async def in_turn(order):
        async with turns:
            return await send(order)

    return await asyncio.gather(*map(in_turn, orders))


async def directly(orders, url):
    async def send(order):
        method, path = REQUESTS[order.tool].split()
        placed = {"params" if method == "GET" else "json": order.sent}
        try:
            async with session.request(method, url + path, **placed) as response:
                return await response.json() if response.ok else response.status
        except (aiohttp.ClientError, TimeoutError) as error:
            return type(error).__name__

    headers = {"Authorization": "Bearer own"}
    async with aiohttp.ClientSession(headers=headers, timeout=DIRECT_PATIENCE) as session:
        session._retry_connection = False  # or aiohttp would retry a reset by itself
        return await answers_to(orders, send)


async def through_reach(orders, url):
    async def send(order):
        result = await stack.call(order.tool, order.sent)
        return result["data"] if result["ok"] else result["code"]

    with tempfile.TemporaryDirectory() as folder:
        async with Stack(folder, project_for(url)) as stack:
            return await answers_to(orders, send)


async def measure(name, way, orders, seed):
    async with Upstream() as upstream:
        shop = FlakyShop(upstream, seed)
        answers = list(zip(orders, await way(orders, upstream.url), strict=True))

    def share(*tools):
        served = [answer == order.meant for order, answer in answers if order.tool in tools]
        return f"{sum(served) / len(served):.2%}"

    failures = Counter(str(answer) for order, answer in answers if answer != order.meant)
    twice = sum(runs > 1 for runs in shop.writes.values())
    unrun = sum(
        order.tool in ("put", "post") and answer == order.meant and not shop.writes[number]
        for number, (order, answer) in enumerate(answers)
    )
    print(f"{name}: {share(*REQUESTS)} of {len(orders)} calls succeed")
    print(f"  reads and idempotent writes {share('read', 'dead', 'put')}")
    print(f"  other writes {share('post')}")
    print(f"  failures: {dict(failures.most_common())}")
    print(f"  of {len(shop.writes)} writes that ran, {twice} ran twice; {unrun} succeeded unrun")
    print(
        f"  upstream requests for a call: {shop.requests.total() / len(orders):.2f}, "
        f"or {len(upstream.seen) / len(orders):.2f} with tokens and probes"
    )


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    orders = list(mix(options.calls, options.seed))
    await measure("directly", directly, orders, options.seed)
    await measure("through Reach", through_reach, orders, options.seed)


if __name__ == "__main__":
    uvloop.run(main())
