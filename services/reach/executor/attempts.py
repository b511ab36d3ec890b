"""Tries a tool, within the call's deadline."""

import asyncio
import time

from reach.contracts.audit import Attempt, Trail
from reach.contracts.clock import seconds_until
from reach.contracts.codes import Code
from reach.contracts.shaping import Payload
from reach.executor.connectors.base import Connector, Delivery, Request, ToolFailure


async def try_tool(connector: Connector, request: Request, trail: Trail) -> Payload:
    """Raises a `ToolFailure` whose `delivery` covers every attempt made."""
    started, name = time.perf_counter(), request.tool.name

    def elapsed_ms() -> float:
        return round((time.perf_counter() - started) * 1000, 2)

    try:
        try:
            async with asyncio.timeout(seconds_until(request.job.deadline)):
                payload = await connector.call(request)
        except TimeoutError:
            message = f"'{name}' did not answer in time."
            raise ToolFailure(Code.TIMEOUT, message, Delivery.UNKNOWN, transient=True) from None
    except ToolFailure as failure:
        trail.attempts.append(Attempt(name, failure.code, elapsed_ms(), failure.status))
        raise
    trail.attempts.append(Attempt(name, Code.OK, elapsed_ms()))
    return payload
