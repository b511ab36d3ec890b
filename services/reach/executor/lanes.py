"""Parks calls for each tool until it has a slot, so that a slow tool delays no other."""

import asyncio
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from reach.contracts.clock import seconds_until
from reach.contracts.jobs import Job
from reach.contracts.tools import Tool
from reach.runtime.ledger import Step

_POLL_SECONDS = 0.01
NO_SLOT = Step("no_slot")


class Lane:
    """The ledger counts slots over all executors; this keeps one from asking in vain."""

    def __init__(self, concurrency: int) -> None:
        self._places = asyncio.Semaphore(concurrency)
        self._front = asyncio.Lock()

    async def enter(self, job: Job) -> bool:
        """False if the deadline came first. Otherwise `leave` must follow."""
        if not self._places.locked():
            return await self._places.acquire()
        try:
            async with asyncio.timeout(seconds_until(job.deadline)):
                return await self._places.acquire()
        except TimeoutError:
            return False

    def leave(self) -> None:
        self._places.release()

    async def claim(self, job: Job, ask_ledger: Callable[[], Awaitable[Step]]) -> Step:
        """The ledger's verdict, which is `NO_SLOT` only once the deadline has passed."""
        step = NO_SLOT if self._front.locked() else await ask_ledger()
        if step != NO_SLOT:
            return step
        async with self._front:
            while (step := await ask_ledger()) == NO_SLOT and seconds_until(job.deadline) > 0:
                await asyncio.sleep(_POLL_SECONDS)
        return step


class Lanes:
    def __init__(self) -> None:
        self._lanes: WeakValueDictionary[tuple[str, int], Lane] = WeakValueDictionary()

    def of(self, tool: Tool) -> Lane:
        key = tool.name, tool.concurrency
        return self._lanes.get(key) or self._lanes.setdefault(key, Lane(tool.concurrency))
