"""Binds the prober to the bus."""

from typing import Any

from reach.contracts import subjects
from reach.contracts.codes import ReachError
from reach.contracts.jobs import Job
from reach.contracts.resilience import Health
from reach.core.policy import granted_tool
from reach.prober.lists import serve_lists
from reach.runtime.registry import HEALTH
from reach.runtime.worker import Worker


async def start(worker: Worker) -> None:
    registry = worker.registry

    async def probe_all() -> None:
        for tool in registry.catalog.tools.values():
            try:
                await worker.bus.ask(subjects.internal(f"check.{tool.pool}"), tool.name, object)
                health = Health()
            except ReachError as error:
                health = Health("unavailable", 0, error.message)
            if health != registry.health(tool.name):
                await registry.put(HEALTH, tool.name, health)

    async def tool_status(job: Job) -> dict[str, Any]:
        catalog = await registry.catch_up(job.revision)
        tool = granted_tool(catalog, catalog.project.agents[job.caller.agent], job.args["tool"])
        health = registry.health(tool.name)
        return {
            "available": health.state == "available",
            "state": health.state,
            "health": health.score,
            "reason": health.reason,
            "suggestions": [],
        }

    serve_lists(worker)
    worker.serve(subjects.builtin("tool_status"), Job, tool_status)
    worker.every(60, probe_all)
