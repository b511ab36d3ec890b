"""Adds the arguments that come from the caller's identity, never from the model."""

from typing import Any

from reach.contracts.jobs import Job
from reach.contracts.tools import Tool


def with_injected(tool: Tool, job: Job) -> dict[str, Any]:
    return job.args | {name: getattr(job.caller, field) for name, field in tool.inject.items()}
