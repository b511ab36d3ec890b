"""The Chromium on PATH, driven by Playwright."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

from tests.support.stack import key_of

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@asynccontextmanager
async def chromium():
    async with async_playwright() as playwright:
        options = ["--disable-gpu", "--disable-quic"]
        async with await playwright.chromium.launch(executable_path=CHROMIUM, args=options) as it:
            yield it


async def sign_in(page, url, who, place=""):
    await page.goto(f"{url}/console#/{place}")
    await page.get_by_label("Operator key").fill(key_of(who))
    await page.keyboard.press("Enter")
    await page.get_by_role("button", name="Sign out").wait_for()
