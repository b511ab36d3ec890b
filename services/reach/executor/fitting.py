"""Makes a call's result from a payload, through the summarizer if it is over budget."""

import msgspec

from reach.contracts import subjects
from reach.contracts.codes import Code
from reach.contracts.jobs import Job
from reach.contracts.messages import Result
from reach.contracts.shaping import JSON, Payload, ShapeRequest
from reach.contracts.tools import Tool
from reach.core.tokens import estimate_tokens
from reach.runtime.bus import insist
from reach.runtime.worker import Worker


async def fit(worker: Worker, payload: Payload, tool: Tool, job: Job) -> Result:
    budget = tool.max_tokens if job.max_tokens is None else job.max_tokens
    if budget == 0 or estimate_tokens(payload.body) <= budget:
        is_json = payload.media_type == JSON
        return job.result(Code.OK, msgspec.Raw(payload.body) if is_json else payload.body.decode())
    result_id = await worker.results.put(job, payload)
    request = ShapeRequest(
        caller=job.caller, result_id=result_id, budget=budget, deadline=job.deadline
    )
    summary = await insist(
        lambda: worker.bus.ask(subjects.internal("summarize"), request, msgspec.Raw), 3
    )
    return job.result(Code.SUMMARIZED, summary)
