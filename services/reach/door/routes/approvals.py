"""Deciding waiting calls: operators approve, and users confirm their own."""

from aiohttp import web

from reach.contracts import wire
from reach.contracts.approvals import (
    DECIDE,
    Approval,
    ApprovalPage,
    Choice,
    Decided,
    Decider,
    Decision,
)
from reach.core.approvals import as_approval
from reach.door.answers import json_response, read_body
from reach.door.gateway import Door
from reach.door.paging import Page
from reach.door.routing import Routes
from reach.runtime.held import held_call, held_calls

routes = Routes()


async def _operator(door: Door, request: web.Request) -> Decider:
    name, operator = await door.auth.operator(request, "approve")
    return Decider("operator", name, operator.tenant)


async def _page(door: Door, request: web.Request, decider: Decider) -> web.Response:
    page = Page.of(request)
    jobs, total = await held_calls(door.worker.redis, decider, page.offset, page.limit)
    approvals = [as_approval(job, door.worker.registry.catalog) for job in jobs]
    return json_response(ApprovalPage(approvals, total, page.next(len(jobs), total)))


async def _one(door: Door, request: web.Request, decider: Decider) -> web.Response:
    job = await held_call(door.worker.redis, request.match_info["approval_id"], decider)
    return json_response(as_approval(job, door.worker.registry.catalog))


async def _decide(door: Door, request: web.Request, decider: Decider) -> web.Response:
    choice = wire.decode(await read_body(request), Choice)
    decision = Decision(request.match_info["approval_id"], decider, choice)
    return json_response(await door.worker.bus.ask(DECIDE, decision, Decided, timeout=15))


@routes.add("GET", "/v1/admin/approvals", query=Page.__struct_fields__, answer=ApprovalPage)
async def list_approvals(door: Door, request: web.Request) -> web.Response:
    """The calls that wait for this operator, oldest first."""
    return await _page(door, request, await _operator(door, request))


@routes.add("GET", "/v1/admin/approvals/{approval_id}", answer=Approval)
async def get_approval(door: Door, request: web.Request) -> web.Response:
    """One waiting call."""
    return await _one(door, request, await _operator(door, request))


@routes.add("POST", "/v1/admin/approvals/{approval_id}", body=Choice, answer=Decided)
async def decide_approval(door: Door, request: web.Request) -> web.Response:
    """Approves or rejects a waiting call. A second decision gets 409."""
    return await _decide(door, request, await _operator(door, request))


@routes.add("GET", "/v1/confirmations", query=Page.__struct_fields__, answer=ApprovalPage)
async def list_confirmations(door: Door, request: web.Request) -> web.Response:
    """The calls that wait for a user: the JWT's, or with a `confirm` key the `Reach-User`."""
    return await _page(door, request, await door.auth.user(request))


@routes.add("GET", "/v1/confirmations/{approval_id}", answer=Approval)
async def get_confirmation(door: Door, request: web.Request) -> web.Response:
    """One call that waits for this user."""
    return await _one(door, request, await door.auth.user(request))


@routes.add("POST", "/v1/confirmations/{approval_id}", body=Choice, answer=Decided)
async def decide_confirmation(door: Door, request: web.Request) -> web.Response:
    """Confirms or declines a call that waits for this user. A second decision gets 409."""
    return await _decide(door, request, await door.auth.user(request))
