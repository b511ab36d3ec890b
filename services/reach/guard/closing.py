"""Ends calls that no executor will: the overdue and the withdrawn."""

import asyncio
from collections.abc import Callable

from reach.contracts import wire
from reach.contracts.codes import Code, ReachError
from reach.contracts.jobs import Job, no_executor, too_late
from reach.runtime.ledger import Entry, State
from reach.runtime.worker import Worker

_SWEEP_BATCH = 200


async def close_call(
    worker: Worker, job: Job, state: State, error: ReachError, *, free: bool
) -> bool:
    """Ends the call with this error, unless it has left `state` meanwhile.

    `free` leaves the call id unused.
    """
    result = job.failure(error)
    encoded = wire.encode(result)
    step = await worker.ledger.settle(job, encoded, free=free, expected=state, by_guard=True)
    if step.verdict != "won":
        return False
    await worker.outcomes.announce(job, result, encoded, step.waiters)
    await worker.ledger.recorded(job)
    return True


async def sweep(worker: Worker, on_expiry: Callable[[Job], None]) -> None:
    """`on_expiry` is told of each call that nobody approved in time."""
    while entries := await worker.ledger.overdue(_SWEEP_BATCH):
        await asyncio.gather(*(_end(worker, entry, on_expiry) for entry in entries))


async def _end(worker: Worker, entry: Entry, on_expiry: Callable[[Job], None]) -> None:
    state, job, result = entry
    assert job is not None
    if result is not None:
        await worker.outcomes.repeat(job, result)
        await worker.ledger.recorded(job)
    elif state == "held":
        unanswered = ReachError(Code.REJECTED, "Nobody approved this call in time; it was not run.")
        if await close_call(worker, job, state, unanswered, free=False):
            on_expiry(job)
    elif state == "admitted" and not await worker.ledger.is_served(job.pool):
        await close_call(worker, job, state, no_executor(job), free=True)
    else:
        late = too_late(job, started=state != "admitted")
        await close_call(worker, job, state, late, free=state != "sent")
