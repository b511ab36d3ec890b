"""Who is at the door."""

from aiohttp import web

from reach.contracts.access import Operator, Right
from reach.contracts.codes import Code, ReachError
from reach.contracts.jobs import Envelope
from reach.core.keys import hash_key
from reach.runtime.worker import Worker


def _bearer(request: web.BaseRequest) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise ReachError(Code.UNAUTHENTICATED, "Send a key as 'Authorization: Bearer <key>'.")
    return token.strip()


class Authenticator:
    def __init__(self, worker: Worker) -> None:
        self._registry = worker.registry

    async def agent(self, request: web.BaseRequest, via: str) -> Envelope:
        """The identity that the door vouches for."""
        name = self._registry.catalog.agent_by_key.get(hash_key(_bearer(request)))
        if name is None:
            raise ReachError(Code.UNAUTHENTICATED, "This is not an agent's key.")
        return Envelope(name, via)

    async def operator(self, request: web.BaseRequest, right: Right | None) -> tuple[str, Operator]:
        catalog, key = self._registry.catalog, hash_key(_bearer(request))
        name = catalog.operator_by_key.get(key)
        if name is None and key in catalog.agent_by_key:
            raise ReachError(Code.FORBIDDEN, "This is for operators, not agents.")
        if name is None:
            raise ReachError(Code.UNAUTHENTICATED, "This is not an operator's key.")
        operator = catalog.project.operators[name]
        if right and right not in operator.can:
            raise ReachError(Code.FORBIDDEN, f"This needs the right '{right}'.")
        return name, operator
