"""Binds the prober to the bus."""

from reach.contracts import subjects
from reach.contracts.jobs import Job
from reach.prober.lists import serve_lists
from reach.prober.outlines import OutlineKeeper
from reach.prober.probing import Probing
from reach.prober.status import Statuses
from reach.runtime.worker import Worker


async def start(worker: Worker) -> None:
    serve_lists(worker)
    worker.serve(subjects.builtin("tool_status"), Job, Statuses(worker).answer)
    worker.every(0.25, OutlineKeeper(worker).keep_up)

    probing = Probing(worker)
    await worker.listen(subjects.CALLS_SEEN, probing.hear_calls, every_copy=True)
    worker.every(1, probing.hold_lease)
    worker.every(0.1, probing.keep_up)
    worker.on_close(probing.resign)
