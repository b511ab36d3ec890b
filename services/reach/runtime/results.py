"""Stored results. Only the scope that made a call can name its result."""

import nats.errors
from nats.js.api import ObjectMeta
from nats.js.errors import NotFoundError

from reach.contracts.codes import Code, ReachError, Unreachable
from reach.contracts.jobs import Job
from reach.contracts.messages import Caller
from reach.contracts.names import is_id, new_id
from reach.contracts.shaping import JSON, Payload
from reach.runtime.bus import Bus
from reach.runtime.storage import DAY_RESULTS_BUCKET, HOUR_RESULTS_BUCKET

# A result id starts with the letter of its bucket.
_BUCKETS = {"h": HOUR_RESULTS_BUCKET, "d": DAY_RESULTS_BUCKET}


class ResultStore:
    def __init__(self, bus: Bus) -> None:
        self._jetstream = bus.jetstream

    async def put(self, job: Job, payload: Payload) -> str:
        result_id = ("d" if job.is_kept else "h") + new_id()
        name = f"{job.caller.scope}-{result_id}"
        try:
            bucket = await self._jetstream.object_store(_BUCKETS[result_id[0]])
            await bucket.put(name, payload.body, ObjectMeta(name, description=payload.media_type))
        except nats.errors.Error as error:
            raise Unreachable("its result store") from error
        return result_id

    async def get(self, caller: Caller, result_id: str) -> Payload:
        missing = ReachError(
            Code.NOT_FOUND,
            "No stored result has this id. It may have expired: call the tool again.",
        )
        if not is_id(result_id) or result_id[0] not in _BUCKETS:
            raise missing
        try:
            bucket = await self._jetstream.object_store(_BUCKETS[result_id[0]])
            found = await bucket.get(f"{caller.scope}-{result_id}")
        except NotFoundError:
            raise missing from None
        except nats.errors.Error as error:
            raise Unreachable("its result store") from error
        return Payload(found.data or b"", found.info.description or JSON)
