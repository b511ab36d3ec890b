"""LangChain agents of two tenants on one set of tools."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from reach import Client
from reach.client.langchain import get_tools
from tests.support.issuer import Issuer
from tests.support.stack import Stack, key_of

PROJECT = """
agents:
  support: {tools: ["*"], acts_for: any}
connectors:
  api: {type: http, url: "%s"}
issuers: %s
tools:
  refund:
    description: Refund an order.
    connector: api
    request: POST /refund
    approver: user
    inject: {tenant: tenant_id, user: user_id}
    input_schema: {type: object, required: [id], properties: {id: {type: string}}}
  settings:
    description: Has an argument with a name that LangChain uses.
    connector: api
    request: GET /settings
    input_schema: {type: object, properties: {config: {type: string}}}
"""


class Clerk(BaseChatModel):
    """Refunds the order that it is told, and then repeats the tool's answer."""

    _llm_type = "clerk"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        last = messages[-1]
        call = {"name": "refund", "args": {"id": last.content}, "id": "call_0"}
        said = (
            AIMessage(last.content)
            if type(last) is ToolMessage
            else AIMessage("", tool_calls=[call])
        )
        return ChatResult(generations=[ChatGeneration(message=said)])


@pytest.fixture(scope="module")
def issuer(upstream):
    return Issuer(upstream)


@pytest.fixture(scope="module")
async def stack(tmp_path_factory, upstream, issuer):
    project = PROJECT % (upstream.url, json.dumps({"idp": issuer.config}))
    async with Stack(tmp_path_factory.mktemp("langchain"), project) as running:
        yield running


@pytest.fixture(scope="module")
def tools(stack):
    with Client(stack.url, key_of("support")) as client:
        yield {tool.name: tool for tool in get_tools(client)}


@pytest.fixture
def agent(tools):
    return create_agent(Clerk(), list(tools.values()), checkpointer=InMemorySaver())


@pytest.fixture
def decide(stack, issuer):
    async def decide(tenant, state, approve=True):
        (held,) = state["__interrupt__"]
        route = f"/v1/confirmations/{held.value['approval_id']}"
        headers = issuer.headers(sub="ann", tenant_id=tenant)
        return (await stack.http("POST", route, json={"approve": approve}, headers=headers))[0]

    return decide


def config(tenant):
    return {"configurable": {"thread_id": tenant, "tenant_id": tenant, "user_id": "ann"}}


async def test_each_user_confirms_their_own_refund_and_no_other(agent, decide, upstream):
    tenants = ["acme", "globex"]
    acme, globex = await asyncio.gather(
        *(agent.ainvoke({"messages": [f"order-of-{t}"]}, config(t)) for t in tenants)
    )
    assert [await decide("acme", globex), await decide("globex", acme)] == [404, 404]
    still_held = await agent.ainvoke(Command(resume=True), config("acme"))
    assert still_held["__interrupt__"][0].value == acme["__interrupt__"][0].value
    assert not upstream.requests("order-of")

    assert [await decide("acme", acme), await decide("globex", globex)] == [200, 200]
    states = await asyncio.gather(
        *(agent.ainvoke(Command(resume=True), config(t)) for t in tenants)
    )
    for tenant, state in zip(tenants, states, strict=True):
        refunded = {"id": f"order-of-{tenant}", "tenant": tenant, "user": "ann"}
        assert json.loads(state["messages"][-1].content) == refunded
    assert len(upstream.requests("order-of")) == 2


async def test_a_declined_call_resumes_as_an_error(agent, decide, upstream):
    held = await asyncio.to_thread(agent.invoke, {"messages": ["unwanted"]}, config("acme"))
    await decide("acme", held, approve=False)
    state = await asyncio.to_thread(agent.invoke, Command(resume=True), config("acme"))
    assert state["messages"][-2].status == "error"
    assert "rejected" in state["messages"][-2].content
    assert not upstream.requests("unwanted")


async def test_a_tool_works_outside_a_graph(tools):
    assert json.loads(await tools["settings"].ainvoke({"config": "dark"})) == {"config": "dark"}
    assert "get_call" in await tools["refund"].ainvoke({"id": "1"}, config("acme"))
