"""Ways for an upstream to fail."""

import socket
from contextlib import contextmanager

from aiohttp import web


def answering(status, body=None):
    """A handler for `Upstream.handlers`."""

    async def handle(_):
        return web.json_response({} if body is None else body, status=status)

    return handle


@contextmanager
def unused_port():
    """A port that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]
