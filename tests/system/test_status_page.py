import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import agent

# Only ends a hang.
expect.set_options(timeout=120_000)


@pytest.fixture
def page():
    # Chromium itself must look up no host.
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags, chromium_sandbox=os.geteuid() != 0
        )
        yield browser.new_page(viewport={"width": 360, "height": 800})
        browser.close()


def test_it_shows_the_reading_keeps_itself_current_and_loads_nothing_else(page):
    requests, errors = set(), []
    page.on("request", lambda request: requests.add(request.url))
    page.on("pageerror", errors.append)
    with agent() as server:
        server.wait_for_reading()
        page.goto(f"http://{server.address}/")
        llc = page.locator(".llc").first
        expect(llc.locator(".verdict")).to_have_text(re.compile("^(Neighbors|Cannot tell)"))
        expect(llc.locator(".core").first).to_have_text(re.compile(r"vCPUs? \d"))
        expect(llc.locator(".sizes i.got")).to_be_visible()
        expect(llc.locator(".rows span")).to_have_count(int(server.metrics()["cachex_colors"]))
        expect(page.locator(".state")).to_contain_text("scheduleroff")
        # The second newest column appears with no reload.
        expect(page.locator('svg path[d*="M58 "]').first).to_be_attached()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    expect(page.locator("main")).to_contain_text("does not answer")
    assert requests == {f"http://{server.address}/"}
    assert errors == []
