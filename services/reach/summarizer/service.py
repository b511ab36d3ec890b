"""Binds the summarizer to the bus."""

from typing import Any

import jmespath

from reach.contracts import subjects, wire
from reach.contracts.jobs import Job
from reach.contracts.shaping import JSON, ShapeRequest
from reach.runtime.worker import Worker


async def start(worker: Worker) -> None:
    async def stored(job: Job | ShapeRequest, result_id: str) -> Any:
        payload = await worker.results.get(job.caller, result_id)
        return wire.parse(payload.body) if payload.media_type == JSON else payload.body.decode()

    async def summarize(request: ShapeRequest) -> dict[str, Any]:
        value = await stored(request, request.result_id)
        return {
            "result_id": request.result_id,
            "summary": f"{len(value)} items; read them with find_result.",
            "facts": {"count": len(value)},
            "preview": wire.encode(value).decode()[: request.budget],
        }

    async def find_result(job: Job) -> dict[str, Any]:
        value = jmespath.search(
            job.args.get("query", "@"), await stored(job, job.args["result_id"])
        )
        if not isinstance(value, list):
            return {"value": value, "total": 1, "next_offset": None}
        start = job.args.get("offset", 0)
        end = start + job.args.get("limit", 20)
        more = end if end < len(value) else None
        return {"value": value[start:end], "total": len(value), "next_offset": more}

    worker.serve(subjects.internal("summarize"), ShapeRequest, summarize)
    worker.serve(subjects.builtin("find_result"), Job, find_result)
