"""One Redis connection, on which concurrent commands travel together."""

import asyncio
import hashlib
import logging
from importlib.resources import files
from typing import Any, cast

import hiredis
from redis.asyncio import ConnectionPool
from redis.exceptions import NoScriptError, ReadOnlyError, RedisError, ResponseError

from reach.contracts.codes import Unreachable

log = logging.getLogger(__name__)

# The number is the format of what Reach keeps in Redis.
PREFIX = "reach:1:"
_TIMEOUT_SECONDS = 3

Argument = str | bytes | int | float


class Script:
    """Lua files from `runtime/lua`, joined in order after `common.lua`."""

    def __init__(self, *names: str) -> None:
        folder = files("reach.runtime") / "lua"
        parts = [(folder / f"{name}.lua").read_text() for name in ("common", *names)]
        self.source = "\n".join([f"local PREFIX = '{PREFIX}'", *parts])
        self.sha = hashlib.sha1(self.source.encode()).hexdigest()


class Redis:
    """Never retries: a script that timed out may have run. Failures raise `Unreachable`."""

    def __init__(self, url: str) -> None:
        pool = ConnectionPool.from_url(url, protocol=2, socket_timeout=None)
        self._connection = pool.make_connection()
        self._queued: list[tuple[bytes, asyncio.Future[Any]]] = []
        self._wanted = asyncio.Event()
        self._failing = False

    def command(self, *arguments: Argument) -> asyncio.Future[Any]:
        future = asyncio.get_running_loop().create_future()
        self._queued.append((hiredis.pack_command(cast(Any, arguments)), future))
        self._wanted.set()
        return future

    async def run(self, script: Script, key: str, *arguments: Argument) -> Any:
        """Runs a script with `PREFIX + key` as its `KEYS[1]`."""
        try:
            return await self.command("EVALSHA", script.sha, 1, PREFIX + key, *arguments)
        except NoScriptError:
            return await self.command("EVAL", script.source, 1, PREFIX + key, *arguments)

    async def pump(self) -> None:
        """Sends whatever has queued up, batch after batch, for as long as the worker lives."""
        try:
            while True:
                await self._wanted.wait()
                self._wanted.clear()
                batch, self._queued = self._queued, []
                try:
                    async with asyncio.timeout(_TIMEOUT_SECONDS):
                        await self._exchange(batch)
                    self._failing = False
                except (RedisError, OSError) as error:
                    await self._fail(batch, error)
        finally:
            await self._connection.disconnect(nowait=True)

    async def _exchange(self, batch: list[tuple[bytes, asyncio.Future[Any]]]) -> None:
        connection = self._connection
        await connection.send_packed_command(b"".join([c for c, _ in batch]), check_health=False)
        for _, future in batch:
            try:
                answer = await connection.read_response()
            except ResponseError as error:
                if isinstance(error, ReadOnlyError) or "READONLY" in str(error):
                    raise  # after a failover, a new connection leads to the new primary
                if not future.done():
                    future.set_exception(_translated(error))
            else:
                if not future.done():
                    future.set_result(answer)

    async def _fail(self, batch: list[tuple[bytes, asyncio.Future[Any]]], error: Exception) -> None:
        if not self._failing:
            log.warning("Redis does not answer: %r", error)
        self._failing = True
        for _, future in batch:
            if not future.done():
                future.set_exception(Unreachable("Redis"))
        await self._connection.disconnect(nowait=True)


def _translated(error: ResponseError) -> Exception:
    if isinstance(error, NoScriptError):
        return error
    # Out of memory or out of disk: not the caller's doing.
    log.error("Redis refused a command: %s", error)
    return Unreachable("Redis")
