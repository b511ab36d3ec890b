"""Calls that wait for an operator or for their user."""

import asyncio
import base64
import hmac
import json

import pytest
from aiohttp import web

from tests.support.issuer import Issuer
from tests.support.stack import Stack, eventually

SECRET = "a-webhook-secret-for-tests"


@pytest.fixture(scope="module")
def issuer(upstream):
    return Issuer(upstream)


@pytest.fixture(scope="module")
async def stack(tmp_path_factory, upstream, issuer):
    project = f"""
    agents:
      shop: {{tools: ["*"], acts_for: any, roles: [clerk]}}
    operators:
      second: {{can: [approve]}}
      acme_desk: {{can: [approve], tenant: acme}}
      backend: {{can: [confirm]}}
    issuers:
      idp: {json.dumps(issuer.config)}
    webhooks:
      chat: {{url: "{upstream.url}/hook", secret: "${{HOOK_SECRET}}", events: ["approval.*"]}}
    connectors:
      api: {{type: http, url: "{upstream.url}"}}
    tools:
      "*": {{connector: api, request: POST /write}}
      write: {{mask: {{card: last4}}, timeout_ms: 4000}}
      refund: {{approval: args.amount > 100}}
      hurried: {{approval_timeout: 500ms}}
      guarded: {{roles: [clerk]}}
      edited: {{version: "1"}}
      mine: {{approver: user, approval_prompt: "Pay {{amount}} to {{to}}?"}}
    """
    folder, options = tmp_path_factory.mktemp("approvals"), ["--workers", "guard=2"]
    async with Stack(folder, project, {".env": f"HOOK_SECRET={SECRET}"}, options) as running:
        yield running


def sent(upstream, mark):
    return [seen for seen in upstream.requests(mark) if seen.path == "/write"]


async def hold(stack, tool, mark, **fields):
    result = await stack.call(tool, {"mark": mark}, call_id=mark, **fields)
    assert result["code"] == "needs_approval", result
    return result["meta"]["approval_id"]


def decide(stack, approval_id, approve=True, who="ops", **choice):
    body = {"approve": approve, **choice}
    return stack.admin("POST", f"approvals/{approval_id}", who=who, json=body)


async def outcome(stack, call_id, **scope):
    return await stack.call("get_call", {"call_id": call_id, "wait_ms": 30_000}, **scope)


async def waiting(stack, who="ops"):
    return {
        a["call_id"]: a for a in (await stack.admin("GET", "approvals", who=who))[1]["approvals"]
    }


async def test_an_approved_write_runs_once_and_answers_its_reply_subject(stack, upstream):
    call = {"args": {"mark": "plain", "n": 2**70}, "call_id": "plain", "reason": "asked for"}
    async with stack.nats() as nats:
        replies = await nats.subscribe("reach.reply.shop.t1")
        await nats.publish("reach.call.shop.write", json.dumps(call).encode(), replies.subject)
        held = json.loads((await replies.next_msg(30)).data)
        assert (held["code"], held["ok"]) == ("needs_approval", False)
        status, again = await stack.http("GET", "/v1/calls/plain")
        assert (status, again["meta"]["approval_id"]) == (202, held["meta"]["approval_id"])
        shown = (await waiting(stack))["plain"]
        assert (shown["agent"], shown["args"], shown["reason"]) == (
            "shop",
            call["args"],
            "asked for",
        )
        assert not sent(upstream, "plain")
        assert (await decide(stack, shown["approval_id"], note="fine"))[1]["code"] == "pending"
        assert json.loads((await replies.next_msg(30)).data)["data"] == call["args"]
    assert (await stack.call("write", call["args"], call_id="plain"))["ok"]
    assert len(sent(upstream, "plain")) == 1
    assert "plain" not in await waiting(stack)
    (final,) = [e for e in await stack.audit(call_id="plain") if e.get("final")]
    assert (final["approval"]["decided_by"], final["approval"]["note"]) == ("ops", "fine")


async def test_a_rejection_carries_its_note_and_stands(stack, upstream):
    approval_id = await hold(stack, "write", "unwanted")
    await decide(stack, approval_id, False, note="wrong order")
    result = await outcome(stack, "unwanted")
    assert (result["code"], "wrong order" in result["error_msg"]) == ("rejected", True)
    assert (await decide(stack, approval_id))[0] == 409
    again = await stack.call("write", {"mark": "unwanted"}, call_id="unwanted")
    assert (again["code"], sent(upstream, "unwanted")) == ("rejected", [])


async def test_of_operators_deciding_at_once_exactly_one_does(stack, upstream):
    for n in range(5):
        approval_id = await hold(stack, "write", mark := f"race-{n}")
        choices = [(True, "ops"), (True, "second"), (n % 2 == 0, "second")][:: 1 if n < 2 else -1]
        answers = await asyncio.gather(*(decide(stack, approval_id, *each) for each in choices))
        assert sorted(status for status, _ in answers) == [200, 409, 409]
        approved = next(body["approved"] for status, body in answers if status == 200)
        assert (await outcome(stack, mark))["code"] == ("ok" if approved else "rejected")
        assert len(sent(upstream, mark)) == approved


async def test_anything_but_false_holds_the_call(stack):
    amounts = [100, 100.5, "much", None]
    codes = [(await stack.call("refund", {"amount": amount}))["code"] for amount in amounts]
    assert codes == ["ok", "needs_approval", "needs_approval", "needs_approval"]


async def test_the_same_write_joins_the_waiting_one_or_conflicts(stack, upstream):
    approval_id, args = await hold(stack, "write", "twin"), {"mark": "twin"}
    for same in (await stack.call("write", args), await stack.call("write", json.dumps(args))):
        assert (same["call_id"], same["meta"]["approval_id"]) == ("twin", approval_id)
    other_id = await stack.call("write", args, call_id="another")
    assert (other_id["code"], "'twin'" in other_id["error_msg"]) == ("conflict", True)
    other_scope = await stack.call("write", args, user_id="ann")
    assert other_scope["meta"]["approval_id"] != approval_id
    await decide(stack, approval_id)
    assert (await outcome(stack, "twin"))["ok"]
    assert (await stack.call("write", args, call_id="another"))["code"] == "needs_approval"
    assert len(sent(upstream, "twin")) == 1


async def test_silence_rejects_and_the_caller_may_withdraw(stack):
    expired, withdrawn = await hold(stack, "hurried", "late"), await hold(stack, "write", "gone")
    assert (await stack.call("cancel_call", {"call_id": "gone"}))["ok"]
    assert (await outcome(stack, "late"))["code"] == "rejected"
    assert (await outcome(stack, "gone"))["code"] == "cancelled"
    assert [(await decide(stack, each))[0] for each in (expired, withdrawn)] == [409, 409]
    assert not {"late", "gone"} & (await waiting(stack)).keys()


async def test_who_may_approve(stack):
    ours = await hold(stack, "write", "ours", tenant_id="acme")
    theirs = await hold(stack, "write", "theirs", tenant_id="globex")
    assert list(await waiting(stack, "acme_desk")) == ["ours"]
    assert (await decide(stack, theirs, who="acme_desk"))[0] == 404
    assert [(await decide(stack, ours, who=who))[0] for who in ("shop", "backend")] == [403, 403]
    assert (await decide(stack, ours, "yes"))[0] == 400
    assert (await decide(stack, ours, who="acme_desk"))[0] == 200


async def test_only_its_user_confirms_a_call(stack, issuer, upstream):
    ann = {"user_id": "ann", "tenant_id": "acme"}
    held = await stack.call("mine", {"amount": 5, "to": "B\nOK?"}, call_id="pay", **ann)
    assert held["data"]["prompt"] == 'Pay 5 to "B\\nOK?"?'
    path = f"/v1/confirmations/{held['meta']['approval_id']}"

    async def confirm(headers, who=None):
        return (await stack.http("POST", path, who=who, headers=headers, json={"approve": True}))[0]

    named = {"Reach-User": "ann", "Reach-Tenant": "acme"}
    assert (await decide(stack, held["meta"]["approval_id"]))[0] == 404
    assert [await confirm(named, who) for who in ("shop", "ops")] == [403, 403]
    assert await confirm(issuer.headers(sub="bob", tenant_id="acme")) == 404
    assert await confirm(issuer.headers(sub="ann", tenant_id="globex")) == 404
    assert await confirm(issuer.headers(sub="ann", azp="ann", tenant_id="acme")) == 403
    assert await confirm(named | {"Reach-User": "bob"}, "backend") == 404
    own = issuer.headers(sub="ann", tenant_id="acme")
    listed = (await stack.http("GET", "/v1/confirmations", headers=own))[1]["approvals"]
    assert [approval["call_id"] for approval in listed] == ["pay"]
    assert await confirm(own) == 200
    assert await confirm(named, "backend") == 409
    assert (await outcome(stack, "pay", **ann))["ok"]
    assert (await stack.call("mine", {"amount": 5}))["code"] == "forbidden"


async def test_a_back_end_key_confirms_and_does_nothing_else(stack):
    approval_id = await hold(stack, "mine", "by-backend", user_id="ann")
    options = {"who": "backend", "headers": {"Reach-User": "ann"}, "json": {"approve": True}}
    assert (await stack.http("POST", f"/v1/confirmations/{approval_id}", **options))[0] == 200
    assert (await outcome(stack, "by-backend", user_id="ann"))["ok"]
    assert (await stack.call("write", agent="backend"))["code"] == "unauthenticated"
    for path in ("approvals", "audit"):
        assert (await stack.admin("GET", path, who="backend"))[0] == 403


async def test_a_signed_webhook_announces_it_until_it_is_taken(stack, upstream):
    def hooks():
        return [seen for seen in upstream.requests("hooked") if seen.path == "/hook"]

    async def fail_once(_):
        return web.Response(status=500 if len(hooks()) == 1 else 204)

    upstream.handlers["/hook"] = fail_once
    await stack.call("write", {"mark": "hooked", "card": "4000123412349876"})
    first, second = await eventually(lambda: len(hooks()) == 2 and hooks())
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    head = f"{second.headers['webhook-id']}.{second.headers['webhook-timestamp']}."
    signed = hmac.digest(SECRET.encode(), head.encode() + second.body, "sha256")
    assert second.headers["webhook-signature"] == f"v1,{base64.b64encode(signed).decode()}"
    event = json.loads(second.body)
    assert (event["type"], event["data"]["tool"]) == ("approval.requested", "write")
    assert b"40001234" not in second.body


async def test_what_changed_while_it_waited_is_checked_again(stack, upstream):
    ids = {tool: await hold(stack, tool, f"stale-{tool}") for tool in ("guarded", "edited")}
    stack.project["agents"]["shop"]["roles"] = []
    stack.project["tools"]["edited"]["request"] = "PUT /write"
    stack.save()

    async def every_guard_knows():
        results = await asyncio.gather(*(stack.call("guarded") for _ in range(20)))
        return all(result["code"] == "forbidden" for result in results)

    await eventually(every_guard_knows)
    for tool, approval_id in ids.items():
        assert (await decide(stack, approval_id))[1]["code"] == "forbidden"
        assert (await outcome(stack, f"stale-{tool}"))["code"] == "forbidden"
    assert not sent(upstream, "stale-")


async def test_it_outlives_a_restart_and_its_deadline_runs_from_approval(stack, upstream):
    approval_id = await hold(stack, "write", "patient", timeout_ms=3000)
    waited = asyncio.create_task(asyncio.sleep(3))
    await stack.stop()
    await stack.start()
    await waited
    assert (await waiting(stack))["patient"]["approval_id"] == approval_id
    assert (await decide(stack, approval_id))[0] == 200
    assert (await outcome(stack, "patient"))["ok"]
    assert len(sent(upstream, "patient")) == 1
