"""The ways to reach the echo tool: straight, and through each interface of the gateway."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from reach.cli.bench.load import Send
from reach.client.transports import open_transport
from reach.contracts import wire
from reach.contracts.codes import Code
from reach.contracts.messages import Call, code_of
from reach.contracts.names import new_id

WAYS = ("nats", "http")


@asynccontextmanager
async def direct(url: str, tool: str) -> AsyncIterator[Send]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def send(value: str) -> bytes:
            args = {"value": value}
            request = (
                session.get(url, params=args) if tool == "read" else session.post(url, json=args)
            )
            async with request as response:
                return await response.read()

        yield send


@asynccontextmanager
async def through(way: str, run: dict[str, Any], key: str, tool: str) -> AsyncIterator[Send]:
    transport = await open_transport(run[way], key, None)

    async def send(value: str) -> bytes | None:
        call = wire.encode(Call(tool, {"value": value}, call_id=new_id()))
        answer = await transport.send(tool, call, None)
        return answer if code_of(answer) is Code.OK else None

    try:
        yield send
    finally:
        await transport.close()
