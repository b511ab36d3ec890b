"""Whether a tool that rarely fails keeps its state, and how many probes a dead one takes."""

import asyncio
import random
import tempfile

import uvloop
from aiohttp import web

from reach.cli.bench.load import open_loop
from tests.support.faults import answering
from tests.support.stack import Stack, eventually
from tests.support.upstream import Upstream

FAILING_SHARE = 0.02
SECONDS, RATE = 25, 100
DEATHS = 5


async def changes_of(stack, tool):
    return (await stack.admin("GET", f"health/{tool}"))[1]["changes"]


async def rarely_failing(stack, upstream):
    pick, failed = random.Random(1), 0

    async def shaky(request):
        nonlocal failed
        fails = pick.random() < FAILING_SHARE
        failed += fails
        return web.Response(status=500) if fails else dict(request.query)

    async def call(value):
        return str(await stack.call("shaky", {"value": value})).encode()

    upstream.handlers["/shaky"] = shaky
    await open_loop(call, SECONDS, RATE)
    print(
        f"failing {FAILING_SHARE:.0%} of the time, with no retries: {SECONDS * RATE} calls, "
        f"{len(upstream.requests('/shaky?value=probe'))} probe requests, {failed} failures, "
        f"{len(await changes_of(stack, 'shaky'))} changes of state"
    )


async def dying(stack, upstream):
    async def becomes(state):
        async def check():
            return (await stack.admin("GET", "health/mortal"))[1]["state"] == state

        await eventually(check)

    async def record():
        query = {"tool": "mortal", "limit": 1000}
        events = (await stack.admin("GET", "audit", params=query))[1]["events"]
        is_whole = sum(event["kind"] == "health" for event in events) == 2 * DEATHS
        return is_whole and sorted(events, key=lambda event: event["time"])

    for _ in range(DEATHS):
        upstream.handlers["/mortal"] = answering(503)
        await becomes("unavailable")
        del upstream.handlers["/mortal"]
        await becomes("available")

    # The probes that contradicted the state before each change of it.
    needed, against, is_up = {"unavailable": [], "available": []}, 0, True
    for event in await eventually(record):
        if event["kind"] == "probe":
            against += (event["code"] == "ok") != is_up
        else:
            needed[event["detail"]["state"]].append(against)
            against, is_up = 0, not is_up
    print(f"probes until a dead tool is marked: {needed['unavailable']}")
    print(f"probes until it is back: {needed['available']}")


async def main():
    async with Upstream() as upstream:
        project = f"""
        agents: {{bench: {{tools: ["*"]}}}}
        connectors: {{api: {{type: http, url: "{upstream.url}"}}}}
        tools:
          mortal: {{connector: api, request: GET /mortal, probe: {{every: 1s}}}}
          shaky:
            connector: api
            request: GET /shaky
            input_schema: {{properties: {{value: {{type: string}}}}}}
            retries: 0
            probe: {{every: 20ms, args: {{value: probe}}}}
        """
        with tempfile.TemporaryDirectory() as folder:
            async with Stack(folder, project) as stack:
                await asyncio.gather(rarely_failing(stack, upstream), dying(stack, upstream))


if __name__ == "__main__":
    uvloop.run(main())
