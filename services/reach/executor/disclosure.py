"""Decides what of a tool's answer may leave the executor. Everything passes through here first."""

from reach.contracts import wire
from reach.contracts.jobs import Job
from reach.contracts.shaping import JSON, Payload
from reach.contracts.tools import Tool
from reach.core.masking import apply_masks


async def disclose(payload: Payload, tool: Tool, job: Job) -> Payload:
    if payload.media_type != JSON:
        return payload
    return Payload(wire.encode(apply_masks(wire.parse(payload.body), tool.mask)))
