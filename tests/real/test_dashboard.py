"""The dashboard in a real Chromium: its looks, the keyboard, and other people's text."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

import pytest
import requests
from dashboard import PHONE, Site, costs, refresh_until, settle, visit
from harness import BINARY
from playwright.sync_api import Locator, Page, expect

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script>'


@pytest.fixture(scope="module")
def demo() -> Iterator[str]:
    """The address of the demo's dashboard."""
    command = [str(BINARY), "demo", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield next(found[1] for line in process.stdout if (found := re.search(r"dashboard is at (\S+)", line)))
        finally:
            process.terminate()


def tab_to(page: Page, target: Locator) -> None:
    """Each stop on the way must show that it has the focus."""
    for _ in range(120):
        page.keyboard.press("Tab")
        assert page.evaluate("() => getComputedStyle(document.activeElement).outlineStyle") == "solid"
        if target.evaluate("it => it === document.activeElement"):
            return
    pytest.fail(f"Tab never reaches {target}")


def luminance(colour: str) -> float:
    channels = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    red, green, blue = (it / 12.92 if it <= 0.04045 else ((it + 0.055) / 1.055) ** 2.4 for it in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_the_demo_fills_every_section(page: Page, demo: str) -> None:
    visit(page, demo)
    for cause in ("sent", "compression", "delta", "not_modified"):
        assert page.locator(f'.plot rect[fill="url(#{cause})"]').count() > 10
    expect(page.locator("#advice")).to_contain_text(re.compile("dormant", re.IGNORECASE))
    expect(page.locator("#advice")).to_contain_text("slash:comments")
    expect(page.locator("#feeds tbody tr")).to_have_count(6)
    expect(page.locator("#readers")).to_contain_text("Feedbarn")
    expect(page.locator("#origins")).to_contain_text("attic.example")
    for name in ("Hosts as CSV", "Feeds as CSV", "Readers as CSV", "Readers as JSON"):
        assert requests.get(page.get_by_label(name).evaluate("it => it.href")).ok


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_stands_out_from_its_ground(page: Page, demo: str, scheme: str) -> None:
    page.emulate_media(color_scheme=scheme)
    visit(page, demo)
    pairs = page.evaluate("""() => {
      const ground = (it) => {
        const colour = getComputedStyle(it).backgroundColor;
        return colour === "rgba(0, 0, 0, 0)" ? ground(it.parentElement) : colour;
      };
      const texts = [...document.querySelectorAll("html, body *")].filter((it) => it.textContent.trim());
      return texts.map((it) => [getComputedStyle(it).color, ground(it)]);
    }""")
    assert (luminance(pairs[0][1]) > 0.5) == (scheme == "light")
    for pair in set(map(tuple, pairs)):
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair


def test_nothing_makes_a_phone_scroll_sideways(page: Page, demo: str) -> None:
    page.set_viewport_size(PHONE)
    visit(page, demo)
    for fold in page.locator("summary").all():
        fold.click()
    assert page.evaluate("() => document.documentElement.scrollWidth") <= PHONE["width"]
    page.get_by_role("link", name="Harbour News").click()
    expect(page.get_by_role("region", name="Versions")).to_contain_text("1 new, 1 scrolled off")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= PHONE["width"]


def test_the_keyboard_alone_reads_the_chart_copies_advice_and_opens_a_feed(page: Page, demo: str) -> None:
    visit(page, demo)
    chart = page.get_by_role("slider")
    tab_to(page, chart)
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    expect(chart).to_have_attribute("aria-valuenow", "1")
    expect(chart).to_have_attribute(
        "aria-valuetext", re.compile(f"Sent {page.locator('.legend dd').first.inner_text()}")
    )

    tab_to(page, page.get_by_label("Search feeds"))
    page.keyboard.type("HARBOUR")
    expect(page.locator("#feeds tbody tr")).to_have_count(1)
    link = page.get_by_role("link", name="Harbour News")
    tab_to(page, link)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Harbour News")
    expect(page.get_by_role("region", name="Hosted readers")).to_contain_text("412")
    expect(page.get_by_role("region", name="Reason")).to_contain_text("came through another server")
    page.go_back()
    expect(link).to_be_focused()

    tab_to(page, page.get_by_role("button", name="Copy").first)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Copied")
    assert page.evaluate("() => navigator.clipboard.readText()") == page.locator("#advice pre").first.text_content()


def test_titles_addresses_agents_and_links_stay_text(page: Page, tmp_path: Path, forgiven: list[str]) -> None:
    def assert_is_text() -> None:
        settle(page)
        expect(page.locator("main :is(img, script, b, [onclick], [onerror])")).to_have_count(0)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= PHONE["width"]

    page.set_viewport_size(PHONE)
    host = f"{'long' * 15}.example"
    with Site(tmp_path) as site:
        site.origin.title = MARKUP
        for _ in range(2):
            site.get(f"/feed/%3Cb%3E{'long' * 40}/'onclick='alert(3)", host, f"{MARKUP} (7 subscribers)")
        visit(page, site.dashboard)
        [reader] = requests.get(f"{site.dashboard}api/readers").json()["readers"]
        assert list(costs(page, "Readers")) == [reader["reader"]]
        assert_is_text()
        for name in (host, MARKUP):
            page.get_by_role("link", name=name, exact=True).click()
            expect(page.get_by_role("heading", level=1)).to_have_text(name)
            assert_is_text()
        for parameter in ("search", "hosts_search", "period", "host"):
            page.goto(f"{site.dashboard}?{urlencode({parameter: MARKUP})}")
            expect(page.locator("main")).to_contain_text("<script>alert(2)</script>")
            assert_is_text()
    forgiven.append("Failed to load resource")


def test_selected_text_outlasts_a_refresh_and_is_marked(page: Page, tmp_path: Path) -> None:
    with Site(tmp_path) as site:
        site.get()
        visit(page, site.dashboard)
        page.locator("#feeds tbody .note").select_text()
        site.get()
        refresh_until(page, page.locator("#feeds").get_by_text("while text is selected"))
        assert page.evaluate("() => getSelection().toString()").strip() == "blog.example/feed"


def test_it_works_under_a_path_prefix(page: Page, demo: str) -> None:
    page.route("**/*", lambda route: route.abort())
    page.route("**/stats/**", lambda it: it.fulfill(response=it.fetch(url=it.request.url.replace("/stats/", "/"))))
    visit(page, f"{demo}stats/")
    expect(page.locator("#feeds tbody tr")).to_have_count(6)
    page.locator("#hosts").get_by_role("link", name="attic.example").click()
    expect(page.locator("#host tbody tr")).to_have_count(1)
    page.get_by_role("link", name="All hosts").click()
    expect(page).to_have_url(f"{demo}stats/#hosts")
    settle(page)
    page.unroute_all(behavior="ignoreErrors")
