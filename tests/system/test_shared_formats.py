"""The capability and handler files of ../shared/formats, as they are, through a running stack."""

import asyncio

import pytest
from aiohttp import web

from tests.support.corpus import SHARED, needs_corpus
from tests.support.stack import Stack

pytestmark = needs_corpus

TICKET, DIGEST = "helpdesk-ticket-open", "sprint_digest"


@pytest.fixture(scope="module")
async def stack(tmp_path_factory, upstream):
    async def token(_):
        return {"access_token": "issued-token"}

    upstream.handlers["/token"] = token
    project = f"""
    agents:
      clerk: {{tools: ["*"], roles: [agent], domains: [customer, support], actions: ["*"]}}
      no_role: {{tools: ["*"], domains: [customer, support], actions: ["read:*"]}}
      no_domain: {{tools: ["*"], roles: [agent], domains: [customer]}}
      eager: {{tools: ["*"], actions: ["*"]}}
    connectors:
      desk:
        type: http
        url: {upstream.url}
        auth: {{type: oauth2, token_url: "{upstream.url}/token", client_id: a, client_secret: b}}
    """
    files = {f"tools/{path.name}": path.read_text() for path in (SHARED / "formats").iterdir()}
    files["handlers/digest.py"] = "def write_digest(team, period): return [team, period]"
    async with Stack(tmp_path_factory.mktemp("formats"), project, files) as running:
        yield running


async def test_a_pending_capability_is_found_and_called_with_a_token(stack, upstream):
    found = await stack.call("find_tools", {"query": "报修"})
    assert found["data"]["tools"][0]["name"] == TICKET
    assert (await stack.call(TICKET, {"any": "漏水"}))["data"] == {"any": "漏水"}
    sent = upstream.requests("/api/v1/tickets")[-1]
    assert (sent.method, sent.headers["Authorization"]) == ("POST", "Bearer issued-token")


async def test_retries_do_not_repeat_a_write_that_arrived(stack, upstream):
    async def fail(_):
        return web.Response(status=500)

    upstream.handlers["/api/v1/tickets"] = fail
    assert (await stack.call(TICKET, {"note": "once"}))["code"] == "tool_error"
    assert len(upstream.requests("once")) == 1


@pytest.mark.parametrize(
    ("agent", "tool"), [("no_role", TICKET), ("no_domain", TICKET), ("no_role", DIGEST)]
)
async def test_roles_domains_and_actions_are_needed(stack, agent, tool):
    assert (await stack.call(tool, agent=agent))["code"] == "forbidden"


async def test_a_handler_runs_once_a_person_approves(stack):
    held = await stack.call(DIGEST, {"team": "T-07", "period": "本周"}, call_id="digest")
    await stack.admin("POST", f"approvals/{held['meta']['approval_id']}", json={"approve": True})
    result = await stack.call("get_call", {"call_id": "digest", "wait_ms": 30_000})
    assert result["data"] == ["T-07", "本周"]


async def test_a_handlers_rate_limit_is_calls_a_minute(stack):
    calls = (
        stack.call(DIGEST, {"team": f"T-{n}", "period": "本月"}, agent="eager") for n in range(11)
    )
    codes = sorted(result["code"] for result in await asyncio.gather(*calls))
    assert codes == ["needs_approval"] * 10 + ["rate_limited"]
