"""Makes calls on a schedule or as fast as they return, checks each answer, and times it."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from reach.contracts.names import new_id

# Sends a value to the echo tool, and returns the answer's bytes if the call succeeded.
Send = Callable[[str], Awaitable[bytes | None]]


@dataclass
class Tally:
    seconds: list[float] = field(default_factory=list)
    failed: int = 0

    async def time_call(self, send: Send, since: float) -> None:
        value = new_id()
        if value.encode() in (await send(value) or b""):
            self.seconds.append(time.perf_counter() - since)
        else:
            self.failed += 1

    def percentile_ms(self, share: float) -> float:
        ordered = sorted(self.seconds) or [math.nan]
        return ordered[math.ceil(share * len(ordered)) - 1] * 1000


async def closed_loop(send: Send, seconds: float, in_flight: int) -> Tally:
    tally, end = Tally(), time.perf_counter() + seconds

    async def caller() -> None:
        while (now := time.perf_counter()) < end:
            await tally.time_call(send, now)

    await asyncio.gather(*(caller() for _ in range(in_flight)))
    return tally


async def open_loop(send: Send, seconds: float, rate: float) -> Tally:
    """A call is timed from when it was due, so a stall counts against every call behind it."""
    tally, start = Tally(), time.perf_counter()
    async with asyncio.TaskGroup() as group:
        for number in range(int(seconds * rate)):
            due = start + number / rate
            while (wait := due - time.perf_counter()) > 0:
                await asyncio.sleep(max(wait, 0.001))  # the loop's timers tick in whole ms
            group.create_task(tally.time_call(send, due))
    return tally
