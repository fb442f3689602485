"""Each host's certificate in the dashboard."""

import re
import time
from pathlib import Path

from dashboard import BLOG, PHONE, SHOP, Site, refresh_until, settle, visit
from harness import Clock
from pebble import DAY, free_ports, pebble, self_signed
from playwright.sync_api import Page, expect

TLS = '[tls]\nlisten = "127.0.0.1:0"\nredirect = false\n'


def test_a_certificate_goes_from_valid_to_expiring_to_expired(page: Page, tmp_path: Path, forgiven: list[str]) -> None:
    self_signed(tmp_path / "key.pem", tmp_path / "chain.pem", f"DNS:{BLOG},DNS:*.{BLOG}")
    site = Site(tmp_path, top=f'{TLS}[[tls.certificate]]\nchain = "chain.pem"\nkey = "key.pem"')
    clock = Clock(site.proxy)
    with site:
        visit(page, site.dashboard)
        check, states = page.locator("#tls"), page.locator("#certificates tbody td:first-of-type")
        expect(check).to_contain_text("2 valid")
        expect(states).to_have_text(["Valid"] * 2)
        # It is made for two days.
        for hours, state in [(44, "Expiring"), (5, "Expired")]:
            clock.advance(hours * 3600)
            refresh_until(page, states.get_by_text(state))
            expect(check).to_contain_text("2 of 2 certificates in trouble")

        visit(page, f"{site.dashboard}?host={SHOP}")
        expect(page.locator("#host")).to_contain_text("Its certificate expired")
        expect(page.locator("#host")).to_contain_text("By replacing its file")
    # The host has no feed.
    forgiven.append("status of 404")


def test_a_failed_order_comes_first_with_the_authoritys_reason(page: Page, tmp_path: Path, forgiven: list[str]) -> None:
    # The authority looks for the proof at ports where nothing listens.
    with (
        pebble(tmp_path, *free_ports(2)) as ca,
        Site(tmp_path, top=f'{TLS}acme_hosts = ["{BLOG}"]\n{ca.config}') as site,
    ):
        visit(page, site.dashboard)
        check = page.locator("#tls")
        refresh_until(page, check.get_by_text("connection refused"))
        expect(check).to_contain_text(f"{BLOG}: It has no certificate.")
        expect(check).to_be_in_viewport(ratio=1)
        expect(page.locator("#certificates tbody")).to_contain_text(re.compile("Missing.*connection refused"))
        check.get_by_role("link", name=BLOG).click()
        expect(page.locator("#host")).to_contain_text("connection refused")
    # The host has no feed.
    forgiven.append("status of 404")


def test_ten_thousand_certificates_are_searched_sorted_and_paged(page: Page, tmp_path: Path) -> None:
    now = int(time.time())
    usual = {"source": "acme", "state": "valid", "issuer": "R13", "failures": 0, "error": None, "next_attempt": None}
    rows = [
        {**usual, "host": f"site-{number}.example", "not_after": now + 40 * DAY + number, "renewal": now + 20 * DAY}
        for number in range(10_000)
    ]
    reason = f"<b>too many</b> certificates for {'long' * 30}.example"
    rows[7000] |= {"failures": 2, "error": reason, "next_attempt": now + DAY}
    page.route("**/api/certificates", lambda it: it.fulfill(json={"certificates": rows}))
    page.set_viewport_size(PHONE)
    with Site(tmp_path) as site:
        visit(page, site.dashboard)
        expect(page.locator("#tls")).to_contain_text("1 of 10,000 certificates in trouble")
        section = page.locator("#certificates")
        first = section.locator("tbody tr").first
        expect(first).to_contain_text("site-7000.exampleNot renewing")
        expect(section.locator(".remark")).to_contain_text(f"2 orders failed: {reason}. The next try")
        assert page.evaluate("() => document.documentElement.scrollWidth") <= PHONE["width"]

        for _ in range(2):
            section.get_by_role("button", name="Expires").click()
        section.get_by_role("button", name="Next", exact=True).click()
        page.reload()
        settle(page)
        expect(section).to_contain_text("11 to 20 of 10,000 certificates")
        expect(first).to_contain_text("site-9989.example")
        page.get_by_label("Search certificates").fill("https://Site-4242.example/feed/")
        expect(section.locator("tbody th")).to_have_text(["site-4242.example"])
