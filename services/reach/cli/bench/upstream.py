"""A tool that costs almost nothing: it answers with the value that it was sent."""

import socket
import sys

import uvloop
from aiohttp import web

from reach.contracts import wire


async def echo(request: web.Request) -> web.Response:
    body = await request.read() or wire.encode(dict(request.query))
    return web.Response(body=body, content_type="application/json")


if __name__ == "__main__":
    app = web.Application()
    app.router.add_route("*", "/echo", echo)
    listener = socket.socket(fileno=int(sys.argv[1]))
    web.run_app(app, sock=listener, access_log=None, print=None, loop=uvloop.new_event_loop())
