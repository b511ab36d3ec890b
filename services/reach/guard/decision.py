"""Whether a call may run, as far as that can be told without the ledger."""

from reach.contracts.access import Agent
from reach.contracts.codes import Code, ReachError
from reach.contracts.jobs import Job
from reach.contracts.messages import Call
from reach.contracts.tools import Tool
from reach.core.catalog import Catalog
from reach.core.policy import granted_tool, missing_right
from reach.guard.arguments import checked_arguments


def authorize(catalog: Catalog, agent: Agent, job: Job) -> Tool:
    """The checks that come before the call id's: grant, roles and domains."""
    tool = granted_tool(catalog, agent, job.tool)
    if missing := missing_right(agent, tool):
        raise ReachError(Code.FORBIDDEN, f"'{tool.name}' needs {missing}, which you don't have.")
    job.version, job.effect, job.pool = tool.version, tool.effect, tool.pool
    job.revision = catalog.revision
    return tool


def prepare(tool: Tool, call: Call, job: Job) -> None:
    """The checks that come after the call id's. Completes the job."""
    if not tool.is_enabled:
        raise ReachError(Code.FORBIDDEN, f"'{tool.name}' is switched off.")
    if tool.state == "maintenance":
        raise ReachError(Code.UNAVAILABLE, f"'{tool.name}' is under maintenance.")
    for field in tool.inject.values():
        if getattr(job.caller, field) is None:
            raise ReachError(Code.FORBIDDEN, f"'{tool.name}' needs a {field}; this call has none.")
    job.args, job.sent_args = checked_arguments(tool, call.args), None
    if job.is_write if tool.approval is None else tool.approval:
        raise ReachError(Code.FORBIDDEN, f"'{tool.name}' needs approval.")
    timeout_ms = min(tool.timeout_ms, call.timeout_ms or tool.timeout_ms)
    job.deadline = int(job.received_at * 1000) + timeout_ms
    job.max_tokens = call.max_tokens
    job.is_async = bool(call.is_async)
