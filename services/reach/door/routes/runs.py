"""Flows and schedules, for operators."""

import msgspec
from aiohttp import web

from reach.contracts import subjects
from reach.contracts.flows import RunView, ScheduleView, Viewer
from reach.door.answers import json_response
from reach.door.gateway import Door
from reach.door.routing import Routes

routes = Routes()


class Runs(msgspec.Struct):
    runs: list[RunView] = []
    schedules: list[ScheduleView] = []


@routes.add("GET", "/v1/admin/runs", answer=Runs)
async def list_runs(door: Door, request: web.Request) -> web.Response:
    """The latest runs of flows, newest first, and each schedule's last and next run."""
    _, operator = await door.auth.operator(request, "audit")
    project, ask = door.worker.registry.catalog.project, door.worker.bus.ask
    if not (project.flows or project.schedules):
        return json_response(Runs())
    viewer = Viewer(operator.tenant)
    runs = await ask(subjects.internal("runs"), viewer, list[RunView])
    schedules = await ask(subjects.internal("schedules"), viewer, list[ScheduleView])
    return json_response(Runs(runs, schedules))
