"""What needs no key: liveness, readiness and the API's own description."""

from functools import cache

from aiohttp import web

from reach.contracts.codes import Unreachable
from reach.door.answers import json_response
from reach.door.gateway import Door
from reach.door.openapi import openapi_document
from reach.door.routing import Routes

routes = Routes()
_document = cache(openapi_document)


@routes.add("GET", "/healthz", needs_key=False)
async def healthz(door: Door, request: web.Request) -> web.Response:
    """Answers while this door lives."""
    return json_response({"ok": True})


@routes.add("GET", "/readyz", needs_key=False)
async def readyz(door: Door, request: web.Request) -> web.Response:
    """Answers 200 while this door reaches NATS and Redis, and 503 otherwise."""
    if not door.worker.bus.nats.is_connected:
        raise Unreachable("NATS")
    await door.worker.redis.command("PING")
    return json_response({"ok": True})


@routes.add("GET", "/openapi.json", needs_key=False)
async def openapi(door: Door, request: web.Request) -> web.Response:
    """This document."""
    return json_response(_document())
