"""Serves the tool lists."""

from datetime import UTC, datetime
from typing import Any

from reach.contracts import subjects
from reach.contracts.jobs import Job
from reach.core.listing import mcp_definition
from reach.core.policy import callable_tools
from reach.runtime.worker import Worker


def serve_lists(worker: Worker) -> None:
    async def list_tools(job: Job) -> dict[str, Any]:
        catalog = await worker.registry.catch_up(job.revision)
        tools = callable_tools(catalog, catalog.project.agents[job.caller.agent])
        return {"tools": list(map(mcp_definition, tools)), "generated_at": datetime.now(UTC)}

    worker.serve(subjects.builtin("list_tools"), Job, list_tools)
