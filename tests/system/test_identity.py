"""Keys and tokens, tenants and users, and what of them reaches a tool."""

import json
import time

import jwt
import nats.errors
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.issuer import Issuer
from tests.support.stack import Stack, eventually


@pytest.fixture(scope="module")
def issuer(upstream):
    return Issuer(upstream)


@pytest.fixture(scope="module")
async def stack(tmp_path_factory, upstream, issuer):
    config = issuer.config | {"claims": {"tenant": "org.id"}, "agents": ["app", "fixed"]}
    project = f"""
    require_tenant: true
    agents:
      app: {{tools: ["*"], acts_for: any}}
      fixed: {{tools: ["*"], tenant: acme}}
      keyed: {{tools: ["*"], tenant: acme}}
    issuers:
      idp: {json.dumps(config)}
    connectors:
      api: {{type: http, url: "{upstream.url}"}}
    tools:
      "*": {{connector: api, request: POST /echo, effect: read}}
      whoami: {{inject: {{tenant: tenant_id, by.user: user_id, "header:X-Org": tenant_id}}}}
      weather: {{shared: true}}
      unscoped: {{}}
    """
    async with Stack(tmp_path_factory.mktemp("identity"), project) as running:
        yield running


async def call_with(stack, token, tool="whoami", **fields):
    headers = {"Authorization": f"Bearer {token}"}
    return (await stack.http("POST", "/v1/exec", headers=headers, json={"tool": tool, **fields}))[1]


ANN = {"azp": "app", "sub": "ann", "org": {"id": "acme"}}


async def test_a_tokens_claims_reach_the_tool(stack, issuer, upstream):
    result = await call_with(stack, issuer.token(**ANN))
    assert result["data"] == {"tenant": "acme", "by": {"user": "ann"}}
    assert upstream.seen[-1].headers["X-Org"] == "acme"
    assert "Authorization" not in upstream.seen[-1].headers


async def test_a_users_token_speaks_for_that_user_alone(stack, issuer):
    for claims, fields in [
        (ANN, {"user_id": "bob"}),
        (ANN, {"tenant_id": "globex"}),
        (ANN | {"org": None}, {"tenant_id": "globex"}),
        (ANN | {"azp": "fixed", "org": {"id": "globex"}}, {}),
    ]:
        assert (await call_with(stack, issuer.token(**claims), **fields))["code"] == "forbidden"
    assert (await stack.admin("GET", "approvals", headers=issuer.headers(**ANN)))[0] == 403


async def test_a_token_that_is_not_right_in_every_way_is_refused(stack, issuer):
    faults = [{"exp": time.time() - 60}, {"exp": None}, {"nbf": time.time() + 600}]
    faults += [{"aud": "other"}, {"aud": None}, {"iss": "other"}, {"azp": "keyed"}, {"azp": None}]
    claims = jwt.decode(issuer.token(**ANN), options={"verify_signature": False})
    for token in [
        *(issuer.token(**ANN | fault) for fault in faults),
        issuer.token(ec.generate_private_key(ec.SECP256R1()), **ANN),
        jwt.encode(claims, None, "none"),
        jwt.encode(claims, "k" * 32, "HS256", {"kid": issuer.kid}),
        "ey.not.json",
    ]:
        assert (await call_with(stack, token))["code"] == "unauthenticated"


async def test_an_issuers_new_key_is_picked_up(stack, issuer):
    assert (await call_with(stack, issuer.token(**ANN)))["ok"]
    issuer.rotate()
    assert (await call_with(stack, issuer.token(**ANN)))["ok"]


async def test_only_an_agent_that_acts_for_others_names_them(stack):
    named = {"user_id": "ann", "tenant_id": "globex"}
    assert (await stack.call("whoami", **named))["data"]["tenant"] == "globex"
    assert (await stack.call("weather", agent="fixed", **named))["code"] == "forbidden"
    assert (await stack.call("whoami", tenant_id="globex"))["code"] == "forbidden"
    assert (await stack.call("whoami", {"Tenant": "acme"}, **named))["code"] == "bad_args"


async def test_require_tenant_closes_calls_and_tools_without_one(stack):
    assert (await stack.call("weather"))["code"] == "forbidden"
    assert (await stack.call("weather", agent="fixed"))["ok"]
    assert (await stack.call("unscoped", agent="fixed"))["code"] == "forbidden"
    listed = {tool["name"] for tool in (await stack.http("GET", "/v1/tools"))[1]["tools"]}
    assert "weather" in listed and "unscoped" not in listed


async def test_a_rotated_key_replaces_the_old_one_at_the_door_and_on_nats(stack):
    new_key, quiet = "a-rotated-key-0123456789", {"allow_reconnect": False}

    async def accepted():
        return (await call_with(stack, new_key, "weather"))["ok"]

    async with stack.nats("keyed", **quiet) as old:
        stack.project["agents"]["keyed"]["key"] = new_key
        stack.save()
        await eventually(lambda: old.is_closed)
    await eventually(accepted)
    assert (await stack.call("weather", agent="keyed"))["code"] == "unauthenticated"
    with pytest.raises(nats.errors.Error, match="Authorization"):
        async with stack.nats("keyed", **quiet):
            pass
    async with stack.nats("keyed", password=new_key) as new:
        assert json.loads((await new.request("reach.call.keyed.weather", b"{}", 30)).data)["ok"]
