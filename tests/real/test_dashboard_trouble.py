"""The dashboard puts trouble first, and never says that all is well when it could not check."""

import re
import shlex
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
import requests
from dashboard import BLOG, REFRESH_MS, Site, cost, headline, refresh_until, settle, visit
from harness import Clock
from pebble import free_ports
from playwright.sync_api import Page, expect

TOKEN = "correct-horse-battery"
ALL_WELL = "No origin is in trouble"


@pytest.fixture
def site(tmp_path: Path) -> Iterator[Site]:
    with Site(tmp_path, f'hosts = ["{BLOG}"]\nrefresh = "0s"') as site:
        yield site


def test_an_origin_that_never_answered_comes_first_until_it_is_removed(
    page: Page, site: Site, forgiven: list[str]
) -> None:
    dead = f"http://127.0.0.1:{free_ports(1)[0]}"
    site.proxy.write_config(f'[[upstream]]\nurl = "{dead}"\nhosts = ["new.example"]\n')
    site.reload()
    visit(page, site.dashboard)
    refresh_until(page, page.locator("#reload").get_by_text("Reloaded"))
    assert [site.get(host="new.example") for _ in range(3)] == [502] * 3
    page.reload()
    origins = page.locator("#origins")
    expect(origins).to_contain_text(re.compile(f"{dead}.*refused.*new.example", re.IGNORECASE))
    expect(origins).to_contain_text("1 origin in trouble, 1 down")
    expect(origins).to_be_in_viewport(ratio=1)
    expect(page.get_by_text(ALL_WELL)).to_have_count(0)

    origins.get_by_role("link", name="new.example").click()
    expect(page.locator("#host")).to_contain_text("The server behind this host has been in trouble")
    expect(page.locator("#host")).to_contain_text("No feed of this host has been seen")
    assert dead not in page.content()
    page.go_back()
    site.proxy.write_config()
    site.reload()
    refresh_until(page, page.get_by_text(ALL_WELL))
    forgiven.append("status of 404")


def test_a_feeds_page_says_what_its_readers_really_get(page: Page, tmp_path: Path) -> None:
    site = Site(tmp_path, 'refresh = "0s"\nstale_if_error = "1h"')
    clock = Clock(site.proxy)
    with site:
        site.get()
        visit(page, site.dashboard)
        page.get_by_role("link", name="News from").click()
        verdict = page.locator("#readers-get")
        expect(verdict).to_contain_text("the current version")

        site.origin.stop()
        assert site.get() == 200
        refresh_until(page, verdict.get_by_text("the last good version"))
        clock.advance(2 * 3600)
        assert site.get() == 502
        refresh_until(page, verdict.get_by_text("502"))
        expect(page.locator("main")).not_to_contain_text("last good version")

        page.get_by_role("link", name="All feeds").click()
        expect(page.locator("#origins")).to_contain_text("1 of 1 feed failing")
        expect(page.locator("#traffic")).to_contain_text("1 got a 5xx")
        assert headline(page) == cost(site.polls)


def test_a_refused_reload_shows_with_its_cause_until_one_is_accepted(page: Page, site: Site) -> None:
    visit(page, site.dashboard)
    site.proxy.write_config('colour = "<b>red</b>"\n')
    site.reload()
    check = page.locator("#reload")
    refresh_until(page, check.get_by_text("was refused"))
    expect(check).to_contain_text("colour")
    expect(check.locator("b")).to_have_count(0)
    site.proxy.write_config()
    site.reload()
    refresh_until(page, check.get_by_text("Reloaded"))


def test_a_failing_store_shows(page: Page, site: Site, tmp_path: Path) -> None:
    site.get()
    visit(page, site.dashboard)
    expect(page.locator("#store")).to_contain_text("Working")
    with closing(sqlite3.connect(tmp_path / "deltafeed.db", isolation_level=None)) as store:
        store.execute("CREATE TRIGGER jam BEFORE INSERT ON feed BEGIN SELECT RAISE(FAIL, 'jammed'); END")
    site.get("/another/feed")
    refresh_until(page, page.locator("#store").get_by_text("The store is failing"))
    expect(page.locator("#store")).to_contain_text("jammed")


@pytest.mark.parametrize(("route", "checks"), [("origins", 1), ("certificates", 1), ("status", 2)])
def test_a_check_that_fails_takes_back_its_good_news(
    page: Page, site: Site, forgiven: list[str], route: str, checks: int
) -> None:
    visit(page, site.dashboard)
    good_news = page.locator("#alarm .fine").filter(visible=True)
    expect(good_news).to_have_count(4)
    page.route(f"**/api/{route}", lambda it: it.fulfill(status=503, json={"error": "the disk doesn't answer"}))
    refresh_until(page, page.locator("#alarm").get_by_text("Cannot check this: the disk doesn't answer"))
    expect(good_news).to_have_count(4 - checks)
    forgiven.append("status of 503")


def test_one_route_that_hangs_marks_its_own_figures_as_old(page: Page, site: Site) -> None:
    visit(page, site.dashboard)
    page.route("**/api/summary?*", lambda _: None)
    refresh_until(page, page.locator("#traffic").get_by_text("Old figures"))


def test_a_hung_proxy_shows_within_seconds_and_so_does_its_recovery(page: Page, site: Site) -> None:
    site.get()
    visit(page, site.dashboard)
    banner, old = page.locator("#silence"), page.get_by_text("Old figures").filter(visible=True)
    page.clock.pause_at(page.evaluate("() => Date.now() / 1000 + 20"))
    expect(banner).to_be_hidden()
    expect(old).to_have_count(0)
    with site.hung():
        page.clock.run_for(3000)
        # An answer that was on its way when the proxy stopped can start the count again.
        page.wait_for_timeout(500)
        page.clock.run_for(5000)
        expect(banner).to_contain_text("deltafeed does not answer")
        expect(banner).to_be_in_viewport()
        expect(old).to_have_count(page.locator("#overview .panel").count())
        expect(page.get_by_text(ALL_WELL)).to_be_hidden()
        assert headline(page) == cost(site.polls)
    # The page's clock still stands, so no timer brings this about.
    expect(banner).to_be_hidden()
    expect(old).to_have_count(0)
    expect(page.get_by_text(ALL_WELL)).to_be_visible()


def test_a_stopped_proxy_shows_and_so_does_its_restart(page: Page, site: Site) -> None:
    visit(page, site.dashboard)
    site.proxy.kill()
    expect(page.locator("#silence")).to_contain_text("deltafeed does not answer")
    page.clock.fast_forward(REFRESH_MS)
    page.get_by_label("Hour", exact=True).check()
    expect(page.locator("#traffic").get_by_role("alert")).to_contain_text("Cannot load this")
    expect(page.locator("#traffic .figures")).to_have_count(0)
    site.proxy.start()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator("#traffic .figures")).to_be_visible()


def test_a_fresh_install_shows_where_it_listens_and_a_line_that_works(page: Page, site: Site) -> None:
    visit(page, site.dashboard)
    server = page.locator("#server")
    for words in (site.proxy.url, f"{site.origin.url} for {BLOG}"):
        expect(server.get_by_text(words).first).to_be_in_viewport()
    for words in ("No feed was asked for", "Nothing to suggest", "No feed has been seen", "No reader", "No host"):
        expect(page.locator("main")).to_contain_text(words)

    command = shlex.split(server.locator("pre").inner_text())
    assert f"127.0.0.1:{site.proxy.port}" in " ".join(command)
    # With no variable that names a proxy, curl goes only where the line says.
    tried = subprocess.run(command, capture_output=True, text=True, check=True, env={"PATH": "/usr/bin"})
    assert tried.stdout.startswith("HTTP/1.1 200")
    refresh_until(page, page.get_by_role("link", name="News from"))
    expect(page.locator("#overview > #server")).to_have_count(1)


def answer_prompts(page: Page, passwords: list[str], urls: str) -> None:
    """Types each password at the browser's prompt, and then presses Cancel."""

    def answer(event: dict[str, str]) -> None:
        reply = {"response": "CancelAuth"}
        if passwords:
            reply = {"response": "ProvideCredentials", "username": "me", "password": passwords.pop(0)}
        devtools.send("Fetch.continueWithAuth", {"requestId": event["requestId"], "authChallengeResponse": reply})

    devtools = page.context.new_cdp_session(page)
    devtools.on(
        "Fetch.requestPaused", lambda it: devtools.send("Fetch.continueRequest", {"requestId": it["requestId"]})
    )
    devtools.on("Fetch.authRequired", answer)
    devtools.send("Fetch.enable", {"handleAuthRequests": True, "patterns": [{"urlPattern": urls}]})


def test_a_wrong_or_missing_token_gets_a_page_and_a_program_gets_json(
    page: Page, tmp_path: Path, forgiven: list[str]
) -> None:
    passwords: list[str] = []
    answer_prompts(page, passwords, "*/")
    with Site(tmp_path, admin=f'token = "{TOKEN}"') as site:
        page.goto(site.dashboard)
        for title, password in [("needs the admin token", "guess"), ("not the admin token", TOKEN)]:
            expect(page.get_by_role("heading")).to_contain_text(title)
            expect(page.locator("body")).to_contain_text("any user name, and the token as the password")
            expect(page.locator("body")).to_have_css("max-width", "576px")
            passwords.append(password)
            page.get_by_role("link", name="Sign in").click()
        expect(page.get_by_text(ALL_WELL)).to_be_visible()
        forgiven.append("status of 401")

        for path, accept in [("", "*/*"), ("api/summary", "text/html, */*"), ("metrics", "text/html, */*")]:
            refused = requests.get(site.dashboard + path, headers={"Accept": accept})
            assert refused.status_code == 401
            assert "needs the admin token" in refused.json()["error"]


def test_a_name_that_needs_a_token_gets_a_page_too(site: Site) -> None:
    refused = requests.get(site.dashboard, headers={"Host": "admin.example", "Accept": "text/html"})
    assert (refused.status_code, refused.headers["Content-Type"]) == (403, "text/html; charset=utf-8")
    assert "set <code>token</code>" in refused.text
    assert "admin.example" not in refused.text


def test_a_token_in_the_link_works_until_it_is_changed(page: Page, tmp_path: Path, forgiven: list[str]) -> None:
    with Site(tmp_path, admin=f'token = "{TOKEN}"') as site:
        site.get()
        visit(page, site.dashboard.replace("//", f"//me:{TOKEN}@"))
        page.get_by_label("Hour", exact=True).check()
        settle(page)
        assert headline(page) == cost(site.polls)
        answer_prompts(page, [], "*/api/*")
        site.proxy.config.write_text(site.proxy.config.read_text().replace(TOKEN, TOKEN[::-1]))
        site.reload()
        refresh_until(page, page.locator("#origins").get_by_text("the admin token was refused"))
        forgiven.append("status of 401")
