import os
import re
import shutil
import socket

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import agent

# Only ends a hang.
expect.set_options(timeout=120_000)

NARROWEST_GAP = """Math.min(...[...document.querySelectorAll(".history .times > * + *")].map(
    it => it.getBoundingClientRect().left - it.previousSibling.getBoundingClientRect().right
))"""


@pytest.fixture(scope="module")
def browser():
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
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 360, "height": 800}) as opened:
        yield opened


@pytest.mark.x86
def test_it_shows_the_reading_keeps_itself_current_and_loads_nothing_else(page):
    requests, errors = set(), []
    page.on("request", lambda request: requests.add(request.url))
    page.on("pageerror", errors.append)
    with agent() as server:
        server.wait_for_reading()
        page.goto(f"http://{server.address}/")
        expect(page.locator("h1")).to_have_text(socket.gethostname())
        expect(page.locator(".verdict").first).to_have_text(re.compile("^Ordinary programs"))
        expect(page.locator(".history path.cache")).to_be_attached()
        expect(page.locator(".workloads")).to_contain_text("bpf.cgroup_exposure")
        expect(page.locator(".llc .core").first).to_have_text(re.compile(r"vCPUs? \d"))
        expect(page.locator(".state")).to_contain_text("scheduleroff")
        # The time moves on with no reload.
        expect(page.locator("time")).not_to_have_text(page.locator("time").inner_text())
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.evaluate(NARROWEST_GAP) >= 8
    expect(page.locator("main")).to_contain_text("does not answer")
    assert requests == {f"http://{server.address}/"}
    assert errors == []


def test_a_fold_stays_as_the_reader_left_it(page, idle_agent):
    # Whether a real CPU gives colors is a matter of chance, so the folds are put into a real page.
    folds = """<details><summary id="a">a</summary></details>
        <details open><summary id="b">b</summary></details>
        <details><summary id="c">c</summary></details></main>"""
    html = idle_agent.get("/").replace("</main>", folds)
    page.route("**/*", lambda route: route.fulfill(body=html, content_type="text/html"))
    page.goto(f"http://{idle_agent.address}/")
    # A refresh between a mouse's press and its release would lose the click.
    page.evaluate("for (const id of ['a', 'b']) document.getElementById(id).click()")
    html = html.replace('<details><summary id="c">c', '<details open><summary id="c">stands out')
    expect(page.locator("#c")).to_have_text("stands out")
    assert page.locator("details[open] summary").all_inner_texts() == ["a", "stands out"]
