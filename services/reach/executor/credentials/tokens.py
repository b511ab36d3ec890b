"""Tokens that all executors share, and that only one of them refreshes."""

import asyncio
from collections import OrderedDict
from functools import partial

from msgspec.structs import replace

from reach.contracts.codes import Unreachable
from reach.contracts.messages import Caller
from reach.executor.connectors.base import ToolFailure, unreachable
from reach.executor.credentials.oauth import ISSUER_SECONDS, Grant, Token, request_token
from reach.executor.credentials.vault import Vault
from reach.executor.web.transport import Transport
from reach.runtime.bus import insist
from reach.runtime.worker import Worker

_LOCK_SECONDS = ISSUER_SECONDS + 5
_POLL_SECONDS = 0.025
_REMEMBERED = 10_000


class Tokens:
    """Each token is known by its `token_identity`."""

    def __init__(self, worker: Worker, transport: Transport) -> None:
        self._worker = worker
        self._transport = transport
        self._known: OrderedDict[bytes, Token] = OrderedDict()
        self._renewing: dict[bytes, asyncio.Task[Token | ToolFailure]] = {}

    async def get(self, identity: bytes, grant: Grant, caller: Caller) -> Token:
        if (token := self._known.get(identity)) and token.is_fresh:
            return token
        if identity not in self._renewing:
            self._renewing[identity] = self._worker.spawn(self._renew(identity, grant, caller))
        # A call's deadline must not stop a refresh: the issuer may have spent the old token.
        outcome = await asyncio.shield(self._renewing[identity])
        if isinstance(outcome, ToolFailure):
            raise outcome
        return outcome

    def reject(self, identity: bytes, access: str) -> None:
        """A late refusal of a token that has already been replaced changes nothing."""
        if (token := self._known.get(identity)) and token.access == access:
            self._known[identity] = replace(token, renew_at=0)

    async def _renew(self, identity: bytes, grant: Grant, caller: Caller) -> Token | ToolFailure:
        try:
            return await self._read_or_refresh(identity, grant, caller)
        except ToolFailure as failure:
            return failure
        except Unreachable as error:
            return unreachable(error.message)
        finally:
            del self._renewing[identity]

    async def _read_or_refresh(self, identity: bytes, grant: Grant, caller: Caller) -> Token:
        vault, stale = Vault(self._worker.redis, identity), self._known.get(identity)
        while True:
            is_mine, stored = await vault.lock(_LOCK_SECONDS)
            if stored and stored.is_fresh and not (stale and stale.access == stored.access):
                if is_mine:
                    await vault.unlock()
                return self._remember(identity, stored)
            if is_mine:
                break
            await asyncio.sleep(_POLL_SECONDS)
        token = None
        try:
            token = await request_token(self._transport, grant, caller, stored or stale)
            return self._remember(identity, token)
        finally:
            await insist(partial(vault.unlock, token), _LOCK_SECONDS)

    def _remember(self, identity: bytes, token: Token) -> Token:
        self._known[identity] = token
        self._known.move_to_end(identity)
        if len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
        return token
