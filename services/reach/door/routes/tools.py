"""An agent's tools."""

from aiohttp import web

from reach.contracts.discovery import ToolList
from reach.door.answers import data_response, json_response
from reach.door.gateway import Door
from reach.door.routing import Routes

routes = Routes()


@routes.add("GET", "/v1/tools", query=("format",), answer=ToolList)
async def list_tools(door: Door, request: web.Request) -> web.Response:
    """The tools that the caller may call."""
    return json_response(await door.tools(await door.envelope(request), dict(request.query)))


@routes.add("GET", "/v1/tools/{name}/status")
async def tool_status(door: Door, request: web.Request) -> web.Response:
    """Whether a tool can be reached now."""
    args = {"tool": request.match_info["name"]}
    return data_response(await door.builtin(request, "tool_status", args))
