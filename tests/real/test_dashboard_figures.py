"""The dashboard's figures, against a count of requests and bytes at the socket."""

import csv
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from dashboard import BLOG, SHOP, Exchange, Site, cost, costs, figure, headline, refresh_until, settle, visit
from harness import Clock
from playwright.sync_api import Locator, Page, expect
from waiting import until


def browse(site: Site) -> None:
    """Two hosts, one named like the end of the other, with feeds, pages and errors."""
    for host, path, agent, times in [
        (BLOG, "/feed", "Alpha", 4),
        (BLOG, "/feed", "Beta", 2),
        (BLOG, "/comments/feed", "Alpha", 3),
        (SHOP, "/feed", "Beta", 5),
        (BLOG, "/about", "Gamma", 7),
        (SHOP, "/missing", "Gamma", 2),
        (SHOP, "/broken", "Gamma", 3),
    ]:
        for _ in range(times):
            site.get(path, host, agent)


@pytest.fixture
def site(tmp_path: Path) -> Iterator[Site]:
    with Site(tmp_path) as site:
        browse(site)
        yield site


def costs_by(exchanges: list[Exchange], name: Callable[[Exchange], str]) -> dict[str, tuple[int, int]]:
    return {group: cost(it for it in exchanges if name(it) == group) for group in map(name, exchanges)}


def assert_feed_figures(page: Page, polls: list[Exchange]) -> None:
    assert headline(page) == cost(polls)
    assert costs(page, "Hosts") == costs_by(polls, lambda it: it.host)
    assert costs(page, "Readers") == costs_by(polls, lambda it: it.agent)
    polled = {name: shown for name, shown in costs(page, "Feeds").items() if shown != (0, 0)}
    assert polled == costs_by(polls, lambda it: it.host + it.path)
    for table in ("Hosts", "Feeds", "Readers", "Answer for a feed", "Status for a feed"):
        assert list(costs(page, table, "tfoot").values()) == [cost(polls)], table


def downloaded(page: Page, link: Locator) -> list[dict[str, str]]:
    with page.expect_download() as download:
        link.click()
    return list(csv.DictReader(download.value.path().read_text().splitlines()))


def test_feeds_and_pages_are_counted_apart_and_every_table_adds_up(page: Page, site: Site) -> None:
    visit(page, site.dashboard)
    assert_feed_figures(page, site.polls)
    assert headline(page, "Sent for the rest", "Other requests") == cost(site.visits)
    expect(figure(page, "Server errors (5xx)")).to_have_text("3")
    expect(figure(page, "Client errors (4xx)")).to_have_text("2")
    by_class = costs_by(site.visits, lambda it: str(it.status // 100))
    assert sorted(costs(page, "Other status").values()) == sorted(by_class.values())
    assert list(costs(page, "Other answer", "tfoot").values()) == [cost(site.visits)]
    expect(figure(page, "Origin requests spared")).to_have_text(str(len(site.polls) - site.origin.feed_requests))
    expect(page.locator("#traffic")).not_to_contain_text("below zero")


def test_the_chart_adds_up_to_the_figures_above_it(page: Page, site: Site) -> None:
    visit(page, site.dashboard)
    rows = page.locator(".chart tbody tr").all()
    bars = [[int(cell.get_attribute("value") or "") for cell in row.locator("data").all()] for row in rows]
    sent, *saved, alone = (sum(column) for column in zip(*bars, strict=True))
    assert sent == cost(site.polls)[0] == alone - sum(saved) < alone
    expect(figure(page, "Saved")).to_have_text(f"{1 - sent / alone:.0%}")


def test_every_table_and_page_follows_the_period(page: Page, tmp_path: Path) -> None:
    site = Site(tmp_path)
    clock = Clock(site.proxy)
    with site:
        browse(site)
        earlier = len(site.polls)
        clock.advance(3 * 3600)
        for host, path, agent in [(BLOG, "/feed", "Alpha"), (SHOP, "/feed", "Delta"), (SHOP, "/feed", "Delta")]:
            site.get(path, host, agent)
        visit(page, site.dashboard)
        for period, polls in [("Day", site.polls), ("Hour", site.polls[earlier:])]:
            page.get_by_label(period, exact=True).check()
            settle(page)
            assert_feed_figures(page, polls)
            covered = [
                page.locator(f"#{it} .note").first.inner_text() for it in ("traffic", "hosts", "feeds", "readers")
            ]
            assert len({text.split(" to ")[0] for text in covered}) == 1, covered
            assert {"nothing earlier was counted" in text for text in covered} == {period == "Day"}
        expect(page.locator("#site")).to_contain_text("Nothing else was asked for")

        page.locator("#hosts").get_by_role("link", name=SHOP).click()
        settle(page)
        assert headline(page) == cost(site.polls[-2:])
        page.get_by_role("link", name="News from").click()
        settle(page)
        assert headline(page, requests="Requests") == cost(site.polls[-2:])


def test_more_requests_at_the_origin_than_at_the_proxy_are_explained(page: Page, tmp_path: Path) -> None:
    with Site(tmp_path) as site:
        site.get(headers='If-None-Match: "from-before-deltafeed"\r\n')
        visit(page, site.dashboard)
        refresh_until(page, page.get_by_text("the origins got 1 request more than readers made"))
        expect(figure(page, "Origin requests spared")).to_have_text("-1")
        # The reader's own request, and then the proxy's fetch.
        until(lambda: site.origin.feed_requests == 2)


def test_the_csv_follows_the_search_the_sort_and_the_period(page: Page, site: Site) -> None:
    visit(page, f"{site.dashboard}?period=1h")
    page.get_by_label("Search feeds").fill("example/feed")
    expect(page.locator("#feeds tbody tr")).to_have_count(2)
    page.locator("#feeds").get_by_role("button", name="Sent").click()
    settle(page)
    link = page.get_by_label("Feeds as CSV")
    rows = [(it["address"], (int(it["sent"]), int(it["requests"]))) for it in downloaded(page, link)]
    assert rows == list(costs(page, "Feeds").items())
    assert [address for address, _ in rows] == [f"{SHOP}/feed", f"{BLOG}/feed"]

    page.get_by_label("Search hosts").fill("shop")
    expect(page.locator("#hosts tbody tr")).to_have_count(1)
    assert [it["host"] for it in downloaded(page, page.get_by_label("Hosts as CSV"))] == [SHOP]
    for name in ("Feeds", "Hosts", "Readers"):
        assert "period=1h" in (page.get_by_label(f"{name} as CSV").get_attribute("href") or "")


def test_a_hosts_page_has_its_own_figures_and_nothing_of_another_host(page: Page, site: Site) -> None:
    site.get(agent="Feedbin feed-id:1 - 40 subscribers")
    visit(page, f"{site.dashboard}?search=shop")
    page.locator("#hosts").get_by_role("link", name=BLOG, exact=True).click()
    settle(page)
    own = [it for it in site.polls if it.host == BLOG]
    expect(page.get_by_role("heading", level=1)).to_have_text(BLOG)
    assert headline(page) == cost(own)
    assert costs(page, "Feeds") == costs_by(own, lambda it: it.host + it.path)
    # Alpha and Beta follow one feed, Alpha the other too, and Feedbin reports 40.
    expect(figure(page, "Subscribers")).to_have_text("43")
    expect(page.locator("#host")).to_contain_text("42 on its most followed feed")

    [totals] = downloaded(page, page.get_by_role("link", name="Totals as CSV"))
    assert (int(totals["sent"]), int(totals["requests"]), totals["subscribers"]) == (*cost(own), "43")
    feeds = downloaded(page, page.get_by_role("link", name="Feeds as CSV").filter(visible=True))
    assert len(feeds) == 2
    typed = page.locator("input").evaluate_all("all => all.map((it) => it.value)")
    assert "shop" not in page.content() + page.url + json.dumps([feeds, typed])

    page.emulate_media(media="print", color_scheme="dark")
    expect(page.locator("nav, #bar, input, .downloads").filter(visible=True)).to_have_count(0)
    expect(page.locator("html")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_host_without_feeds_says_so(page: Page, site: Site, forgiven: list[str]) -> None:
    visit(page, f"{site.dashboard}?host=log.example")
    expect(page.locator("#host")).to_contain_text("No feed of this host has been seen")
    expect(page.get_by_role("alert")).to_have_count(0)
    forgiven.append("status of 404")
