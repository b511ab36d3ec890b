"""Stored results."""

from typing import Any

from aiohttp import web

from reach.client.stored import parts_of
from reach.contracts import wire
from reach.contracts.codes import ReachError
from reach.contracts.messages import Result
from reach.contracts.shaping import JSON, MCP_CONTENT, Part
from reach.door.gateway import Door
from reach.door.routing import Routes

routes = Routes()

# A tool's HTML or SVG must never run as a page of this site, where the console lives.
_INERT = {
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@routes.add("GET", "/v1/results/{id}")
async def get_result(door: Door, request: web.Request) -> web.StreamResponse:
    """A stored result of the same scope, whole and masked, in its own media type."""

    async def read_result(args: dict[str, Any]) -> Result:
        return wire.decode(await door.builtin(request, "read_result", args), Result)

    parts = parts_of(request.match_info["id"], read_result)
    first = await anext(parts)
    response = web.StreamResponse(headers=_INERT | {"Content-Type": _content_type(first)})
    response.content_length = first.size
    await response.prepare(request)
    try:
        await response.write(first.content)
        async for part in parts:
            await response.write(part.content)
    except (ReachError, ConnectionError):
        # The status has been sent. A body shorter than its stated length tells the client.
        response.force_close()
    return response


def _content_type(part: Part) -> str:
    if not (part.media_type.isascii() and part.media_type.isprintable()):
        return "application/octet-stream"
    if part.media_type.startswith("text/"):
        return f"{part.media_type}; charset=utf-8"
    return JSON if part.media_type == MCP_CONTENT else part.media_type
