"""Probes, health and what is told of it, with two probers."""

import asyncio
import json
import time

import pytest

import reach
from tests.support.faults import answering, unused_port
from tests.support.stack import Stack, eventually, key_of
from tests.support.upstream import Upstream

EVERY = "300ms"
SEARCH = {"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}


def tool(path, **rules):
    return {"connector": "shop", "request": f"GET {path}"} | rules


def probed(path, probe=None, **rules):
    return tool(path, probe={"every": EVERY} | (probe or {}), **rules)


TENANT = {"inject": {"tenant": "tenant_id"}}
TOOLS = {
    "pulse": probed("/pulse", {"args": {"q": "ping"}}, tags=["kb"]),
    "counted": probed("/counted"),
    "drifting": probed("/drifting", returns={"type": "object", "required": ["total"]}),
    "scoped": probed("/scoped", {"as": {"tenant_id": "acme"}}, **TENANT),
    "personal": probed("/personal", {"as": "last_caller"}, **TENANT),
    "nameless": probed("/nameless", **TENANT),
    "erase": probed("/erase") | {"request": "POST /erase", "approval": False},
    "slow": probed("/slow", {"args": {"sleep": 30}, "timeout": "300ms"}),
    "prompted": tool("/prompted", probe={"every": "1h"}, retries=0),
    "search": tool("/search", input_schema=SEARCH, cost={"per_call": 0.5}, tags=["kb"]),
    "gone": tool("/gone", connector="nowhere", tags=["kb"]),
    "private": tool("/private", roles=["admin"], tags=["kb"]),
    "resting": probed("/resting", state="maintenance"),
    "quiet_one": tool("/one", connector="quiet_a"),
    "quiet_two": tool("/two", connector="quiet_b"),
}


@pytest.fixture(scope="module")
async def quiet():
    async with Upstream() as server:
        yield server


@pytest.fixture(scope="module")
async def stack(tmp_path_factory, upstream, quiet):
    upstream.handlers["/scoped"] = answering(200, {"items": [], "total": 0})
    with unused_port() as port:
        urls = {"shop": upstream.url, "nowhere": f"http://127.0.0.1:{port}"}
        urls |= {"quiet_a": f"{quiet.url}/a", "quiet_b": f"{quiet.url}/b"}
        project = {
            "agents": {"bot": {"tools": ["*"], "acts_for": "any"}},
            "connectors": {name: {"type": "http", "url": url} for name, url in urls.items()},
            "webhooks": {"pager": {"url": f"{upstream.url}/hook", "secret": "${HOOK_SECRET}"}},
            "probes": {"every": "1h"},
            "tools": TOOLS,
        }
        folder, options = tmp_path_factory.mktemp("health"), ("--workers", "prober=2")
        async with Stack(folder, project, options=options, env={"HOOK_SECRET": "s" * 32}) as up:
            yield up


async def status(stack, name):
    return (await stack.call("tool_status", {"tool": name}))["data"]


async def becomes(stack, name, state):
    async def check():
        found = await status(stack, name)
        return found if found["state"] == state else None

    return await eventually(check)


async def test_a_dead_tool_is_marked_and_comes_back(stack, upstream):
    upstream.handlers["/pulse"] = answering(500, {"error": "for nobody's eyes"})
    down = await becomes(stack, "pulse", "unavailable")
    assert not down["available"] and down["health"] < 0.6 and "HTTP 500" in down["reason"]
    del upstream.handlers["/pulse"]
    assert (await becomes(stack, "pulse", "available"))["health"] >= 0.9

    def hooked():
        sent = {seen.body for seen in upstream.requests("/hook") if b'"pulse"' in seen.body}
        return len(sent) == 2 and {json.loads(body)["data"]["state"] for body in sent}

    assert await eventually(hooked) == {"unavailable", "available"}
    _, detail = await stack.admin("GET", "health/pulse")
    assert [change["state"] for change in detail["changes"]] == ["available", "unavailable"]

    async def events():
        found = (await stack.admin("GET", "audit", params={"tool": "pulse", "limit": 1000}))[1]
        return sum(event["kind"] == "health" for event in found["events"]) == 2 and found["events"]

    recorded = await eventually(events)
    assert {event["kind"] for event in recorded} == {"probe", "health"}
    assert "nobody" not in str([recorded, down, detail])


@pytest.mark.parametrize(
    ("name", "state", "reason"),
    [
        ("gone", "unavailable", "can't be reached"),
        ("slow", "unavailable", "no answer in time"),
        ("drifting", "degraded", "'total' is missing"),
        ("scoped", "degraded", "no data"),
        ("resting", "maintenance", "maintenance"),
    ],
)
async def test_each_layer_has_its_reason(stack, name, state, reason):
    assert reason in (await becomes(stack, name, state))["reason"]


async def test_a_probe_takes_the_identity_of_the_last_caller(stack, upstream):
    assert not upstream.requests("/personal")
    await stack.call("personal", tenant_id="globex")
    await eventually(lambda: len(upstream.requests("/personal")) > 1)
    assert {seen.query["tenant"] for seen in upstream.requests("/personal")} == {"globex"}
    assert "globex" not in str(await status(stack, "personal"))


async def test_what_must_not_be_called_is_not(stack, upstream, quiet):
    await eventually(lambda: quiet.seen and len(upstream.requests("/counted")) > 3)
    assert [seen.method for seen in quiet.seen] == ["HEAD"]
    for path in ("/erase", "/nameless", "/resting", "/private"):
        assert not upstream.requests(path)


async def test_two_probers_probe_once_and_one_takes_over(stack, upstream):
    def probes():
        return len(upstream.requests("/counted"))

    before, started = probes(), time.monotonic()
    await eventually(lambda: probes() >= before + 6)
    assert time.monotonic() - started >= 5 * 0.3 * 0.9
    stack.kill("prober")
    before = probes()
    await eventually(lambda: probes() >= before + 3)
    assert (await status(stack, "gone"))["state"] == "unavailable"


async def test_a_failed_call_changes_nothing_but_prompts_a_probe(stack, upstream):
    await eventually(lambda: upstream.requests("/prompted"))
    upstream.handlers["/prompted"] = answering(500)
    await stack.call("prompted")
    assert (await status(stack, "prompted"))["state"] == "available"
    await becomes(stack, "prompted", "unavailable")


async def test_a_new_tool_is_probed_at_once(stack, upstream):
    stack.project["tools"]["fresh"] = tool("/fresh", probe={})
    stack.save()
    await eventually(lambda: upstream.requests("/fresh"))


async def test_history_names_codes_and_schema_paths_but_no_value(stack):
    await asyncio.gather(*(stack.call("search", {"city": "Oslo"}) for _ in range(6)))
    for args in ({"days": "hush"}, {"days": "hush", "hush_key": 1}):
        await stack.call("search", args)

    async def history():
        found = (await status(stack, "search"))["history"]
        return found if found["calls"] == 8 else None

    found = await eventually(history)
    assert (found["failures"], found["wrong_arguments"]) == ({"bad_args": 2}, {"days": 2})
    assert (found["success_rate"], found["cost"]) == (0.75, 0.375)
    assert found["latency_ms"]["p50"] > 0 and found["tokens"] > 0


async def test_a_tag_tells_which_of_the_callers_sources_are_reachable(stack):
    await becomes(stack, "gone", "unavailable")
    _, tagged = await stack.http("GET", "/v1/tags/kb/status")
    assert [found["tool"] for found in tagged["tools"]] == ["gone", "pulse", "search"]
    async with reach.AsyncClient(stack.url, key_of("bot")) as client:
        assert await client.reachable("kb") == ["pulse", "search"]
        assert not (await client.status("gone")).available
    assert (await stack.call("tool_status", {"tool": "private"}))["code"] == "forbidden"
    assert (await stack.call("tool_status"))["code"] == "bad_args"


async def test_the_command_shows_health_to_operators(stack):
    await becomes(stack, "gone", "unavailable")
    everything, one = await asyncio.gather(stack.cli("health"), stack.cli("health", "search"))
    assert everything.returncode == 1 and "can't be reached" in everything.stdout
    assert one.returncode == 0 and "available" in one.stdout
    assert (await stack.admin("GET", "health", who="bot"))[0] == 403
