"""A Hugo site, served by nginx, behind the proxy."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import Proxy
from hugo import Hugo
from subscriber import Subscriber, get, titles
from webservers import free_port


class Site(Hugo):
    def __init__(self, folder: Path, origin: str, url: str) -> None:
        super().__init__(folder, url, window=4)
        self.origin = origin
        self.url = url
        self.feed = f"{url}/index.xml"


@pytest.fixture
def site(tmp_path: Path) -> Iterator[Site]:
    port = free_port()
    origin = f"http://127.0.0.1:{port}"
    with Proxy(tmp_path, origin) as proxy:
        site = Site(tmp_path / "site", origin, proxy.url)
        for week in range(1, 5):
            site.write(week)
        site.build()
        with site.under_nginx({port: tmp_path / "access.log"}):
            yield site


@pytest.mark.parametrize("path", ["/index.xml", "/sitemap.xml", "/posts/week-1/"])
def test_feed_and_pages_are_the_built_bytes(site: Site, path: str) -> None:
    built = get(site.origin + path).content
    for _ in ["met", "known"]:
        answer = get(site.url + path)
        assert (answer.status_code, answer.content) == (200, built)


def test_a_rebuild_with_no_change_is_a_304(site: Site) -> None:
    direct, reader = Subscriber(f"{site.origin}/index.xml"), Subscriber(site.feed)
    direct.poll()
    date = reader.poll().headers["Last-Modified"]
    site.build()

    assert direct.poll().status_code == 200
    assert reader.poll().status_code == 304
    assert get(site.feed, {"If-Modified-Since": date}).status_code == 304


def test_a_new_post_and_an_edit_come_as_deltas(site: Site) -> None:
    reader = Subscriber(site.feed)
    reader.poll()
    site.write(5)
    site.build()
    assert reader.news() == (226, ["Week 5"])

    site.write(3, "Low water, after all.")
    site.build()
    delta = reader.poll()
    assert (delta.status_code, titles(delta)) == (226, ["Week 3"])
    assert "Low water" in delta.text


def test_a_late_reader_gets_what_scrolled_off_but_not_what_was_deleted(site: Site) -> None:
    reader = Subscriber(site.feed)
    reader.poll()
    for week in range(5, 11):
        site.write(week)
        site.build()
        assert f"Week {week}" in titles(get(site.feed))
    site.source(9).unlink()
    site.build()

    assert reader.news() == (226, ["Week 10", "Week 8", "Week 7", "Week 6", "Week 5"])
