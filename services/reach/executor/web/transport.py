"""Sends one HTTP request exactly once, and says how far it got."""

import asyncio
import io
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from yarl import URL

from reach.contracts.codes import Code, ReachError
from reach.contracts.credentials import Authenticated
from reach.contracts.limits import MAX_RESULT_BYTES
from reach.executor.connectors.base import Delivery, ToolFailure, too_large, unreachable

_CONNECT_SECONDS = 5.0
# Gives up this long before the deadline, which would cut a request off at an unknown stage.
_MARGIN_SECONDS = 0.05
# Servers close idle connections after as little as two seconds. A write that meets such a
# close has an unknown outcome, so it takes only a connection that was in use a moment ago.
_IDLE_SECONDS_FOR_WRITES = 1.0
_IDLE_SECONDS_FOR_READS = 4.0
_HEADER_BYTES = 65_536
_TYPE = ("Content-Type",)
_UNSENT = (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError)

Body = bytes | aiohttp.MultipartWriter | None


@dataclass(slots=True)
class Outgoing:
    method: str
    # Already percent-encoded.
    url: str
    headers: Mapping[str, str]
    body: Body = None
    is_write: bool = False


@dataclass(slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    url: URL
    body: bytes = b""
    # Why the body is missing, where the status came but the rest did not.
    fault: ReachError | None = None
    # Reached through a 303, so it is the result of what was asked for and not that itself.
    is_result: bool = False


class Transport:
    def __init__(self, ca_file: Path | None = None, proxy: str | None = None) -> None:
        self._trust = ssl.create_default_context(cafile=ca_file) if ca_file else None
        self._proxy = proxy
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    async def open(
        self, outgoing: Outgoing, patience: float = _CONNECT_SECONDS
    ) -> aiohttp.ClientResponse:
        """The answer with its body unread, for the caller to release."""
        session = self._sessions.get(outgoing.is_write) or self._open(outgoing.is_write)
        try:
            return await session.request(
                outgoing.method,
                URL(outgoing.url, encoded=True),
                data=outgoing.body,
                headers=outgoing.headers,
                # Some servers refuse the type that aiohttp would give to an empty body.
                skip_auto_headers=_TYPE if outgoing.is_write and outgoing.body is None else None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(connect=patience),
            )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # Without its cause, whose text may hold the URL and with it a key.
            raise _failure(error) from None

    async def send(self, outgoing: Outgoing, deadline: float) -> Reply:
        """`deadline` is in seconds since the epoch. The caller cuts off the wait for an answer."""
        response = await self.open(outgoing, min(_CONNECT_SECONDS, seconds_before(deadline)))
        reply = Reply(response.status, response.headers, response.url)
        try:
            reply.body = await read_body(response, deadline)
        except ReachError as fault:
            reply.fault = fault
        finally:
            # Closes the connection unless the whole body was read.
            response.release()
        return reply

    async def send_within(self, outgoing: Outgoing, seconds: float) -> Reply:
        try:
            async with asyncio.timeout(seconds):
                return await self.send(outgoing, time.time() + seconds)
        except TimeoutError:
            message = f"No answer came within {seconds:g} s."
            raise ToolFailure(Code.TIMEOUT, message, Delivery.UNKNOWN, transient=True) from None

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions.values()))

    def _open(self, for_writes: bool) -> aiohttp.ClientSession:
        idle = _IDLE_SECONDS_FOR_WRITES if for_writes else _IDLE_SECONDS_FOR_READS
        session = self._sessions[for_writes] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=idle, ssl=self._trust or True
            ),
            # One caller's cookies must not reach the next caller's request.
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=self._proxy,
            max_line_size=_HEADER_BYTES,
            max_field_size=_HEADER_BYTES,
        )
        # aiohttp would otherwise send a PUT or DELETE again by itself when a connection breaks.
        session._retry_connection = False
        return session


def transport_for(config: Authenticated, folder: Path) -> Transport:
    try:
        return Transport(folder / config.ca_file if config.ca_file else None, config.proxy)
    except OSError:
        raise _unsent("its connector's `ca_file` is no PEM file", transient=False) from None


def seconds_before(deadline: float) -> float:
    return max(deadline - time.time() - _MARGIN_SECONDS, 0.001)


async def read_body(response: aiohttp.ClientResponse, deadline: float) -> bytes:
    """aiohttp decompresses only as fast as this reads, so a small bomb stops at the limit too."""
    content = response.content
    try:
        if content.is_eof():
            return content.read_nowait()
        if (response.content_length or 0) > MAX_RESULT_BYTES:
            raise too_large()
        body = io.BytesIO()
        async with asyncio.timeout(seconds_before(deadline)):
            async for chunk in content.iter_any():
                if body.tell() + len(chunk) > MAX_RESULT_BYTES:
                    raise too_large()
                body.write(chunk)
                await asyncio.sleep(0)
        return body.getvalue()
    except TimeoutError:
        raise ReachError(Code.TIMEOUT, "The tool's answer did not end in time.") from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
        raise ReachError(Code.TOOL_ERROR, "The tool's answer was cut off or damaged.") from None


def _failure(error: Exception) -> ToolFailure:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return _unsent("its TLS certificate is not trusted", transient=False)
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return _unsent("its host name does not resolve")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return _unsent("it did not accept a connection in time")
    if isinstance(error, _UNSENT):
        return _unsent("no connection could be made")
    if isinstance(error, ValueError | aiohttp.NonHttpUrlClientError):
        return _unsent("its connector's URL or one of its headers is not valid", transient=False)
    if isinstance(error, aiohttp.ClientResponseError):
        message = "The tool's answer can't be read: it is not HTTP, or is compressed unasked."
        return unreachable(message, Delivery.UNKNOWN)
    return unreachable("The connection to the tool broke before it answered.", Delivery.UNKNOWN)


def _unsent(cause: str, *, transient: bool = True) -> ToolFailure:
    message = f"The tool can't be reached now: {cause}."
    return ToolFailure(Code.UNAVAILABLE, message, Delivery.NEVER_LEFT, transient=transient)
