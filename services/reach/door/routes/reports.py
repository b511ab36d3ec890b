"""Calls that an agent made without the gateway."""

from typing import Any

from aiohttp import web

from reach.contracts import wire
from reach.contracts.builtins import REPORT_CALL
from reach.contracts.codes import Code, ReachError
from reach.contracts.messages import Result
from reach.door.answers import read_body, result_response
from reach.door.gateway import Door
from reach.door.routing import Routes

routes = Routes()
_OF_THE_CALL = ("call_id", "trace_id", "session_id", "user_id", "tenant_id", "reason")


@routes.add("POST", "/v1/report", body=dict[str, Any], answer=Result)
async def report_call(door: Door, request: web.Request) -> web.Response:
    """Records how a call made elsewhere went: `tool` and `ok`, and maybe `error_msg` and `ms`."""
    envelope = await door.envelope(request)
    try:
        report = wire.decode(await read_body(request), dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise ReachError(Code.BAD_REQUEST, f"A report is one JSON object ({error}).") from None
    call = {name: report.pop(name) for name in _OF_THE_CALL if name in report}
    call |= {"tool": REPORT_CALL, "args": report}
    return result_response(await door.send(envelope, REPORT_CALL, wire.encode(call)))
