"""Tools behind an HTTP API."""

import base64
import re
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from reach.contracts import wire
from reach.contracts.codes import Code
from reach.contracts.credentials import BasicAuth, BearerAuth, KeyAuth
from reach.contracts.http import HttpConnector
from reach.contracts.shaping import JSON, TEXT, Payload
from reach.executor.connectors.base import Delivery, Request, ToolFailure

_PATH_PARAMETER = re.compile(r"\{([^}]+)\}")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else wire.encode(value).decode()


class Http:
    def __init__(self, config: HttpConnector) -> None:
        self._base = config.url.rstrip("/")
        self._query: dict[str, str] = {}
        headers = dict(config.headers)
        match config.auth:
            case BearerAuth(token=token):
                headers["Authorization"] = f"Bearer {token}"
            case BasicAuth(username=username, password=password):
                pair = base64.b64encode(f"{username}:{password}".encode()).decode()
                headers["Authorization"] = f"Basic {pair}"
            case KeyAuth(type=place, name=name, value=value):
                (headers if place == "header" else self._query)[name] = value
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
            headers=headers,
        )
        # aiohttp would otherwise send a PUT or DELETE again by itself when a connection breaks.
        self._session._retry_connection = False

    async def call(self, request: Request) -> Payload:
        method, template = str(request.tool.request).split()
        args = dict(request.args)
        path = _PATH_PARAMETER.sub(lambda m: quote(_text(args.pop(m[1])), safe=""), template)
        in_query = method in ("GET", "HEAD", "DELETE")
        query = {name: _text(value) for name, value in args.items() if in_query} | self._query
        url = f"{self._base}{path}?{urlencode(query)}" if query else self._base + path
        status, media_type, body = await self._send(
            method, url, None if in_query else wire.encode(args)
        )
        if status >= 300:
            raise ToolFailure(
                Code.TOOL_ERROR,
                f"The tool answered HTTP {status}: {body[:500].decode(errors='replace')}",
                Delivery.REFUSED_UNRUN if status in (401, 429) else Delivery.ANSWERED,
                transient=status >= 500 or status == 429,
                status=status,
            )
        return Payload(body or b"null", JSON if "json" in media_type or not body else TEXT)

    async def check(self) -> None:
        await self._send("HEAD", self._base, None)

    async def close(self) -> None:
        await self._session.close()

    async def _send(self, method: str, url: str, body: bytes | None) -> tuple[int, str, bytes]:
        try:
            async with self._session.request(
                method,
                URL(url, encoded=True),
                data=body,
                headers={"Content-Type": JSON} if body else None,
                allow_redirects=False,
            ) as response:
                return response.status, response.content_type, await response.read()
        except aiohttp.ClientError as error:
            unsent = isinstance(error, aiohttp.ClientConnectorError)
            raise ToolFailure(
                Code.UNAVAILABLE,
                "The tool can't be reached now." if unsent else "The connection to the tool broke.",
                Delivery.NEVER_LEFT if unsent else Delivery.UNKNOWN,
                transient=True,
            ) from error
