"""The dashboard's choices live in its URL, and its figures are always those of the choices that it shows."""

from collections.abc import Iterator

import pytest
import requests
from dashboard import BLOG, PHONE, REFRESH_MS, Site, cost, costs, headline, settle, visit
from harness import Clock
from playwright.sync_api import Page, Route, expect

HOSTS = 23
SECRET = "/members/feed?key=9f86d081884c7d65"


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    """Each host's feed was polled three hours ago, and one feed again just now."""
    site = Site(tmp_path_factory.mktemp("site"))
    clock = Clock(site.proxy)
    with site:
        site.get(SECRET)
        for number in range(HOSTS):
            for _ in range(1 + number % 3):
                site.get(host=f"site-{number:02}.example", agent=f"Reader{number % 2}")
        clock.advance(3 * 3600)
        site.get(host="site-07.example")
        yield site


def shown(page: Page) -> list[object]:
    """The controls and the figures."""
    settle(page)
    return [
        page.locator("#period label:has(:checked)").inner_text(),
        page.locator("[type=search]").evaluate_all("all => all.map((it) => it.value)"),
        page.locator("[aria-sort]").evaluate_all("all => all.map((it) => it.textContent + it.ariaSort)"),
        headline(page),
        [list(costs(page, table).items()) for table in ("Hosts", "Feeds", "Readers")],
    ]


def test_back_forward_a_reload_and_a_pasted_link_show_the_same(page: Page, site: Site) -> None:
    def search() -> None:
        page.get_by_label("Search feeds").fill("site")
        page.wait_for_url("**search=site*")
        page.keyboard.type("-1")
        page.wait_for_url("**search=site-1*")

    visit(page, site.dashboard)
    history = [(page.url, shown(page))]
    for act in [
        page.locator("#feeds").get_by_role("button", name="Next").click,
        page.locator("#feeds").get_by_role("button", name="Feed").click,
        page.locator("#hosts").get_by_role("button", name="Next").click,
        search,
        page.locator("#readers").get_by_role("button", name="Sent").click,
        page.get_by_label("Hour", exact=True).check,
    ]:
        act()
        history.append((page.url, shown(page)))
        assert history[-1][1] != history[-2][1]

    for move, entries in [(page.go_back, history[-2::-1]), (page.go_forward, history[1:])]:
        for entry in entries:
            move()
            assert (page.url, shown(page)) == entry
    page.reload()
    assert shown(page) == history[-1][1]
    for url, expected in history[::3]:
        visit(page, url)
        assert shown(page) == expected


def test_back_from_another_page_shows_an_hours_figures_under_hour(page: Page, site: Site) -> None:
    visit(page, site.dashboard)
    page.get_by_label("Hour", exact=True).check()
    page.goto("about:blank")
    page.go_back()
    settle(page)
    expect(page.get_by_label("Hour", exact=True)).to_be_checked()
    assert headline(page) == cost(site.polls[-1:])


def test_a_slow_answer_neither_leaves_nor_brings_the_wrong_figures(page: Page, site: Site) -> None:
    visit(page, site.dashboard)
    held: list[Route] = []
    page.route("**/summary?period=1h", lambda route: held.append(route))
    with page.expect_request("**/summary?period=1h"):
        page.get_by_label("Hour", exact=True).check()
    expect(page.locator("#traffic .content")).to_have_css("opacity", "0")
    page.get_by_label("Day", exact=True).check()
    settle(page)
    held[0].fulfill(response=held[0].fetch())
    page.evaluate("() => fetch('healthz')")
    assert page.locator("#traffic .content").get_attribute("aria-busy") == "false"
    expect(page.locator("#traffic .content")).to_have_css("opacity", "1")
    assert headline(page) == cost(site.polls)


@pytest.mark.parametrize(
    ("pasted", "address"),
    [
        ("https://site-07.example/feed", "site-07.example/feed"),
        (" HTTP://Site-07.example:80/feed#top ", "site-07.example/feed"),
        (f"https://{BLOG}{SECRET}", f"{BLOG}/members/feed?key=*"),
    ],
)
def test_a_pasted_url_finds_its_feed_and_its_host(page: Page, site: Site, pasted: str, address: str) -> None:
    visit(page, site.dashboard)
    for table, wanted in [("Feeds", address), ("Hosts", address.split("/")[0])]:
        page.get_by_label(f"Search {table}").fill(pasted)
        expect(page.locator(f"#{table.lower()} tbody tr")).to_have_count(1)
        assert list(costs(page, table)) == [wanted]


@pytest.mark.parametrize("table", ["Feeds", "Hosts", "Readers"])
def test_the_keyboard_sorts_all_the_rows_either_way(page: Page, site: Site, table: str) -> None:
    visit(page, site.dashboard)
    section = page.locator(f"#{table.lower()}")
    button = section.get_by_role("button", name="Requests")
    ends = []
    for order in ("descending", "ascending"):
        button.press("Enter")
        settle(page)
        expect(section.locator(f'[aria-sort="{order}"]')).to_have_text("Requests")
        expect(section.locator("[aria-sort]")).to_have_count(1)
        expect(button).to_be_focused()
        counts = [requests for _, requests in costs(page, table).values()]
        assert counts == sorted(counts, reverse=order == "descending")
        ends.append(counts[0])
    assert ends[0] > ends[1]


def test_on_a_phone_the_cost_comes_first_and_needs_no_scrolling(page: Page, site: Site) -> None:
    page.set_viewport_size(PHONE)
    visit(page, site.dashboard)
    for table in ("hosts", "feeds", "readers"):
        title = page.locator(f"#{table} thead tr:last-child th").nth(1)
        expect(title).to_have_text("Sent")
        box = title.bounding_box()
        assert box
        assert box["x"] + box["width"] <= PHONE["width"]


def test_paging_and_a_refresh_keep_the_focus(page: Page, site: Site) -> None:
    visit(page, site.dashboard)
    forward = page.locator("#feeds").get_by_role("button", name="Next")
    forward.press("Enter")
    expect(page.locator("#feeds")).to_contain_text("21 to 24 of 24 feeds")
    expect(forward).to_be_focused()
    with page.expect_response("**/api/feeds?*"):
        page.clock.fast_forward(REFRESH_MS)
    expect(forward).to_be_focused()
    page.get_by_label("Search feeds").fill("no such thing")
    expect(page.locator("#feeds")).to_contain_text("No feed has “no such thing”")


def test_a_mangled_link_shows_what_it_can_and_names_the_rest(page: Page, site: Site, forgiven: list[str]) -> None:
    visit(page, f"{site.dashboard}?page=99&sort=constructor&order=up&hosts_page=-1")
    expect(page.locator("#feeds")).to_contain_text("21 to 24 of 24 feeds")
    expect(page.locator("#hosts")).to_contain_text("1 to 10 of 24 hosts")
    visit(page, f"{site.dashboard}?period=soon")
    expect(page.locator("#period :checked")).to_have_count(0)
    expect(page.locator("#traffic").get_by_role("alert")).to_contain_text('`period` is "soon"')
    forgiven.append("status of 400")


def test_a_link_to_a_feed_opens_it_or_shows_the_error(page: Page, site: Site, forgiven: list[str]) -> None:
    feed = requests.get(f"{site.dashboard}api/feeds").json()["feeds"][0]
    page.goto(f"{site.dashboard}#feed/{feed['id']}")
    expect(page.get_by_role("heading", level=1)).to_have_text(feed["title"])
    page.goto(f"{site.dashboard}#feed/unknown")
    expect(page.get_by_role("alert")).to_contain_text("no feed has this id")
    page.get_by_role("link", name="All feeds").click()
    expect(page.locator("#feeds")).to_be_focused()
    forgiven.append("status of 404")
