"""Each file in docs/examples, run against the project that `reach init` writes."""

import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

import pytest
from dotenv import dotenv_values
from mcp import Client, StdioServerParameters

from tests.support.doors import mcp_client
from tests.support.node import node
from tests.support.stack import reach, user_environment

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
ARGS = {"start": "2025-01-01", "end": "2025-03-01"}


async def model(request):
    """Calls the tool, then repeats what it was told."""
    last = (await request.json())["messages"][-1]
    function = {"name": "days_between", "arguments": json.dumps(ARGS)}
    said = {"tool_calls": [{"id": "call_0", "type": "function", "function": function}]}
    if last["role"] == "tool":
        said = {"content": f"{last['tool_call_id']} gave {last['content']}"}
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **said}}
    return {"id": "1", "object": "chat.completion", "model": "mock", "choices": [choice]}


@pytest.fixture(scope="module")
async def env(tmp_path_factory, upstream):
    upstream.handlers["/chat/completions"] = model
    folder, env = tmp_path_factory.mktemp("examples"), user_environment()
    try:
        for command in (["init"], ["up", "--detach", "--port=0"]):
            done = await reach(*command, cwd=folder, env=env)
            assert done.returncode == 0, done.stderr
        run = json.loads((folder / ".reach" / "run.json").read_text())
        yield env | {
            "PROJECT_FOLDER": str(folder),
            "REACH_URL": run["http"],
            "NATS_URL": run["nats"],
            "REACH_KEY": dotenv_values(folder / ".env")["ASSISTANT_KEY"],
            "OPENAI_BASE_URL": upstream.url,
            "OPENAI_API_KEY": "unused",
            "MODEL": "mock",
        }
    finally:
        await reach("down", cwd=folder, env=env)


async def last_line(name, env):
    if name.endswith(".mjs"):
        done = await node(script=EXAMPLES / name, env=env)
    elif name == "curl.sh" and not shutil.which("curl"):
        pytest.skip("curl is not installed; .ci/run installs it")
    else:
        command = ["sh" if name.endswith(".sh") else sys.executable, EXAMPLES / name]
        done = await asyncio.to_thread(
            subprocess.run, command, env=env, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


@pytest.mark.parametrize("name", ["curl.sh", "nats_client.py", "nats_client.mjs"])
async def test_a_plain_client_gets_its_result(env, name):
    assert json.loads(await last_line(name, env))["data"] == {"days": 59}


@pytest.mark.parametrize("name", ["openai_agent.py", "langchain_agent.py"])
async def test_an_agent_hands_the_result_to_its_model(env, name):
    assert await last_line(name, env) == 'call_0 gave {"days":59}'


async def test_both_mcp_entries_connect(env):
    text = Template((EXAMPLES / "mcp_client.json").read_text()).substitute(env)
    remote, local = json.loads(text)["mcpServers"].values()
    key = remote["headers"]["Authorization"].removeprefix("Bearer ")
    bridge = StdioServerParameters(**local, env={"PATH": str(Path(sys.executable).parent)})
    for connection in (mcp_client(remote["url"], key), Client(bridge)):
        async with connection as client:
            assert (await client.call_tool("days_between", ARGS)).structured_content == {"days": 59}
