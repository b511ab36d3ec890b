"""Binds the auditor to the audit stream."""

import asyncio

from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig

from reach.auditor.index import Index
from reach.contracts import subjects
from reach.contracts.audit import AuditPage, AuditQuery
from reach.runtime.pull import pull
from reach.runtime.worker import Worker

_CONSUMER = ConsumerConfig(
    durable_name="reach_index", ack_policy=AckPolicy.EXPLICIT, ack_wait=5, max_ack_pending=5000
)


async def start(worker: Worker) -> None:
    index = Index(worker.settings.data / "audit.db")
    arrived: list[Msg] = []

    async def index_arrived() -> None:
        batch = arrived.copy()
        arrived.clear()
        if batch:
            await asyncio.to_thread(index.add, [message.data for message in batch])
            for message in batch:
                await worker.bus.notify(message.reply)

    async def search(query: AuditQuery) -> AuditPage:
        return await asyncio.to_thread(index.search, query)

    worker.background(
        pull(
            worker.bus,
            subjects.AUDIT_STREAM,
            _CONSUMER,
            arrived.append,
            lambda: 5000 - len(arrived),
        )
    )
    worker.every(0.05, index_arrived)
    worker.serve(subjects.internal("audit.search"), AuditQuery, search)
