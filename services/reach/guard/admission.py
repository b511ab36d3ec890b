"""Takes a call through the ledger and into its pool's queue."""

from contextlib import suppress

from reach.contracts import subjects, wire
from reach.contracts.codes import Code, ReachError, Unreachable
from reach.contracts.jobs import Job
from reach.contracts.limits import MAX_WAITING_CALLS
from reach.contracts.tools import Tool
from reach.runtime.bus import insist
from reach.runtime.ledger import Step
from reach.runtime.worker import Worker


class Admission:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._bus = worker.bus
        self._ledger = worker.ledger

    async def admit(self, job: Job, tool: Tool, *, resend: bool) -> None:
        encoded = wire.encode(job)
        try:
            # Safe to repeat: if the first try did run, the next finds the call admitted.
            step = await insist(lambda: self._ledger.admit(job, encoded, tool, resend=resend), 1)
        except Unreachable as error:
            self._worker.background(self._withdraw(job, error))
            raise
        if step.verdict == "new":
            await self.enqueue(job, encoded)
            if job.is_async:
                await self._bus.notify(job.reply, wire.encode(job.pending()))
        elif step.verdict == "no_executor":
            raise ReachError(
                Code.UNAVAILABLE,
                f"No executor serves the pool '{job.pool}', so '{job.tool}' can't run now.",
                retry_after_ms=1000,
            )
        elif step.verdict == "full":
            raise ReachError(
                Code.TOO_LARGE,
                f"{MAX_WAITING_CALLS} calls are waiting for '{job.tool}' already. Try again later.",
                retry_after_ms=1000,
            )
        else:
            await self._answer_repeat(job, step, resend=resend)

    async def join(self, job: Job, *, resend: bool) -> bool:
        """Answers the call as a repeat, if the ledger knows its id."""
        step = await self._ledger.join(job, resend=resend)
        if step.verdict != "absent":
            await self._answer_repeat(job, step, resend=resend)
        return step.verdict != "absent"

    async def enqueue(self, job: Job, encoded: bytes, *, again: bool = False) -> None:
        """If the job is lost on the way, a resend queues it again or the sweeper ends it."""
        subject = subjects.work(job.pool)
        with suppress(Unreachable):
            if again:
                await self._bus.store(subject, encoded, once=job.id)
            elif job.is_async or job.approval:
                # Nobody will resend this one.
                await insist(lambda: self._bus.store(subject, encoded), 5)
            else:
                await self._bus.publish(subject, encoded)

    async def _answer_repeat(self, job: Job, step: Step, *, resend: bool) -> None:
        if step.verdict == "conflict":
            raise ReachError(
                Code.CONFLICT,
                f"The call_id '{job.call_id}' already names a call with another tool or other "
                "arguments. Use a new call_id for a new call.",
            )
        if step.verdict == "done":
            await self._bus.notify(job.reply, step.value)
            return
        first = wire.decode(step.value, Job)
        if job.is_async:
            await self._bus.notify(job.reply, wire.encode(first.pending()))
        elif resend:
            await self._bus.notify(job.reply)  # an empty message: "still at work"
        if step.verdict == "admitted":
            await self.enqueue(first, step.value, again=True)

    async def _withdraw(self, job: Job, error: ReachError) -> None:
        """A script that timed out may still have admitted the call that is being refused."""
        told = wire.encode(job.failure(error))
        with suppress(Unreachable):
            step = await insist(
                lambda: self._ledger.settle(job, told, free=True, expected="admitted"), 5
            )
            for waiter in step.waiters:
                await self._bus.notify(waiter, told)
