"""Guarantees 1, 2 and 4, as the SDK sees them."""

import asyncio
import signal

import pytest
from aiohttp import web

from reach import AsyncClient
from tests.support.stack import Stack, eventually, key_of


@pytest.fixture(scope="module")
async def stack(tmp_path_factory, upstream):
    project = f"""
    agents:
      alice: {{tools: ["*"]}}
    connectors:
      api: {{type: http, url: "{upstream.url}"}}
    tools:
      "*": {{connector: api, approval: false}}
      read: {{request: GET /slow}}
      write: {{request: POST /slow}}
      single: {{request: POST /slow, concurrency: 1}}
      locked: {{request: POST /locked}}
    """
    async with Stack(tmp_path_factory.mktemp("ledger"), project) as running:
        yield running


@pytest.fixture
async def client(stack):
    async with AsyncClient(stack.run["nats"], key_of("alice"), agent="alice") as connected:
        yield connected


@pytest.fixture
def release(upstream):
    """Requests to /slow wait until this is set."""
    event = asyncio.Event()

    async def slow(_):
        await event.wait()
        return {"done": True}

    upstream.handlers["/slow"] = slow
    yield event
    event.set()


async def under_way(client, upstream, tool, name, **options):
    call = asyncio.create_task(client.call(tool, {"mark": name}, call_id=name, **options))
    await eventually(lambda: upstream.requests(name))
    return call


async def final_codes(stack, call_id):
    return [e["code"] for e in await stack.audit(call_id=call_id) if e.get("final")]


def wipe_redis(stack):
    with stack.redis() as server:
        server.delete(*(key for key in server.scan_iter() if b":pool:" not in key))


async def test_an_executor_killed_in_the_middle(stack, client, upstream, release):
    write = await under_way(client, upstream, "write", "killed-write")
    read = await under_way(client, upstream, "read", "killed-read")
    stack.kill("executor")
    release.set()
    assert (await write).code == "outcome_unknown"
    assert (await read).data == {"done": True}
    again = await client.call("write", {"mark": "killed-write"}, call_id="killed-write")
    assert (again.code, len(upstream.requests("killed-write"))) == ("outcome_unknown", 1)
    assert await final_codes(stack, "killed-write") == ["outcome_unknown"]
    assert await final_codes(stack, "killed-read") == ["ok"]


async def test_a_deadline_ends_a_read_and_leaves_a_write_in_doubt(client, release):
    results = await client.gather([("read", {}), ("write", {})], timeout_ms=1500)
    assert [result.code for result in results] == ["timeout", "outcome_unknown"]


async def test_the_guard_ends_a_call_whose_executor_hangs(stack, client, upstream, release):
    stack.kill("executor", signal.SIGSTOP)
    try:
        result = await client.call("write", {"mark": "swept"}, call_id="swept", timeout_ms=100)
    finally:
        stack.kill("executor", signal.SIGCONT)
    # Which of the two depends on whether the executor's lease has run out by then.
    assert result.code in ("timeout", "unavailable")
    assert "not run" in result.error_msg
    release.set()
    assert (await client.call("write", {"mark": "swept"}, call_id="swept")).ok
    assert len(upstream.requests("swept")) == 1


async def test_a_write_refused_unrun_does_not_use_up_its_id(client, upstream):
    async def refuse(_):
        return web.Response(status=401)

    upstream.handlers["/locked"] = refuse
    assert (await client.call("locked", {"n": 1}, call_id="unrun")).code == "tool_error"
    del upstream.handlers["/locked"]
    assert (await client.call("locked", {"n": 2}, call_id="unrun")).data == {"n": 2}


async def test_a_redis_that_lost_its_data_causes_no_repeat(stack, client, upstream, release):
    call = await under_way(client, upstream, "write", "wiped")
    wipe_redis(stack)
    release.set()
    assert (await call).ok
    wipe_redis(stack)
    again = await client.call("write", {"mark": "wiped"}, call_id="wiped")
    assert (again.code, len(upstream.requests("wiped"))) == ("outcome_unknown", 1)
    assert await final_codes(stack, "wiped") == ["ok"]


async def test_an_async_call_is_picked_up_later_in_its_own_scope(client, release):
    started = await client.start("write", session_id="s1")
    assert started.code == "pending"
    assert (await client.wait(started.call_id, 0, session_id="s1")).code == "pending"
    assert (await client.wait(started.call_id, 0, session_id="s2")).code == "not_found"
    waiting = asyncio.create_task(client.wait(started.call_id, session_id="s1"))
    release.set()
    assert ((await waiting).call_id, (await waiting).data) == (started.call_id, {"done": True})


async def test_cancel_stops_what_has_not_been_sent(stack, client, upstream, release):
    sent = await under_way(client, upstream, "single", "first-in-line")
    read = await under_way(client, upstream, "read", "cancelled-read")
    await client.start("single", {"mark": "second-in-line"}, call_id="second-in-line")
    assert (await client.cancel("first-in-line")).code == "conflict"
    assert (await client.cancel("second-in-line")).ok
    assert (await client.cancel("cancelled-read")).ok
    assert (await read).code == "cancelled"
    release.set()
    assert (await sent).ok
    assert (await client.call("single")).ok
    assert not upstream.requests("second-in-line")
    assert await final_codes(stack, "second-in-line") == ["cancelled"]


@pytest.mark.parametrize("service", ["guard", "redis", "nats"])
async def test_a_write_survives_a_restart_of(service, stack, client, upstream, release):
    name = f"restart-{service}"
    call = await under_way(client, upstream, "write", name)
    stack.kill(service)
    release.set()
    assert ((await call).code, len(upstream.requests(name))) == ("ok", 1)
    assert await final_codes(stack, name) == ["ok"]


@pytest.mark.parametrize("server", ["redis", "nats"])
async def test_it_fails_closed_and_comes_back_without(server, stack, release):
    release.set()
    stack.kill(server, signal.SIGSTOP)
    try:
        assert (await stack.call("read"))["code"] == "unavailable"
    finally:
        stack.kill(server, signal.SIGCONT)

    async def works():
        return (await stack.call("read"))["ok"]

    await eventually(works)
