"""The dashboard in a real Chromium."""

import re
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
import requests
from harness import BINARY, Proxy, serving
from playwright.sync_api import Locator, Page, expect

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script>'
PHONE = {"width": 360, "height": 740}
REFRESH_MS = 15_000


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


class Site:
    """A proxy with an admin port that gets no traffic but the test's own."""

    def __init__(self, folder: Path, upstream: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        self.dashboard = f"http://{address}/"
        self.proxy = Proxy(folder, upstream, top=f'[admin]\nlisten = "{address}"')

    def poll(self, path: str = "/feed", agent: str = "Tester/1.0") -> int:
        """Returns the bytes on the socket."""
        with socket.create_connection(("127.0.0.1", self.proxy.port)) as connection:
            head = f"GET {path} HTTP/1.1\r\nHost: blog.example\r\nUser-Agent: {agent}\r\nAccept-Encoding: gzip\r\n"
            connection.sendall(f"{head}Connection: close\r\n\r\n".encode())
            answer = connection.makefile("rb").read()
        assert answer.startswith(b"HTTP/1.1 200")
        return len(answer)


@pytest.fixture
def site(tmp_path: Path) -> Iterator[Site]:
    with serving() as origin:
        item = f"<item><guid>1</guid><description>{'Words. ' * 400}</description></item>"
        origin.body = f'<rss version="2.0"><channel><title>{escape(MARKUP)}</title>{item}</channel></rss>'.encode()
        site = Site(tmp_path, origin.url)
        with site.proxy:
            yield site


def visit(page: Page, url: str) -> None:
    page.goto(url)
    expect(page.locator("#overview").get_by_text("Loading…")).to_have_count(0)


def figure(page: Page, label: str) -> Locator:
    return page.locator(".figures > div:visible", has=page.get_by_text(label, exact=True)).locator(".figure")


def tab_to(page: Page, target: Locator) -> None:
    """Each stop on the way must show that it has the focus."""
    for _ in range(80):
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
    for name in ("Feeds as CSV", "Readers as CSV", "Readers as JSON"):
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

    tab_to(page, page.get_by_role("button", name="Copy").first)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Copied")
    assert page.evaluate("() => navigator.clipboard.readText()") == page.locator("pre").first.text_content()

    tab_to(page, page.get_by_role("searchbox"))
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


def test_the_totals_are_those_of_the_api_and_of_the_socket(page: Page, site: Site) -> None:
    received = sum(site.poll() for _ in range(5))
    visit(page, site.dashboard)
    summary = requests.get(f"{site.dashboard}api/summary?period=7d").json()
    total = summary["total"]
    assert total["sent"] == received < total["alone"]
    expect(figure(page, "Sent").locator("data")).to_have_attribute("value", str(received))
    expect(figure(page, "Saved")).to_have_text(f"{1 - received / total['alone']:.0%}")
    expect(figure(page, "Feed requests")).to_have_text("5")
    expect(figure(page, "Origin requests spared")).to_have_text(str(summary["origin_requests_spared"]))
    rows = page.locator(".chart tbody tr").all()
    bars = [[int(cell.get_attribute("value")) for cell in row.locator("data").all()] for row in rows]
    causes = [total["saved"][cause] for cause in ("compression", "delta", "not_modified")]
    assert [sum(column) for column in zip(*bars, strict=True)] == [received, *causes, total["alone"]]


def test_titles_addresses_and_agents_stay_text(page: Page, site: Site) -> None:
    page.set_viewport_size(PHONE)
    for _ in range(2):
        site.poll(f"/%3Cb%3E{'long' * 40}/'onclick='alert(3)", f"{MARKUP} (7 subscribers)")
    visit(page, site.dashboard)
    [reader] = requests.get(f"{site.dashboard}api/readers").json()["readers"]
    expect(page.locator("#readers tbody th")).to_have_text(reader["reader"])
    for _ in ("the overview", "the feed's page"):
        expect(page.locator("main :is(img, script, b, [onclick], [onerror])")).to_have_count(0)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= PHONE["width"]
        if link := page.get_by_role("link", name=MARKUP).all():
            link[0].click()
        expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)


def test_paging_and_a_refresh_keep_the_focus(page: Page, site: Site) -> None:
    for number in range(23):
        site.poll(f"/feed/{number}")
    visit(page, site.dashboard)
    forward = page.get_by_role("button", name="Next")
    forward.press("Enter")
    expect(page.locator("#feeds")).to_contain_text("21 to 23 of 23 feeds")
    expect(forward).to_be_focused()
    site.poll("/feed/new")
    page.clock.fast_forward(REFRESH_MS)
    expect(page.locator("#feeds")).to_contain_text("21 to 24 of 24 feeds")
    expect(forward).to_be_focused()
    page.get_by_role("searchbox").fill("no such thing")
    expect(page.locator("#feeds")).to_contain_text("No feed has “no such thing”")


def test_an_idle_proxy_and_a_stopped_one_say_so(page: Page, site: Site, complaints: list[str]) -> None:
    visit(page, site.dashboard)
    for words in ("No feed was asked for", "Nothing to suggest", "No feed has been seen", "No reader", "No origin"):
        expect(page.locator("main")).to_contain_text(words)
    site.proxy.kill()
    page.clock.fast_forward(REFRESH_MS)
    expect(page.get_by_role("alert")).to_contain_text(["does not answer. These figures are from before."] * 5)
    site.proxy.start()
    page.clock.fast_forward(REFRESH_MS)
    expect(page.get_by_role("alert")).to_have_count(0)
    complaints[:] = [it for it in complaints if "ERR_CONNECTION" not in it]


def test_a_link_to_an_unknown_feed_shows_the_error(page: Page, site: Site, complaints: list[str]) -> None:
    page.goto(f"{site.dashboard}#feed/unknown")
    expect(page.get_by_role("alert")).to_contain_text(
        requests.get(f"{site.dashboard}api/feeds/unknown").json()["error"]
    )
    page.get_by_role("link", name="All feeds").click()
    expect(page.locator("#feeds")).to_be_focused()
    complaints[:] = [it for it in complaints if "status of 4" not in it]


def test_it_works_under_a_path_prefix(page: Page, demo: str) -> None:
    page.route("**/*", lambda route: route.abort())
    page.route("**/stats/**", lambda it: it.fulfill(response=it.fetch(url=it.request.url.replace("/stats/", "/"))))
    visit(page, f"{demo}stats/")
    expect(page.locator("#feeds tbody tr")).to_have_count(6)
