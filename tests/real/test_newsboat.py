"""Where Newsboat and libcurl lose items or bring them back."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import format_datetime
from pathlib import Path

import pytest
from harness import Origin, Proxy, serving
from readers.answers import ACCESS_LOG, PATH, Answers
from readers.blog import Blog, guid, stored
from readers.drivers import Newsboat


@pytest.fixture
def origin() -> Iterator[Origin]:
    with serving() as origin:
        yield origin


def subscribed(folder: Path, url: str, answers: Answers | None = None) -> Newsboat:
    """Two polls in, when it has validators."""
    newsboat = Newsboat(folder, url + PATH)
    for _ in range(2):
        if answers:
            answers.to(newsboat)
        else:
            newsboat.poll()
    return newsboat


def test_two_versions_within_a_second_lose_nothing(origin: Origin, tmp_path: Path) -> None:
    blog = Blog(origin)
    origin.headers["Last-Modified"] = "Fri, 01 Mar 2024 12:00:00 GMT"
    blog.publish(1)
    with Proxy(tmp_path, origin.url, top=ACCESS_LOG) as proxy:
        answers = Answers(proxy)
        direct, proxied = subscribed(tmp_path / "direct", origin.url), subscribed(tmp_path / "ours", proxy.url, answers)
        collisions = 0
        for post in range(2, 8):
            blog.publish(post)
            date = proxied.last_modified()
            collisions += int(time.time()) <= date
            assert answers.to(proxied) == 226
            assert proxied.last_modified() > date
            assert proxied.items() == stored(*range(1, post + 1))
        assert collisions, "no version fell in the same second as the one before"

        # The origin's date didn't rise, so libcurl drops its answer.
        direct.poll()
        assert direct.items() == stored(1)


# Newsboat 2.21 wraps 2041 round to 1904, so only 2037 comes back as a future date.
@pytest.mark.parametrize("year", [2037, 2041])
def test_a_future_date_inherited_from_the_origin_loses_nothing(year: int, origin: Origin, tmp_path: Path) -> None:
    blog = Blog(origin)
    future = datetime(year, 1, 1, tzinfo=UTC)
    origin.headers["Last-Modified"] = format_datetime(future, usegmt=True)
    blog.publish(1, 2)
    direct = subscribed(tmp_path / "direct", origin.url)
    with serving() as old_site:
        old_site.headers, old_site.body = origin.headers, origin.body
        moved = subscribed(tmp_path / "moved", old_site.url)
    assert moved.last_modified() % 2**32 == future.timestamp()

    # The proxy takes over the address that the reader knows.
    with Proxy(tmp_path, origin.url, top=ACCESS_LOG, port=old_site.server.server_port) as proxy:
        answers = Answers(proxy)
        for post, status in [(3, 200), (4, 226), (5, 226)]:
            blog.publish(post)
            assert answers.to(moved) == status
            assert moved.items() == stored(*range(1, post + 1))
        assert answers.to(moved) == 304

    if direct.last_modified() > time.time():
        direct.poll()
        assert direct.items() == stored(1, 2)


@pytest.mark.parametrize(
    ("settings", "status", "comes_back"), [("", 226, False), ("deltas = false", 200, True)], ids=["delta", "whole"]
)
def test_a_deleted_article_comes_back_only_if_a_whole_feed_follows_a_delta(
    settings: str, status: int, comes_back: bool, origin: Origin, tmp_path: Path
) -> None:
    blog = Blog(origin)
    blog.publish(1, 2, 3)
    with Proxy(tmp_path, origin.url, top=ACCESS_LOG) as proxy:
        answers = Answers(proxy)
        direct, proxied = subscribed(tmp_path / "direct", origin.url), subscribed(tmp_path / "ours", proxy.url, answers)
        direct.delete(guid(2))
        proxied.delete(guid(2))
        blog.publish(4)
        direct.poll()
        assert answers.to(proxied) == 226
        assert proxied.items() == direct.items() == stored(1, 3, 4)

    with Proxy(tmp_path, origin.url, f'refresh = "0s"\n{settings}', top=ACCESS_LOG, port=proxy.port):
        blog.publish(5)
        direct.poll()
        assert answers.to(proxied) == status
        assert direct.items() == stored(1, 3, 4, 5)
        assert proxied.items() == (stored(1, 2, 3, 4, 5) if comes_back else direct.items())
