"""docs/wordpress.md as printed: WordPress under Apache, behind deltafeed's own HTTPS and behind each recipe."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from fronts.recipes import PROXY_TOML, TLS_RECIPES
from harness import Proxy
from manual import example
from webservers import certificate, free_port
from wire import HOST, STRANGER, Client, Reader
from wordpress import Author, WordPress, short_folder

URL = f"https://{HOST}"
WP_CONFIG = example("wordpress", "HTTPS and the client's address")


class PrintedProxy(Proxy):
    def write_config(self, more: str = "") -> None:
        self.config.write_text(self.rest)


@dataclass
class Site:
    wordpress: WordPress
    origin_port: int
    plain_port: int
    tls_port: int
    certificate: Path

    def browser(self) -> Client:
        return Client(self.tls_port, self.certificate, STRANGER)

    def configure(self, lines: str) -> None:
        self.wordpress.configure(f"define('TEST_PROXY', 'http://127.0.0.1:{self.plain_port}/');\n{lines}")


@pytest.fixture(scope="module")
def installed(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    folder = tmp_path_factory.mktemp("wordpress")
    with short_folder() as home, (wordpress := WordPress(home)).started(URL):
        site = Site(wordpress, free_port(), free_port(), free_port(), certificate(folder))
        plugin = example("wordpress", "Purging on publish", {":80/": f":{site.plain_port}/"})
        (wordpress.www / "wp-content" / "mu-plugins" / "deltafeed.php").write_text(plugin)
        with wordpress.under_apache(folder, {site.origin_port: folder / "access.log"}):
            yield site


@pytest.fixture
def site(installed: Site, tmp_path: Path) -> Iterator[Site]:
    ports = {80: installed.plain_port, 443: installed.tls_port}
    changes = {f'"0.0.0.0:{printed}", "[::]:{printed}"': f'"127.0.0.1:{port}"' for printed, port in ports.items()}
    changes |= {":9000": f":{installed.origin_port}", "/etc/ssl": str(installed.certificate.parent)}
    proxy = PrintedProxy(tmp_path, "")
    proxy.rest = example("wordpress", "WordPress", changes)
    installed.configure(WP_CONFIG)
    with proxy:
        yield installed


def log_in(browser: Client) -> Author:
    author = Author(browser)
    answer = author.log_in()
    assert (answer.status, answer.headers["Location"]) == (302, f"{URL}/wp-admin/")
    assert any("secure" in line.lower() for line in answer.headers.get_all("Set-Cookie", []))
    assert "<title>Posts " in browser.get("/wp-admin/edit.php").text
    return author


def address_of_a_comment(site: Site, browser: Client, headers: dict[str, str]) -> str:
    # WordPress refuses an address that has just commented.
    site.wordpress.run("eval", '$wpdb->query("delete from wp_comments");')
    form = {"comment_post_ID": "1", "author": "Ada", "email": "ada@example.invalid", "comment": "Well put."}
    assert browser.submit("/wp-comments-post.php", form, headers).status == 302
    return site.wordpress.run("eval", 'echo $wpdb->get_var("select comment_author_IP from wp_comments");')


def test_without_the_lines_the_login_loops_and_every_commenter_is_the_proxy(site: Site) -> None:
    site.configure("")
    answer = site.browser().get("/wp-login.php")
    assert (answer.status, answer.headers["Location"]) == (302, f"{URL}/wp-login.php")
    assert address_of_a_comment(site, site.browser(), {}) == "127.0.0.1"


def test_an_author_logs_in_over_https(site: Site) -> None:
    log_in(site.browser())


@pytest.mark.parametrize("headers", [{}, {"X-Forwarded-For": "192.0.2.1"}], ids=["honest", "forged"])
def test_a_comment_has_the_commenters_address(site: Site, headers: dict[str, str]) -> None:
    assert address_of_a_comment(site, site.browser(), headers) == STRANGER


def test_a_client_that_goes_round_the_proxy_is_not_believed(site: Site) -> None:
    direct = Client(site.origin_port, address=STRANGER)
    assert address_of_a_comment(site, direct, {"X-Forwarded-For": "192.0.2.1"}) == STRANGER


@pytest.mark.parametrize("name", TLS_RECIPES)
def test_the_lines_also_work_behind_a_recipe(installed: Site, name: str, tmp_path: Path) -> None:
    installed.configure(WP_CONFIG)
    port = free_port()
    visitor, author = (Client(port, pem, STRANGER) for pem in [certificate(tmp_path)] * 2)
    with (
        Proxy(tmp_path, f"http://127.0.0.1:{installed.origin_port}", "", PROXY_TOML, installed.plain_port) as proxy,
        TLS_RECIPES[name](tmp_path, port, proxy.port, None),
    ):
        log_in(author)
        assert address_of_a_comment(installed, visitor, {"X-Forwarded-For": "192.0.2.1"}) == STRANGER


def test_a_change_shows_in_the_feed_at_once(site: Site) -> None:
    author, reader = log_in(site.browser()), Reader(site.browser(), "/feed/", ("ETag",))

    def publish(title: str) -> str:
        return f"posts/{json.loads(author.save('posts', title=title, status='publish').text)['id']}"

    assert reader.news() == (200, ["Hello world!"])
    first = publish("Spring tide")
    assert reader.news() == (200, ["Spring tide", "Hello world!"])
    author.save(first, title="Neap tide", date="2021-01-01T12:00:00")
    assert reader.news() == (200, ["Neap tide", "Hello world!"])
    second = publish("Ebb")
    assert reader.news() == (200, ["Ebb", "Neap tide", "Hello world!"])

    # WordPress's own ETag stays as it is when an older post is trashed.
    assert author.send("DELETE", first, b"", {}).status == 200
    assert reader.news() == (200, ["Ebb", "Hello world!"])
    assert author.send("DELETE", f"{second}?force=true", b"", {}).status == 200
    assert reader.news() == (200, ["Hello world!"])

    assert "Quite so." not in reader.client.get("/comments/feed/").text
    assert author.save("comments", post="1", content="Quite so.").status == 201
    assert "Quite so." in reader.client.get("/comments/feed/").text
