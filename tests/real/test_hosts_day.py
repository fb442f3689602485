"""A host's day, with the manual's files: one WordPress customer comes, breaks, takes a post down, and goes."""

import json
import math
import os
import re
import signal
import ssl
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
import waiting
from harness import BINARY, ROOT, Proxy, serving
from manual import example
from pebble import free_ports, pebble
from playwright.sync_api import Page, expect
from prometheus import RULES, Prometheus, board_queries, prometheus
from wire import HOST, Client, delta_reader
from wordpress import WordPress, short_folder

TOKEN = "the-admin-token-of-this-host"
DEBUG = {"Deltafeed-Debug": "1"}
NEIGHBOUR = {"Host": "neighbour.example"}
LATE = "dns-not-moved.example"
FEEDS = ["/feed/", "/feed/atom/", "/feed/rdf/", "/category/uncategorized/feed/"]


def until(condition: Callable[[], object], what: str) -> None:
    """An alert takes a minute to fire."""
    waiting.until(condition, 150, what)


class Host(Proxy):
    """The proxy on the main file of docs/hosting.md, with Pebble for its authority and Prometheus watching."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        plain, self.secure, self.admin = free_ports(3)
        super().__init__(folder, "", port=plain)
        self.authority = stack.enter_context(pebble(folder, plain, self.secure))
        changes = {"/var/lib/deltafeed": str(folder), ":8081": f":{self.admin}"}
        main = example("hosting", "The main file", changes)
        main = re.sub(r'(?m)^listen = .*:80"\]?$', f'listen = "127.0.0.1:{plain}"', main)
        main = re.sub(
            r'(?m)^listen = .*:443"\]?$', f'listen = "127.0.0.1:{self.secure}"\n{self.authority.config}', main
        )
        self.config.write_text(main)
        (folder / "admin-token").write_text(f"{TOKEN}\n")
        self.sites = folder / "sites"
        self.sites.mkdir()
        self.log.touch()
        stack.enter_context(self)
        self.prometheus: Prometheus = stack.enter_context(prometheus(folder / "prometheus", self.admin, TOKEN))

    def options(self) -> list[str]:
        return ["--config", str(self.config)]

    def api(self, route: str) -> dict[str, Any]:
        answer = Client(self.admin).get(f"/api/{route}", {"Authorization": f"Bearer {TOKEN}"})
        assert answer.status == 200, answer.text
        return json.loads(answer.text)

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([BINARY, *arguments, *self.options()], capture_output=True, text=True, check=False)

    def reload(self) -> None:
        def attempts() -> int:
            return len(re.findall("reloaded the configuration|configuration is refused", self.log.read_text()))

        before = attempts()
        os.kill(self.process.pid, signal.SIGHUP)
        until(lambda: attempts() > before, "the reload ends")

    def alerts(self, name: str, state: str | None = None) -> list[dict[str, str]]:
        return [alert for alert in self.prometheus.alerts(state) if alert["alertname"] == name]

    def show(self, page: Page) -> None:
        page.context.set_extra_http_headers({"Authorization": f"Bearer {TOKEN}"})
        page.goto(f"http://127.0.0.1:{self.admin}/")


class Customer:
    """A WordPress under Apache, which can be stopped."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.blog = WordPress(stack.enter_context(short_folder()))
        stack.enter_context(self.blog.started(f"https://{HOST}"))
        self.blog.configure(example("wordpress", "HTTPS and the client's address"))
        self.folder, [self.port] = folder, free_ports(1)
        self.origin = f"http://127.0.0.1:{self.port}"
        self.apache = stack.enter_context(ExitStack())
        self.start()

    def start(self) -> None:
        self.apache.enter_context(self.blog.under_apache(self.folder, {self.port: self.folder / "apache-access.log"}))


@pytest.fixture
def stack() -> Iterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


def test_a_hosts_day(tmp_path: Path, stack: ExitStack, page: Page) -> None:
    host, customer = Host(tmp_path, stack), Customer(tmp_path, stack)
    neighbour = stack.enter_context(serving())
    neighbour.body = b"<rss version='2.0'><channel><title>Neighbour</title><item><guid>1</guid></item></channel></rss>"
    (host.sites / "neighbour.toml").write_text(f'[[upstream]]\nurl = "{neighbour.url}"\nhosts = ["neighbour.example"]')

    a_mistyped_file_is_refused(host)
    visitor = the_customer_is_added(host, customer, page)
    the_origin_breaks_and_is_mended(host, customer, visitor, page)
    a_post_is_taken_down(host, customer, visitor)
    the_board_and_the_manual_fit_the_metrics(host)
    the_customer_is_removed(host, customer, visitor, page)


def a_mistyped_file_is_refused(host: Host) -> None:
    (host.sites / "typo.toml").write_text('[[upstream]]\nulr = "http://127.0.0.1:1"\n')
    host.reload()
    assert "typo.toml" in host.api("status")["reload"]["error"]
    until(lambda: host.alerts("DeltafeedReloadRefused"), "Prometheus sees the refusal")
    (host.sites / "typo.toml").unlink()


def the_customer_is_added(host: Host, customer: Customer, page: Page) -> Client:
    assert Client(host.port).get("/").status == 421
    site = example("hosting", "Adding a customer", {"http://10.0.0.5:8080": customer.origin})
    (host.sites / f"{HOST}.toml").write_text(f'{site}refresh = "1s"\nstale_wait = "30s"\n')
    host.authority.misdirect(LATE)
    (host.sites / "late.toml").write_text(f'[[upstream]]\nurl = "{customer.origin}"\nhosts = ["{LATE}"]\nacme = true')
    assert host.run("check").returncode == 0
    host.reload()

    def certificate(name: str) -> dict[str, Any]:
        return host.api(f"certificates?host={name}")["certificates"][0]

    until(lambda: certificate(HOST)["state"] == "valid" and certificate(LATE)["error"], "the authority has answered")
    visitor = Client(host.secure, host.authority.root)
    assert "Hello world" in visitor.get("/").text
    assert Client(host.port).get("/feed/").status == 301
    assert all(visitor.get(feed).status == 200 for feed in FEEDS)
    assert Client(host.port).get("/feed/", NEIGHBOUR).status == 200

    expiry = f'deltafeed_certificate_expiry_timestamp_seconds{{host="{HOST}"}}'
    until(lambda: host.prometheus.values(expiry) == [certificate(HOST)["not_after"]], "Prometheus has the expiry")
    until(lambda: not host.alerts("DeltafeedReloadRefused"), "the refusal is over")
    until(lambda: LATE in [alert["host"] for alert in host.alerts("DeltafeedCertificateInvalid")], "one is missing")
    host.show(page)
    expect(page.locator("#certificates")).to_contain_text(HOST)
    expect(page.locator("#certificates")).to_contain_text("connection refused")
    expect(page.locator("#origins")).to_contain_text("No origin is in trouble")
    return visitor


def the_origin_breaks_and_is_mended(host: Host, customer: Customer, visitor: Client, page: Page) -> None:
    reader = delta_reader(visitor, "/feed/")
    reader.poll()
    customer.apache.close()

    def is_firing() -> bool:
        assert (visitor.get("/").status, reader.poll().status) == (502, 304)
        assert Client(host.port).get("/feed/", NEIGHBOUR).status == 200
        return bool(host.alerts("DeltafeedOriginDown", "firing"))

    until(is_firing, "the alert fires")
    [alert] = host.prometheus.alerts("firing")
    assert alert["summary"] == f"The origin of {HOST}, {customer.origin}, fails or refuses its feeds"
    stale = visitor.get("/feed/", DEBUG)
    assert stale.titles == ["Hello world!"]
    assert stale.headers["Cache-Status"].endswith('detail="whole not_asked stale failing no_response"')
    assert Client(host.admin).get("/readyz").status == 200
    host.show(page)
    for words in [customer.origin, HOST, "Connection refused"]:
        expect(page.locator("#origins")).to_contain_text(words)
    expect(page.locator("#origins")).not_to_contain_text("neighbour")

    customer.blog.publish("Written during the outage", post_name="regretted")
    customer.start()
    until(lambda: not host.alerts("DeltafeedOriginDown"), "the alert ends without any visitor")
    until(lambda: reader.news() == (226, ["Written during the outage"]), "the reader has the new post")
    until(lambda: all("regretted" in visitor.get(feed).text for feed in FEEDS), "every feed has it")
    host.show(page)
    expect(page.locator("#origins")).to_contain_text("No origin is in trouble")


def a_post_is_taken_down(host: Host, customer: Customer, visitor: Client) -> None:
    customer.blog.run("eval", "wp_trash_post(get_page_by_path('regretted', OBJECT, 'post')->ID);")
    erased = host.run("purge", HOST, "--erase-item", f"https://{HOST}/regretted/")
    assert erased.returncode == 0, erased.stderr
    assert sorted(erased.stdout.split("\n", 1)[1].split()) == sorted(f"https://{HOST}{feed}" for feed in FEEDS)
    for feed in FEEDS:
        served = visitor.get(feed).text
        assert "Hello world" in served and "regretted" not in served, feed


def the_board_and_the_manual_fit_the_metrics(host: Host) -> None:
    for query in board_queries():
        assert any(map(math.isfinite, host.prometheus.values(query))), query
    scraped = host.prometheus.names("deltafeed_")
    assert set(re.findall(r"deltafeed_\w+", RULES)) <= scraped
    manual = (ROOT / "docs" / "alerts.md").read_text()
    names = {re.sub("^deltafeed_|_(bucket|sum|count)$", "", name) for name in scraped}
    assert [name for name in names if f"`{name}`" not in manual] == []
    assert host.prometheus.values("min_over_time(up[1h])") == [1]


def the_customer_is_removed(host: Host, customer: Customer, visitor: Client, page: Page) -> None:
    """It leaves with its server already off, and nothing of it may stay in trouble."""
    customer.apache.close()
    until(lambda: "stale" in visitor.get("/feed/", DEBUG).headers["Cache-Status"].split("detail")[1], "a fetch fails")
    until(lambda: host.alerts("DeltafeedOriginDown"), "the alert is pending")
    (host.sites / f"{HOST}.toml").unlink()
    (host.sites / "late.toml").unlink()
    host.reload()

    assert Client(host.port).get("/feed/").status == 421
    with pytest.raises(ssl.SSLError):
        visitor.get("/feed/")
    assert Client(host.port).get("/feed/", NEIGHBOUR).status == 200
    assert (host.api("origins"), host.api("certificates")) == ({"origins": []}, {"certificates": []})
    until(lambda: not host.prometheus.alerts(), "no alert is left")
    host.show(page)
    expect(page.locator("#origins")).to_contain_text("No origin is in trouble")
    assert TOKEN not in host.log.read_text()
