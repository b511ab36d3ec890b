"""Puts an admitted call into its pool's queue."""

from contextlib import suppress

from reach.contracts import subjects
from reach.contracts.codes import Unreachable
from reach.contracts.jobs import Job
from reach.runtime.bus import Bus, insist


async def enqueue(bus: Bus, job: Job, encoded: bytes, *, again: bool = False) -> None:
    """If the job is lost on the way, a resend queues it again or the sweeper ends it."""
    subject = subjects.work(job.pool)
    with suppress(Unreachable):
        if again:
            await bus.store(subject, encoded, once=job.id)
        elif job.is_async or job.approval:
            # Nobody will resend this one.
            await insist(lambda: bus.store(subject, encoded), 5)
        else:
            await bus.publish(subject, encoded)
