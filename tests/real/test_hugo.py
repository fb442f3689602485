"""A Hugo site, served by nginx, behind the proxy."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import Proxy
from subscriber import Subscriber, get, titles
from webservers import free_port, nginx


class Site:
    """Its feed is Hugo's built-in one."""

    def __init__(self, folder: Path, origin: str, url: str) -> None:
        self.folder = folder
        self.origin = origin
        self.url = url
        self.feed = f"{url}/index.xml"
        self.builds = 0
        (folder / "content").mkdir(parents=True)
        (folder / "layouts" / "_default").mkdir(parents=True)
        (folder / "layouts" / "_default" / "single.html").write_text("<h1>{{ .Title }}</h1>{{ .Content }}")
        (folder / "config.toml").write_text(f'baseURL = "{url}/"\ntitle = "Tides"\nrssLimit = 4\n')

    def write(self, day: int, text: str = "High water at noon.") -> None:
        post = f"---\ntitle: Day {day}\ndate: 2020-01-{day:02}\n---\n{text}\n"
        (self.folder / "content" / f"day-{day}.md").write_text(post)

    def build(self) -> None:
        subprocess.run(["hugo", "--quiet", "--cacheDir", str(self.folder / "cache")], cwd=self.folder, check=True)
        # nginx's validators count whole seconds, and these builds come faster than a real site's.
        self.builds += 1
        moment = 1_600_000_000 + 60 * self.builds
        os.utime(self.folder / "public" / "index.xml", (moment, moment))


@pytest.fixture
def site(tmp_path: Path) -> Iterator[Site]:
    port = free_port()
    origin = f"http://127.0.0.1:{port}"
    http = f"include /etc/nginx/mime.types; server {{ listen 127.0.0.1:{port}; root site/public; }}"
    with nginx(tmp_path, port, http), Proxy(tmp_path, origin) as proxy:
        site = Site(tmp_path / "site", origin, proxy.url)
        for day in range(1, 5):
            site.write(day)
        site.build()
        yield site


@pytest.mark.parametrize("path", ["/index.xml", "/sitemap.xml", "/day-1/"])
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
    assert reader.news() == (226, ["Day 5"])

    site.write(3, "Low water, after all.")
    site.build()
    delta = reader.poll()
    assert (delta.status_code, titles(delta)) == (226, ["Day 3"])
    assert "Low water" in delta.text


def test_a_late_reader_gets_what_scrolled_off_but_not_what_was_deleted(site: Site) -> None:
    reader = Subscriber(site.feed)
    reader.poll()
    for day in range(5, 11):
        site.write(day)
        site.build()
        assert f"Day {day}" in titles(get(site.feed))
    (site.folder / "content" / "day-9.md").unlink()
    site.build()

    assert reader.news() == (226, ["Day 10", "Day 8", "Day 7", "Day 6", "Day 5"])
