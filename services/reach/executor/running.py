"""Runs a claimed call, and says how it ended."""

import logging
from typing import NamedTuple

from reach.contracts.audit import Trail
from reach.contracts.codes import Code, ReachError, internal_error
from reach.contracts.jobs import Job, outcome_unknown
from reach.contracts.messages import Result
from reach.contracts.shaping import Payload
from reach.contracts.tools import Tool
from reach.executor.attempts import try_tool
from reach.executor.connections import Connections
from reach.executor.connectors.base import Delivery, Request, ToolFailure, Unshowable
from reach.executor.disclosure import Disclosure
from reach.executor.fitting import fit
from reach.executor.injection import with_injected
from reach.executor.progress import Reporter
from reach.runtime.worker import Worker

log = logging.getLogger(__name__)


class Ending(NamedTuple):
    result: Result
    # Whether the call id stays unused: true of a failed read, and of a write that did not run.
    free: bool


class Runner:
    def __init__(self, worker: Worker, connections: Connections) -> None:
        self._worker = worker
        self._connections = connections
        self._disclosure = Disclosure(worker)

    async def run(self, job: Job, tool: Tool, trail: Trail) -> Ending:
        report = Reporter(self._worker, job, lambda text: self._disclosure.text(text, [tool], job))
        try:
            request = Request(tool, with_injected(tool, job), job, report)
            with report:
                payload = await try_tool(self._connections.of(tool), request, trail)
            job.lap("tool")
        except ToolFailure as failure:
            failure.message = self._disclosure.text(failure.message, [tool], job)
            ending = _failed(job, failure)
        except Exception:
            log.exception("failed to run %s", tool.name)
            error = outcome_unknown(job, "the gateway failed") if job.is_write else internal_error()
            ending = Ending(job.failure(error), not job.is_write)
        else:
            ending = await self._present(payload, tool, job)
        ending.result.meta.attempts = len(trail.attempts) or None
        return ending

    async def _present(self, payload: Payload, tool: Tool, job: Job) -> Ending:
        try:
            shown = await self._disclosure.result(payload, [tool], job)
            return Ending(await fit(self._worker, self._disclosure, shown, tool, job), False)
        except ReachError as fault:
            error = fault
        except Exception:
            log.exception("failed on the result of %s", tool.name)
            error = internal_error()
        return _unshown(job, error)


def _unshown(job: Job, error: ReachError) -> Ending:
    if not job.is_write:
        return Ending(job.failure(error), True)
    # A write that is known to have run is never reported as failed.
    warning = f"The write was done, but its result can't be shown: {error.message}"
    return Ending(job.result(Code.OK, warnings=[warning]), False)


def _failed(job: Job, failure: ToolFailure) -> Ending:
    if isinstance(failure, Unshowable):
        return _unshown(job, failure)
    if job.is_write and failure.delivery is Delivery.UNKNOWN:
        return Ending(job.failure(outcome_unknown(job, "no answer came")), False)
    return Ending(job.failure(failure), not (job.is_write and failure.may_have_run))
