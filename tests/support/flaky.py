"""A shop whose requests fail at seeded random, and a mix of calls for it."""

import asyncio
import itertools
import random
from collections import Counter
from dataclasses import dataclass

from aiohttp import web

FAULTS = {"5xx": 8, "reset": 3, "429": 3, "expired token": 3, "hang": 2, None: 81}
# Of the 90 reads in a hundred calls, four go to the dead tool.
TOOLS = {"read": 86, "dead": 4, "put": 5, "post": 5}
SLOPPY_SHARE = 0.05
REQUESTS = {"read": "GET /read", "dead": "GET /dead", "put": "PUT /put", "post": "POST /post"}

_STATUSES = ["open", "shipped"]
_SCHEMA = {
    "type": "object",
    "required": ["number", "status", "since"],
    "properties": {
        "number": {"type": "integer"},
        "status": {"enum": _STATUSES},
        "since": {"type": "string", "format": "date"},
    },
}
_SLIPS = (
    lambda args: args | {"status": args["status"].upper()},
    lambda args: args | {"since": args["since"].replace("-", "/")},
    lambda args: args | {"number": f" {args['number']}"},
)


@dataclass(frozen=True)
class Order:
    tool: str
    meant: dict
    sent: dict


def mix(count, seed):
    pick = random.Random(seed)
    for number in range(count):
        [tool] = pick.choices(list(TOOLS), list(TOOLS.values()))
        since = f"2026-{pick.randint(1, 12):02}-{pick.randint(1, 28):02}"
        meant = {"number": number, "status": pick.choice(_STATUSES), "since": since}
        is_sloppy = pick.random() < SLOPPY_SHARE
        yield Order(tool, meant, pick.choice(_SLIPS)(meant) if is_sloppy else meant)


def project_for(url):
    """It says what each tool is, and leaves every setting at its default."""
    auth = {"type": "oauth2", "token_url": f"{url}/token", "client_id": "reach"}
    auth["client_secret"] = "secret-of-the-shop"
    tools = {
        name: {"connector": "shop", "request": request, "input_schema": _SCHEMA}
        for name, request in REQUESTS.items()
    }
    tools["dead"] |= {"fallback": ["read"]}
    tools["put"] |= {"approval": False, "idempotent": True}
    tools["post"] |= {"approval": False}
    return {
        "agents": {"bot": {"tools": ["*"]}},
        "connectors": {"shop": {"type": "http", "url": url, "auth": auth}},
        "tools": tools,
    }


class FlakyShop:
    """A call's n-th request meets the same fault, whoever sends it and whenever."""

    def __init__(self, upstream, seed):
        self.requests, self.writes = Counter(), Counter()
        self._seed = seed
        self._expired, self._keys = set(), set()
        self._serials = itertools.count()
        upstream.handlers |= {f"/{name}": self._serve for name in REQUESTS}
        upstream.handlers["/token"] = self._issue

    async def _issue(self, _):
        return {"access_token": f"token-{next(self._serials):08}"}

    async def _serve(self, request):
        is_write = request.method != "GET"
        args = await request.json() if is_write else dict(request.query)
        number = int(args["number"])
        self.requests[number] += 1
        pick = random.Random(f"{self._seed} {number} {self.requests[number]}")
        [fault] = pick.choices(list(FAULTS), list(FAULTS.values()))
        if request.path == "/dead":
            return web.Response(status=503)
        presented = number, request.headers["Authorization"]
        if fault == "expired token" or presented in self._expired:
            self._expired.add(presented)
            return web.Response(status=401)
        if fault == "429":
            return web.Response(status=429, headers={"Retry-After": "1"})
        is_valid = args["status"] in _STATUSES and "/" not in args["since"]
        if not (is_valid and str(args["number"]).isdigit()):
            return web.Response(status=400)
        # Half of the faults strike after the work is done, which the caller can't tell.
        if is_write and (fault is None or pick.random() < 0.5):
            self._write(number, request.headers.get("Idempotency-Key"))
        if fault == "hang":
            await asyncio.sleep(3600)
        if fault == "reset":
            request.transport.abort()
        if fault:
            return web.Response(status=pick.choice([500, 502, 503, 504]))
        return args | {"number": number}

    def _write(self, number, key):
        if key is None or key not in self._keys:
            self.writes[number] += 1
            self._keys.add(key)
