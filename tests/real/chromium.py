"""Fixtures for a real Chromium, which conftest.py offers to every test."""

import shutil
from collections.abc import Iterator
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

# Chromium makes no request of its own, and could look up no name for one.
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium")
    assert chromium
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def forgiven() -> list[str]:
    """Words of the console errors that a test expects. Any may see its proxy stop before its page closes."""
    return ["net::ERR_CONNECTION", "net::ERR_EMPTY_RESPONSE", "net::ERR_SOCKET_NOT_CONNECTED"]


@pytest.fixture
def page(browser: Browser, forgiven: list[str]) -> Iterator[Page]:
    """Fails its test on a console error, a dialog, or requests to more than one host. `page.clock` can move its time."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, hosts, complaints = context.new_page(), set(), []
    page.clock.install()
    page.on("console", lambda it: complaints.append(it.text) if it.type in ("error", "warning") else None)
    page.on("pageerror", lambda it: complaints.append(str(it)))
    page.on("dialog", lambda it: (complaints.append(it.message), it.dismiss()))
    page.on("request", lambda it: hosts.add(urlsplit(it.url).netloc.rpartition("@")[2]))
    yield page
    context.close()
    unexpected = [it for it in complaints if not any(words in it for words in forgiven)]
    assert not unexpected, unexpected
    assert len(hosts) == 1, hosts
