"""A real Chromium, and a dashboard for it to open."""

import os
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from lpfuzz.fuzzer.compilers.table import profile_of
from lpfuzz.reports.dashboard.server import listening

BROWSERS = ("chromium", "chromium-browser", "google-chrome")

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        names = (os.environ.get("LPFUZZ_CHROMIUM", ""), *BROWSERS, playwright.chromium.executable_path)
        found = next(filter(None, map(shutil.which, names)), None)
        if found is None:
            give_up = pytest.fail if os.environ.get("LPFUZZ_REQUIRE_BROWSER") else pytest.skip
            give_up("no Chromium: install it, run `.venv/bin/playwright install chromium`, or set LPFUZZ_CHROMIUM")
        yield playwright.chromium.launch(executable_path=found, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def gate():
    """While it is cleared, the server holds its replies back."""
    event = threading.Event()
    event.set()
    yield event
    event.set()


@pytest.fixture
def address(night, gate):
    with listening(night.path, profile_of, 0) as server:
        server.app.after_request(lambda response: gate.wait(30) and response)
        thread = threading.Thread(target=server.serve_forever, args=[0.05])
        thread.start()
        yield f"http://{server.host}:{server.port}"
        gate.set()
        server.shutdown()
        thread.join()


@pytest.fixture
def page(browser, address):
    """No test may end with a script error, a breach of the page's policy, or a request to anywhere else."""
    with browser.new_context(base_url=address, permissions=["clipboard-read", "clipboard-write"]) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on("console", lambda each: "Content Security Policy" in each.text and problems.append(each.text))
        page.on("request", lambda each: each.url.startswith((address, "file:")) or problems.append(each.url))
        yield page
        assert not problems


def shown_ids(page):
    return page.locator("#findings tbody .id")
