"""A real browser. With SCREENSHOTS set to a folder, each test leaves a picture there."""

import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.running import program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program("chromium"), args=[*QUIET, rules])


@pytest.fixture
def visit(browser, service, request):
    """Whatever a test does, no script may fail, and nothing may come from elsewhere."""
    faults, pages = [], []

    def opened(url=service.url, **device):
        page = browser.new_context(**{"viewport": {"width": 1280, "height": 900}} | device).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on(
            "request", lambda sent: sent.url.removeprefix("blob:").startswith(url) or faults.append(sent.url)
        )
        page.goto(url)
        pages.append(page)
        return page

    yield opened
    for page in pages:
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{request.node.name}.png", full_page=True)
        page.context.close()
    assert not faults
