"""How long the console's pages take to show, with 10,000 tools and 1,000 agents."""

import asyncio
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta

from tests.bench.project import project_text
from tests.support.audit import call_event, store
from tests.support.browser import chromium, sign_in
from tests.support.stack import OPERATOR, Stack, key_of
from tests.support.upstream import Upstream

_TOOLS = 10_000
_CALLS = 20_000
_ROUNDS = 3
# Each page, and what is on it only once its data has come.
_PAGES = {
    "overview": ".plot",
    "map": ".matrix",
    "map?tools=team999_": ".matrix",
    "tools": "tbody",
    "tools?search=record+9999": "tbody",
    "tools/team0_tool0?tab=try": "form input",
    "traces": "tbody",
}


async def fill_record(stack):
    """The last hour, which the first page shows, with calls to every tool by every agent."""
    now = datetime.now(UTC)

    def event(n):
        team, tool = n % _TOOLS // 10, n % _TOOLS
        names = {
            "agent": f"agent{team}",
            "tool": f"team{team}_tool{tool}",
            "trace_id": f"t{n // 5}",
        }
        return call_event(f"e{n}", now - timedelta(hours=1 - n / _CALLS), **names)

    await store(stack, [event(n) for n in range(_CALLS)])
    await stack.audit(call_id=f"e{_CALLS - 1}")


async def shown_after_ms(page, selector, since):
    await page.locator(selector).first.wait_for()
    return (time.monotonic() - since) * 1000


async def first_page_ms(browser, url):
    """With nothing cached, from the first request until the charts are drawn."""
    async with await browser.new_context() as context:
        await context.add_init_script(f"sessionStorage['reach-key'] = '{key_of(OPERATOR)}'")
        page = await context.new_page()
        start = time.monotonic()
        await page.goto(f"{url}/console", wait_until="commit")
        return await shown_after_ms(page, ".plot", start)


async def page_ms(page, url, place):
    await page.goto(f"{url}/console#/nowhere")
    await page.get_by_text("no such page").wait_for()
    start = time.monotonic()
    await page.goto(f"{url}/console#/{place}")
    return await shown_after_ms(page, _PAGES[place], start)


async def measure(folder):
    async with (
        Upstream() as upstream,
        Stack(folder, project_text(_TOOLS, upstream.url)) as stack,
        chromium() as browser,
    ):
        await fill_record(stack)
        times = [await first_page_ms(browser, stack.url) for _ in range(_ROUNDS)]
        print(f"first page, nothing cached: {statistics.median(times):.0f} ms", end=" ")
        print(f"(worst of {_ROUNDS}: {max(times):.0f} ms)")
        page = await browser.new_page()
        await sign_in(page, stack.url, OPERATOR)
        for place in _PAGES:
            times = [await page_ms(page, stack.url, place) for _ in range(_ROUNDS)]
            print(f"{place}: {statistics.median(times):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(scratch))
