"""The memory of every process under a steady mix of calls. The full soak: `--minutes 30`.

The result of a write is kept for a day, in Redis, and NATS remembers for as long that it was sent.
That is stated for each write, and measured apart: the writes end after two thirds of the run.
"""

import argparse
import asyncio
import itertools
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from random import Random
from statistics import median

import psutil
import uvloop

from tests.chaos.traffic import make, random_call
from tests.chaos.world import running_world

PERIODS = 6


def megabytes(world):
    pids = world.stack.run["pids"] | {
        "nats": [server.process.pid for server in world.servers.nats],
        "redis": [world.servers.redis.process.pid],
        "supervisor": [world.stack.process.pid],
    }
    return {
        (name, pid): psutil.Process(pid).memory_info().rss / 1e6
        for name, copies in pids.items()
        for pid in copies
    }


async def load(world, rate, seconds, codes):
    async def make_and_count(call):
        await make(world, call)
        codes[str(call.tries[-1].code)] += 1
        world.requests.clear()

    random, start = Random(1), time.monotonic()
    async with asyncio.TaskGroup() as group:
        for number in range(int(seconds * rate)):
            call = random_call(number, random)
            while number > seconds * rate * 2 / 3 and (call.is_write or call.is_async):
                call = random_call(number, random)
            codes["kept for a day"] += call.is_write or call.is_async
            await asyncio.sleep(start + number / rate - time.monotonic())
            group.create_task(make_and_count(call))


async def main(options, folder):
    seconds, codes, samples = options.minutes * 60, Counter(), defaultdict(list)
    async with running_world(folder) as world:
        loading = asyncio.create_task(load(world, options.rate, seconds, codes))
        while not loading.done():
            for process, size in megabytes(world).items():
                samples[process].append(size)
            await asyncio.wait([loading], timeout=seconds / 120)
        await loading
    kept = codes.pop("kept for a day")
    print(f"{codes.total()} calls, {kept} of them kept for a day:", dict(codes))
    print(f"resident MB, the median of each {options.minutes / PERIODS:g} minutes")
    for (name, _), sizes in samples.items():
        edges = [len(sizes) * n // PERIODS for n in range(PERIODS + 1)]
        periods = [sizes[first:last] or [0] for first, last in itertools.pairwise(edges)]
        print(f"{name:11}", *(f"{median(period):7.1f}" for period in periods))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=0.6)
    parser.add_argument("--rate", type=float, default=100, help="calls a second")
    with tempfile.TemporaryDirectory() as scratch:
        uvloop.run(main(parser.parse_args(), Path(scratch)))
