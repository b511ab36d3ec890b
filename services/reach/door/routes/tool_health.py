"""The health of tools: all of it for operators, and by tag for agents."""

import asyncio

from aiohttp import web
from msgspec.structs import asdict

from reach.contracts.codes import Code, ReachError
from reach.contracts.health import (
    CanaryHealth,
    HealthDetail,
    HealthOverview,
    TagStatus,
    ToolHealth,
)
from reach.contracts.names import did_you_mean
from reach.contracts.tools import Tool
from reach.core.canary import canary_of, track_of
from reach.door.answers import data_response, json_response
from reach.door.gateway import Door
from reach.door.routing import Routes
from reach.runtime.breakers import open_tracks
from reach.runtime.health_changes import latest_changes
from reach.runtime.registry import Registry

routes = Routes()


@routes.add("GET", "/v1/tags/{tag}/status", answer=TagStatus)
async def tag_status(door: Door, request: web.Request) -> web.Response:
    """Which of the caller's tools with this tag can be reached now."""
    args = {"tag": request.match_info["tag"]}
    return data_response(await door.builtin(request, "tool_status", args))


@routes.add("GET", "/v1/admin/health", query=("tag",), answer=HealthOverview)
async def all_health(door: Door, request: web.Request) -> web.Response:
    """The health of every tool, and the latest changes."""
    await door.auth.operator(request, None)
    registry, redis, tag = door.worker.registry, door.worker.redis, request.query.get("tag")
    tools = {n: t for n, t in registry.catalog.tools.items() if not tag or tag in t.tags}
    opened, changes = await asyncio.gather(open_tracks(redis), latest_changes(redis))
    listed = [_health_of(registry, tool, opened) for tool in tools.values()]
    return json_response(HealthOverview(listed, [c for c in changes if c.tool in tools]))


@routes.add("GET", "/v1/admin/health/{name}", answer=HealthDetail)
async def tool_health(door: Door, request: web.Request) -> web.Response:
    """One tool's health, its changes (newest first), and what its calls of the last week show."""
    _, operator = await door.auth.operator(request, None)
    worker, name = door.worker, request.match_info["name"]
    tools = worker.registry.catalog.tools
    if name not in tools:
        advice = did_you_mean(name, tools)
        raise ReachError(Code.UNKNOWN_TOOL, f"There is no tool named '{name[:128]}'.{advice}")
    now = _health_of(worker.registry, tools[name], await open_tracks(worker.redis))
    changes = await latest_changes(worker.redis, name)
    # The counts are those of all tenants.
    usage = None if operator.tenant else await worker.usage.of(name)
    return json_response(HealthDetail(**asdict(now), changes=changes, history=usage))


def _health_of(registry: Registry, tool: Tool, opened: set[str]) -> ToolHealth:
    health, told = registry.health(tool.name), None
    if tool.canary and (canary := canary_of(tool)):
        its = registry.health(track_of(canary))
        share = tool.canary.share if its.state == "available" else 0
        told = CanaryHealth(canary.version, share, its.state, its.reason)
    return ToolHealth(
        tool.name,
        health.state,
        health.score,
        health.reason,
        tool.tags,
        "open" if tool.name in opened else "closed",
        told,
    )
