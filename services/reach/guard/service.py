"""Binds the guard to the bus."""

from functools import partial

from nats.aio.msg import Msg

from reach.contracts import subjects
from reach.contracts.approvals import DECIDE, Decision
from reach.contracts.jobs import Envelope
from reach.guard.admission import Admission
from reach.guard.approvals import Approvals
from reach.guard.closing import sweep
from reach.guard.pipeline import Pipeline
from reach.runtime.worker import Work, Worker


async def start(worker: Worker) -> None:
    approvals = Approvals(worker)
    pipeline = Pipeline(worker, Admission(worker, approvals))

    def from_agent(message: Msg) -> Work:
        _, _, agent, tool = message.subject.split(".")
        headers = message.headers or {}
        envelope = Envelope(agent, tool=tool[:128], traceparent=headers.get("traceparent"))
        resend = subjects.RESEND_HEADER in headers
        return pipeline.handle(envelope, message.data, message.reply, resend=resend)

    def from_service(message: Msg) -> Work:
        envelope, body = Envelope.unwrap(message.data)
        return pipeline.handle(envelope, body, message.reply, resend=bool(message.headers))

    await worker.listen(subjects.CALLS, from_agent)
    await worker.listen(subjects.VOUCHED_CALLS, from_service)
    worker.serve(DECIDE, Decision, approvals.decide)
    worker.every(0.5, worker.room.measure)
    worker.every(0.25, partial(sweep, worker))
