"""Tool lists, search and the SDK's helpers, against a running gateway."""

import asyncio
import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from reach import AsyncClient, Client
from reach.contracts.builtins import BUILTINS
from tests.support.stack import Stack, key_of

PROJECT = """
agents:
  shop: {tools: ["order_*", "weather_*", odd_names, hidden, kucun]}
  seeker: {tools: ["order_*"], discovery: search}
  idle: {}
connectors:
  api: {type: http, url: "%s"}
tools:
  "*": {connector: api, request: GET /echo}
  order_list:
    description: Orders of the current customer, newest first.
    input_schema: {type: object, properties: {status: {type: string}, sleep: {type: number}}}
    examples: [{question: "What is still open?", args: {status: open}}]
  order_refund: {description: Refund an order., request: POST /refund, approval: false}
  order_archive: {description: Old orders., state: maintenance}
  weather_a: {description: The weather forecast for a city., cost: {per_call: 0.5}}
  weather_b: {description: The weather forecast for a city., cost: {per_call: 0.1}}
  weather_0: {description: The weather forecast for a city., state: maintenance}
  kucun: {description: 查询商品的库存数量}
  hidden: {description: Secret weather., listed: false}
  payroll: {description: Salaries and refunds of the staff.}
  odd_names:
    request: POST /echo
    approval: false
    input_schema:
      type: object
      required: [$top]
      properties:
        $top: {type: integer}
        "filter[a]": {type: object, properties: {城市: {type: string}}}
"""


@pytest.fixture(scope="module")
async def stack(tmp_path_factory, upstream):
    async with Stack(tmp_path_factory.mktemp("discovery"), PROJECT % upstream.url) as running:
        yield running


@pytest.fixture(params=["http", "nats"])
async def client(stack, request):
    async with AsyncClient(stack.run[request.param], key_of("shop"), agent="shop") as client:
        yield client


async def found(stack, query, agent="shop", **args):
    result = await stack.call("find_tools", {"query": query, **args}, agent=agent)
    return [tool["name"] for tool in result["data"]["tools"]]


async def test_a_list_has_the_agents_own_tools_with_health_and_cost(stack):
    _, listed = await stack.http("GET", "/v1/tools")
    tools = {tool["name"]: tool for tool in listed["tools"]}
    assert {"order_list", "find_result"} <= tools.keys()
    assert not {"payroll", "hidden", "call_tool"} & tools.keys()
    assert listed["status"]["weather_a"] == {
        "state": "available",
        "health": 1.0,
        "cost": {"per_call": 0.5},
    }
    assert tools["order_archive"]["description"].startswith("[Unavailable")
    assert datetime.fromisoformat(listed["generated_at"]) <= datetime.now(UTC)
    assert (await stack.http("GET", "/v1/tools", who="idle"))[1]["tools"] == []


async def test_a_providers_list_leaves_out_what_is_unavailable(client):
    listed = await client.list_tools("openai")
    assert "order_archive" not in [tool["function"]["name"] for tool in listed.tools]
    assert listed.status["order_archive"].state == "maintenance"


@pytest.mark.parametrize(
    ("format", "key"), [("anthropic", "input_schema"), ("gemini", "parameters")]
)
async def test_renamed_arguments_reach_the_tool_under_their_own_names(client, format, key):
    tool = next(tool for tool in await client.tools(format) if tool["name"] == "odd_names")
    top, where = tool[key]["properties"]
    (city,) = tool[key]["properties"][where]["properties"]
    assert (top, where, city.isascii()) == ("top", "filter_a", True)
    result = await client.call("odd_names", json.dumps({top: 3, where: {city: "Oslo"}}))
    assert result.data == {"$top": 3, "filter[a]": {"城市": "Oslo"}}


async def test_search_ranks_by_fit_then_health_then_cost(stack):
    assert await found(stack, "will it rain in Oslo?") == ["weather_b", "weather_a", "weather_0"]
    assert await found(stack, "refunding orders", limit=1) == ["order_refund"]
    assert await found(stack, "还有多少库存") == ["kucun"]
    assert await found(stack, "退款") == ["order_refund"]
    assert await found(stack, "salaries") == []


async def test_absurd_numbers_are_no_fault_of_the_gateway(stack):
    assert await found(stack, "退款", limit=10**30) == ["order_refund"]
    assert (await stack.http("GET", "/v1/calls/x", params={"wait_ms": "9" * 5000}))[0] == 422


async def test_confidence_falls_with_the_fit(client):
    sure, *_ = await client.find_tools("refund an order")
    unsure, *_ = await client.find_tools("launch a rocket in order to visit Mars")
    assert 0 < unsure["confidence"] < 0.5 < sure["confidence"] <= 1


async def test_suggestions_come_by_spelling_and_by_meaning(stack):
    for name, meant in [("order_lsit", "order_list"), ("reimburseCustomer", "order_refund")]:
        assert meant in (await stack.call(name))["meta"]["suggestions"][:2]
    assert "suggestions" not in (await stack.call("payrol"))["meta"]


async def test_a_searching_agent_is_listed_only_the_built_in_tools(stack):
    _, listed = await stack.http("GET", "/v1/tools", who="seeker")
    assert [tool["name"] for tool in listed["tools"]] == [
        n for n, t in BUILTINS.items() if t.listed
    ]

    async def call(tool, args):
        return await stack.call("call_tool", {"tool": tool, "args": args}, agent="seeker")

    result = await call((await found(stack, "my newest orders", "seeker"))[0], {"status": "open"})
    assert result["data"] == {"status": "open"}
    (event,) = await stack.audit(call_id=result["call_id"])
    assert event["tool"] == "order_list"
    assert (await call("payroll", {}))["code"] == "unknown_tool"
    assert (await call("call_tool", {"tool": "order_list"}))["code"] == "bad_args"


async def test_a_call_from_an_old_list_gets_a_warning(client):
    await client.tools()
    assert (await client.call("order_list")).meta.warnings == []
    old = datetime.now(UTC) - timedelta(minutes=16)
    (warning,) = (await client.call("order_list", listed_at=old)).meta.warnings
    assert "16 minutes old" in warning


def chat_call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


async def test_openai_chat_calls_are_answered_in_order(client):
    calls = [
        chat_call("call_0", "order_list", '{"sleep": 0.2}'),
        chat_call("call_1", "no.such tool", "{}"),
        chat_call("call_2", "order_list", '{"status": "open"}'),
    ]
    messages = await client.run_tool_calls({"role": "assistant", "tool_calls": calls})
    assert [message["tool_call_id"] for message in messages] == ["call_0", "call_1", "call_2"]
    assert messages[1]["content"].startswith("Error (unknown_tool)")
    assert json.loads(messages[2]["content"]) == {"status": "open"}
    assert await client.run_tool_calls({"role": "assistant", "content": "Done."}) == []


@pytest.mark.parametrize(("prefix", "runs"), [("call_", 2), ("call_Zk3v9QmT1bXw7LpA", 1)])
async def test_only_a_unique_id_makes_a_repeated_turn_one_write(stack, upstream, prefix, runs):
    mark = f"turn-{time.time_ns()}"
    turn = [chat_call(f"{prefix}0", "order_refund", json.dumps({"mark": mark}))]
    with Client(stack.url, key_of("shop")) as client:
        for _ in range(2):
            await asyncio.to_thread(client.run_tool_calls, turn)
    assert len(upstream.requests(mark)) == runs


async def test_responses_and_anthropic_calls_are_answered(client):
    call = {"type": "function_call", "call_id": "c", "name": "order_list", "arguments": "{}"}
    output = await client.run_tool_calls(
        {"output": [{"type": "reasoning"}, call]}, "openai-responses"
    )
    assert output == [{"type": "function_call_output", "call_id": "c", "output": "{}"}]

    uses = [
        {"type": "tool_use", "id": name, "name": name, "input": {}}
        for name in ("order_list", "payroll")
    ]
    (message,) = await client.run_tool_calls({"content": uses}, "anthropic")
    answers = [(block["tool_use_id"], block["is_error"]) for block in message["content"]]
    assert (message["role"], answers) == ("user", [("order_list", False), ("payroll", True)])


async def test_the_system_prompt_has_the_examples(client):
    assert '"What is still open?": order_list({"status":"open"})' in await client.system_prompt()


async def test_an_agents_openapi_document_describes_operations_that_work(stack):
    _, document = await stack.http("GET", "/v1/openapi.json")
    paths = {item["post"]["operationId"]: path for path, item in document["paths"].items()}
    assert (document["servers"], "payroll" in paths) == ([{"url": stack.url}], False)
    status, result = await stack.http("POST", paths["order_list"], json={"status": "开"})
    assert (status, result["data"]) == (200, {"status": "开"})
    assert (await stack.http("POST", paths["order_list"]))[0] == 200
    assert (await stack.http("POST", "/v1/tools/payroll", json={}))[0] == 404


async def test_reports_are_recorded_and_take_no_tool_away(stack):
    report = {"tool": "order_list", "ok": False, "error_msg": "refused", "trace_id": "elsewhere"}
    for _ in range(20):
        assert (await stack.http("POST", "/v1/report", who="seeker", json=report))[0] == 200
    events = await stack.audit(20, trace_id="elsewhere")
    told = [(e["agent"], e["tool"], e["code"]) for e in events if e["kind"] == "report"]
    assert told == [("seeker", "order_list", "tool_error")] * 20
    assert (await stack.http("GET", "/v1/tools/order_list/status"))[1]["state"] == "available"
    assert (await stack.http("POST", "/v1/report", json=report | {"tool": "payroll"}))[0] == 404
