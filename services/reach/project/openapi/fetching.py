"""A document at a URL. Its last copy is kept, so that one server that is down blocks no other."""

import time
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from reach.contracts.limits import MAX_OPENAPI_BYTES
from reach.contracts.names import digest
from reach.project.files import data_folder, write_private

_FIRST_SECONDS = 15
# An edit has to take effect soon, so a reload waits less and asks less often.
_RELOAD_SECONDS = 1
_FRESH_SECONDS = 60

_asked_at: dict[Path, float] = {}


class Unfetchable(Exception):
    """Its text never holds the URL, which may hold a key."""


class _SameHost(HTTPRedirectHandler):
    def redirect_request(self, req: Request, *answer: Any) -> Request | None:
        if urlsplit(str(answer[-1])).hostname != urlsplit(req.full_url).hostname:
            raise Unfetchable("it redirects to another host")
        return super().redirect_request(req, *answer)


def copy_of(url: str, folder: Path) -> Path:
    return data_folder(folder) / "openapi" / digest(url.encode())


def fetch_if_due(url: str, copy: Path) -> bytes | None:
    """None where the copy is recent enough."""
    is_reload = copy in _asked_at and copy.exists()
    if is_reload and time.monotonic() - _asked_at[copy] < _FRESH_SECONDS:
        return None
    _asked_at[copy] = time.monotonic()
    try:
        request = Request(url, headers={"Accept": "application/json, application/yaml, */*"})
        seconds = _RELOAD_SECONDS if is_reload else _FIRST_SECONDS
        with build_opener(_SameHost).open(request, timeout=seconds) as answer:
            return bytes(answer.read(MAX_OPENAPI_BYTES + 1))
    except HTTPError as error:
        raise Unfetchable(f"its server answered HTTP {error.code}") from None
    except (OSError, HTTPException, ValueError):
        raise Unfetchable("its server can't be reached") from None


def keep(copy: Path, data: bytes) -> None:
    copy.parent.parent.mkdir(mode=0o700, exist_ok=True)
    copy.parent.mkdir(exist_ok=True)
    write_private(copy, data.decode())
