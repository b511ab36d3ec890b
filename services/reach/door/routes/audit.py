"""The record, for operators."""

import msgspec
from aiohttp import web

from reach.contracts import subjects
from reach.contracts.audit import AuditPage, AuditQuery
from reach.door.answers import json_response
from reach.door.gateway import Door
from reach.door.routing import Routes

routes = Routes()


@routes.add("GET", "/v1/admin/audit", query=AuditQuery.__struct_fields__, answer=AuditPage)
async def search_audit(door: Door, request: web.Request) -> web.Response:
    """Audit events, oldest first. Pass `next` as `after` for the next page."""
    _, operator = await door.auth.operator(request, "audit")
    query = msgspec.convert(dict(request.query), AuditQuery, strict=False)
    query.tenant_id = operator.tenant or query.tenant_id
    subject = subjects.internal("audit.search")
    return json_response(await door.worker.bus.ask(subject, query, msgspec.Raw))
