"""Turns a call into its audit events."""

from typing import Any

from reach.contracts import wire
from reach.contracts.audit import Event, Trail, new_event
from reach.contracts.jobs import Job
from reach.contracts.messages import Result
from reach.contracts.names import digest
from reach.contracts.tools import Tool
from reach.core.masking import apply_masks


def call_event(kind: str, job: Job, tool: Tool | None, **fields: Any) -> Event:
    """An event that says who called what, with masked arguments hidden."""
    masks = tool.mask if tool else {}
    caller = job.caller
    return new_event(
        kind,
        call_id=job.call_id,
        trace_id=job.trace_id,
        agent=caller.agent,
        tenant_id=caller.tenant_id,
        user_id=caller.user_id,
        session_id=caller.session_id,
        via=job.via,
        tool=job.tool,
        version=job.version,
        effect=job.effect if job.version else None,
        reason=job.reason,
        args=apply_masks(job.args, masks) if masks else job.args,
        sent_args=apply_masks(job.sent_args, masks),
        rule=job.rule,
        rights=job.rights,
        approval=job.approval,
        **fields,
    )


def final_event(job: Job, tool: Tool | None, result: Result, trail: Trail) -> Event:
    return call_event(
        "call",
        job,
        tool,
        event_id=job.id,
        final=True,
        code=result.code,
        error_msg=result.error_msg,
        ms=result.meta.ms,
        attempts=trail.attempts,
        stages=trail.stages,
        tokens_before=result.meta.tokens_before,
        tokens_after=result.meta.tokens_after,
        result_hash=digest(wire.encode(result.data)) if result.ok else None,
    )
