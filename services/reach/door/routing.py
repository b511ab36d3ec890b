"""Declares routes once, for the server and for its OpenAPI document."""

import pkgutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from aiohttp import web

from reach.door import routes as routes_package
from reach.door.gateway import Door

Handler = Callable[[Door, web.Request], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    # The types of the request's body and of the answer, as msgspec or pydantic models.
    body: Any = None
    answer: Any = None
    query: tuple[str, ...] = ()
    needs_key: bool = True


class Routes(list[Route]):
    def add(self, method: str, path: str, **details: Any) -> Callable[[Handler], Handler]:
        """A decorator. The handler's docstring describes the route; without one it is unlisted."""

        def declare(handler: Handler) -> Handler:
            self.append(Route(method, path, handler, **details))
            return handler

        return declare


def all_routes() -> list[Route]:
    modules = pkgutil.iter_modules(routes_package.__path__, f"{routes_package.__name__}.")
    return [route for module in modules for route in import_module(module.name).routes]
