"""Three guards, 1,000 calls at once and a limit of 100: python -m tests.bench.limits"""

import asyncio
import tempfile
from collections import Counter

from reach import AsyncClient
from tests.support.stack import Stack, key_of
from tests.support.upstream import Upstream

ROUNDS = 5


async def main():
    async with Upstream() as upstream:
        rules = {"connector": "api", "request": "GET /echo", "rate_limit": "100/min"}
        project = {
            "agents": {f"agent_{n}": {"tools": ["*"]} for n in range(ROUNDS)},
            "connectors": {"api": {"type": "http", "url": upstream.url}},
            "tools": {"echo": rules},
        }
        with tempfile.TemporaryDirectory() as folder:
            async with Stack(folder, project, options=["--workers", "guard=3"]) as stack:
                for agent in project["agents"]:
                    async with AsyncClient(stack.run["nats"], key_of(agent), agent=agent) as client:
                        results = await client.gather([("echo", {"by": agent})] * 1000)
                    codes = dict(Counter(str(result.code) for result in results))
                    print(f"{codes}; {len(upstream.requests(agent))} reached the tool")


if __name__ == "__main__":
    asyncio.run(main())
