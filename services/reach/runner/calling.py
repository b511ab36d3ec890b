"""Calls in someone else's name. They pass the guard like any other."""

import asyncio
import time

from reach.client.courier import Courier, OnProgress
from reach.contracts import subjects, wire
from reach.contracts.codes import Code, ReachError
from reach.contracts.jobs import Envelope
from reach.contracts.messages import Caller, RawResult

# Refusals that pass, and leave the call id unused.
PASSING = (Code.UNAVAILABLE, Code.RATE_LIMITED)


class Vouched:
    """A transport for the SDK that speaks for a caller, and waits out short outages and limits."""

    def __init__(
        self,
        courier: Courier,
        caller: Caller,
        via: str,
        patience: float,
        traceparent: str | None = None,
    ) -> None:
        self._courier = courier
        self._patience = patience
        self._envelope = Envelope(
            caller.agent,
            via,
            proven_user=caller.user_id,
            proven_tenant=caller.tenant_id,
            traceparent=traceparent,
        )

    async def send(self, tool: str, call: bytes, on_progress: OnProgress | None) -> bytes:
        give_up, pause = time.monotonic() + self._patience, 0.5
        while True:
            answer = await self._deliver(self._envelope.wrap(call))
            result = wire.decode(answer, RawResult)
            pause = max(pause * 2, (result.meta.retry_after_ms or 0) / 1000)
            if result.code not in PASSING or time.monotonic() + pause > give_up:
                return answer
            await asyncio.sleep(pause)

    async def close(self) -> None:
        """The connection is the worker's."""

    async def _deliver(self, message: bytes) -> bytes:
        while True:
            try:
                return await self._courier.send(subjects.VOUCHED_CALLS, message)
            except ReachError as error:
                # Otherwise the gateway itself is silent, which says nothing about the call.
                if error.code is Code.TOO_LARGE:
                    raise
