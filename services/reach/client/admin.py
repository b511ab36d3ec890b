"""The operators' HTTP API, for the command line."""

from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from reach.client.address import find_operator_key, find_url
from reach.contracts import wire
from reach.contracts.codes import Code, ReachError
from reach.contracts.messages import Result


class Admin:
    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        self._url = find_url(url).rstrip("/")
        self._key = find_operator_key(key)

    def request(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        """`path` is below `/v1/admin/`. Raises the `ReachError` that the gateway answered with."""
        stated = urlencode({name: value for name, value in query.items() if value is not None})
        request = Request(
            f"{self._url}/v1/admin/{path}?{stated}",
            None if body is None else wire.encode(body),
            {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"},
            method=method,
        )
        try:
            with build_opener(ProxyHandler({})).open(request) as response:
                return wire.parse(response.read())
        except HTTPError as error:
            if error.headers.get_content_type() == "application/json":
                wire.decode(error.read(), Result).unwrap()
            raise ReachError(Code.UNAVAILABLE, f"{self._url} answered {error}.") from None
        except OSError as error:
            raise ReachError(Code.UNAVAILABLE, f"Can't reach {self._url}: {error}.") from None
