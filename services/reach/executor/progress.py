"""Passes a tool's progress on to its caller, however often the tool reports it."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from reach.contracts import wire
from reach.contracts.codes import Unreachable
from reach.contracts.jobs import Job
from reach.contracts.messages import Progress
from reach.runtime.progress import note_progress
from reach.runtime.worker import Worker

# So many reports go out as they come. After them, the latest goes out at intervals.
_BURST = 50
_INTERVAL_SECONDS = 0.1
_LONGEST_MESSAGE = 1000


class Reporter:
    """Called with each report. `end` keeps one from following the result."""

    __slots__ = ("_count", "_job", "_latest", "_noting", "_worker")

    def __init__(self, worker: Worker, job: Job) -> None:
        self._worker = worker
        self._job = job
        self._count = 0
        self._latest: Progress | None = None
        self._noting: asyncio.Task[None] | None = None

    def __call__(self, progress: Progress) -> None:
        self._count += 1
        message = progress.message and progress.message[:_LONGEST_MESSAGE]
        self._latest = progress = replace(progress, message=message)
        if self._count <= _BURST:
            self._worker.spawn(self._tell(progress))
        if self._noting is None or self._noting.done():
            self._noting = self._worker.background(self._keep_up())

    def end(self) -> None:
        if self._noting:
            self._noting.cancel()

    async def _keep_up(self) -> None:
        while progress := self._latest:
            self._latest = None
            if self._count > _BURST:
                await self._tell(progress)
            with suppress(Unreachable):
                await note_progress(self._worker.redis, self._job, progress)
            await asyncio.sleep(_INTERVAL_SECONDS)

    async def _tell(self, progress: Progress) -> None:
        job = self._job
        if job.is_async or job.wants_progress:
            await self._worker.bus.notify(job.reply, wire.encode(job.pending(progress=progress)))
