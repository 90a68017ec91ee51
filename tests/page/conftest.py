"""One real browser for all these tests. With SCREENSHOTS set to a folder, each leaves a picture there."""

import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.page.user import User
from tests.running import Service, program, redis_running

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
IDLE = {"api_keys": "ann,bob,cy,dee,eve", "max_kept_uploads": 16}

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser():
    """It ends with this package, because Playwright's event loop would be in the way of other tests."""
    with sync_playwright() as playwright:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(
            executable_path=program("chromium"), args=[*QUIET, "--disable-gpu", rules]
        )


@pytest.fixture(scope="package")
def idle(tmp_path_factory):
    """An API with keys and no worker, so that its jobs stay queued for as long as a test needs."""
    folder = tmp_path_factory.mktemp("idle")
    with redis_running(folder) as url, Service(folder, redis_url=url, **IDLE) as api:
        api.start("api")
        api.await_ready("/healthz")
        yield api


@pytest.fixture
def visit(browser, request):
    """Whatever a test does, no script may fail, and nothing may come from elsewhere."""
    faults, pages = [], []

    def opened(service, key=None, path="/", **device):
        context = browser.new_context(**{"viewport": {"width": 1366, "height": 650}} | device)
        context.set_default_timeout(60_000)
        if key:
            context.add_init_script(f"sessionStorage.setItem('restora.key', {key!r})")
        page, url = context.new_page(), service.url
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on(
            "request",
            lambda x: x.url.removeprefix("blob:").startswith((url, "data:")) or faults.append(x.url),
        )
        page.on(
            "dialog",
            lambda dialog: dialog.accept() if dialog.type == "beforeunload" else faults.append(dialog),
        )
        page.goto(url + path)
        pages.append(page)
        return User(page)

    yield opened
    for page in pages:
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{request.node.name}.png")
        page.context.close()
    assert not faults
