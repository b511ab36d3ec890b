"""How long a project takes to load, to start, and to take an edit."""

import asyncio
import contextlib
import tempfile
import time
from pathlib import Path

from reach.client.address import find_agent_key
from reach.project.loader import load_project
from tests.support.faults import unused_port
from tests.support.projects import write_project
from tests.support.stack import Stack, eventually

_TOOL = """\
  team{team}_tool{n}:
    description: Returns record {n}. Use it to look one up. It changes nothing.
    connector: shop
    request: GET /records/{n}/{{id}}
    input_schema: {{type: object, required: [id], properties: {{id: {{type: string}}}}}}
"""


def project_text(tools, url):
    """With an agent and a pattern for every ten tools."""
    teams = range(tools // 10)
    return (
        "agents:\n"
        + "".join(f"  agent{n}: {{key: key-{n}, tools: ['team{n}_*']}}\n" for n in teams)
        + f"connectors: {{shop: {{type: http, url: '{url}'}}}}\ntools:\n"
        + "".join(f"  team{n}_*: {{owner: team{n}}}\n" for n in teams)
        + "".join(_TOOL.format(team=n // 10, n=n) for n in range(tools))
    )


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def loading(folder, url):
    load_project(write_project(folder, project_text(10, url)))
    for tools in (1_000, 10_000):
        write_project(folder, project_text(tools, url))
        load = cpu_seconds(lambda: load_project(folder))
        with contextlib.chdir(folder):
            key = cpu_seconds(lambda: find_agent_key(agent="agent0"))
        print(f"{tools:,} tools: load {load:.2f} s of CPU, find a key {key * 1000:.0f} ms")


async def running(folder, tools, url):
    stack = Stack(folder, project_text(tools, url))
    stack.project["agents"]["agent0"].pop("key")
    stack.save()
    start = time.monotonic()
    async with stack:
        ready = time.monotonic() - start

        async def is_known():
            return (await stack.call("tool_status", {"tool": "team0_new"}))["ok"]

        start = time.monotonic()
        stack.write("tools/new.yaml", "team0_new: {connector: shop, request: GET /new}")
        await eventually(is_known)
        edit = time.monotonic() - start
    print(f"{tools:,} tools: ready in {ready:.1f} s, an edit in effect in {edit:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, unused_port() as port:
        nowhere = f"http://127.0.0.1:{port}"
        loading(Path(scratch), nowhere)
        for count in (10, 1_000, 9_990):
            asyncio.run(running(Path(scratch, str(count)), count, nowhere))
