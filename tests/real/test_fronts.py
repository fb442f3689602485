"""Servers in front as they come, with no setting for deltafeed: deltas pass them, and no reader lacks an item."""

import random
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

import pytest
from fronts.recipes import ADD_VIA, nginx_cache, varnish_cache  # noqa: F401
from fronts.stock import CACHES, PLAIN, UNSEEN, Front
from harness import Clock, DefaultProxy, Proxy, serving
from readers.blog import Blog, stored
from readers.drivers import Newsboat
from webservers import free_port, nginx, varnish
from wire import GZIP, Client, Reader, delta_reader

TRUST = 'trusted_proxies = ["127.0.0.1"]'


def naive_nginx(
    folder: Path, port: int, proxy: int, extra: str = "", cache: str = "site"
) -> AbstractContextManager[None]:
    location = f"location / {{ proxy_pass http://127.0.0.1:{proxy}; proxy_cache {cache}; {extra} }}"
    server = f"server {{ listen 127.0.0.1:{port}; {location} }}"
    return nginx(folder, port, f"proxy_cache_path site keys_zone=site:1m; {server}")


def naive_varnish(folder: Path, port: int, proxy: int, extra: str = "") -> AbstractContextManager[None]:
    return varnish(folder, port, f'vcl 4.1; backend proxy {{ .host = "127.0.0.1"; .port = "{proxy}"; }} {extra}')


UNDETECTABLE_NGINX = partial(naive_nginx, extra="proxy_cache_revalidate on; proxy_http_version 1.1;")


def posts(*numbers: int) -> list[str]:
    return [f"Post {number}" for number in numbers]


@pytest.mark.parametrize("name", PLAIN)
def test_deltas_pass_a_front_that_does_not_cache(name: str, tmp_path: Path) -> None:
    with ExitStack() as stack:
        origin = stack.enter_context(serving())
        proxy = DefaultProxy(tmp_path, origin.url)
        clock = Clock(proxy)
        stack.enter_context(proxy)
        blog, client = Blog(origin), Client(free_port())
        stack.enter_context(PLAIN[name](tmp_path, client.port, proxy.port))

        def publish(*numbers: int) -> None:
            blog.publish(*numbers)
            clock.advance(3600)

        reader = delta_reader(client, "/feed")
        publish(1, 2, 3, 4, 5)
        assert reader.news() == (200, posts(5, 4, 3, 2, 1))
        assert reader.news() == (304, [])

        publish(6)
        # The first 226 through a front has the whole feed, since a cache might have sent that tag.
        assert reader.news() == (226, posts(6) if name in UNSEEN else posts(6, 5, 4, 3, 2))
        assert reader.news() == (304, [])
        publish(7)
        assert reader.news() == (226, posts(7))

        # Posts 8 and 9 cross the feed while neither of two readers looks.
        newcomer = delta_reader(client, "/feed")
        newcomer.poll()
        for post in range(8, 15):
            publish(post)
            assert client.get("/feed").content == origin.body
        assert reader.news() == newcomer.news() == (226, posts(*range(14, 7, -1)))


class LoggingNewsboat(Newsboat):
    def received(self) -> list[str]:
        """Polls, and gives the titles of the items in the response, from Newsboat's own log."""
        log = self.folder / "log"
        log.unlink(missing_ok=True)
        self.run("newsboat", "-u", "urls", "-c", "cache.db", "-C", "config", "-d", "log", "-l", "6", "-x", "reload")
        return re.findall(r"<title>(Post \d+)</title>", log.read_text())


@pytest.mark.parametrize("name", ["plain.caddy", "plain.nginx-debian", "plain.nginx-current"])
def test_newsboat_gets_a_one_post_delta_with_nothing_but_an_upstream(name: str, tmp_path: Path) -> None:
    port = free_port()
    with serving() as origin, DefaultProxy(tmp_path, origin.url) as proxy, PLAIN[name](tmp_path, port, proxy.port):
        origin.headers["Cache-Control"] = "max-age=1"
        blog, newsboat = Blog(origin), LoggingNewsboat(tmp_path / "newsboat", f"http://127.0.0.1:{port}/feed")
        blog.publish(1, 2, 3, 4, 5)
        assert newsboat.received() == posts(5, 4, 3, 2, 1)
        # Newsboat 2.21 keeps validators only from its second poll on.
        newsboat.poll()
        for post in (6, 7):
            blog.publish(post)
            time.sleep(1.1)
            received = newsboat.received()
        assert received == posts(7)
        assert newsboat.items() == stored(1, 2, 3, 4, 5, 6, 7)


SETTINGS = {
    "no setting": ("", ""),
    "trusted": (TRUST, ""),
    "deltas off": ("", "deltas = false"),
    "guard lifted": ("", "deltas_via_caches = true"),
}
REVALIDATING = "sub vcl_backend_response { set beresp.grace = 0s; set beresp.keep = 1h; }"
ALL_CACHES: dict[str, Front] = CACHES | {"varnish-with-via": partial(naive_varnish, extra=ADD_VIA + REVALIDATING)}
RISKY = [
    ("cache.nginx-current", "no setting"),
    ("cache.nginx-debian", "guard lifted"),
    ("cache.varnish", "guard lifted"),
]
SAFE = [(name, setting) for name in ALL_CACHES for setting in ("no setting", "trusted") if (name, setting) not in RISKY]
SAFE.append(("cache.nginx-current", "deltas off"))
# How many posts appear before each round of polls. In a round without any, caches revalidate what is current.
ROUNDS = [5, 1, 1, 0, 1, 1, 1, 0, 1, 1, 0, 1]

# For each cache and setting, the posts that each reader lacked right after a poll.
Gaps = dict[tuple[str, str], dict[str, set[str]]]


def audience(client: Client, target: str) -> list[tuple[str, int, Reader]]:
    """Each reader's name, and in every how manyth round it polls. None is so slow that a post scrolls past it."""
    return [
        *((f"deltas every {pace}", pace, delta_reader(client, target)) for pace in (4, 3, 2, 1)),
        ("deltas by date", 3, Reader(client, target, ("Last-Modified",), {"A-IM": "feed", **GZIP})),
        ("ETag", 2, Reader(client, target, ("ETag",), GZIP)),
        ("no validator", 1, Reader(client, target, (), GZIP)),
    ]


@pytest.fixture(scope="module")
def gaps(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gaps]:
    """Plays one story behind all caches at once, since most of it is waiting for their copies to expire."""
    with ExitStack() as stack:
        origin = stack.enter_context(serving())
        origin.headers["Cache-Control"] = "max-age=1"
        proxies = {
            name: stack.enter_context(
                Proxy(tmp_path_factory.mktemp("proxy"), origin.url, f'refresh = "0s"\n{own}', top)
            )
            for name, (top, own) in SETTINGS.items()
        }
        audiences = {}
        for name, setting in SAFE + RISKY:
            port = free_port()
            stack.enter_context(ALL_CACHES[name](tmp_path_factory.mktemp("cache"), port, proxies[setting].port))
            audiences[name, setting] = [audience(Client(port), f"/feed/{order}") for order in ("fixed", "shuffled")]

        blog, found = Blog(origin), {case: {} for case in audiences}
        for number, new in enumerate(ROUNDS):
            blog.publish(*range(len(blog.posts) + 1, len(blog.posts) + 1 + new))
            # Any request would renew a copy, so its end cannot be polled for. Caches count in whole seconds.
            time.sleep(2.1 if number else 0)
            for case, (fixed, shuffled) in audiences.items():
                # Whoever polls first makes the cache revalidate. In the fixed order, that is who lags most.
                for name, pace, reader in fixed + random.Random(number).sample(shuffled, len(shuffled)):
                    if number % pace == 0:
                        reader.poll()
                        if lacking := set(posts(*blog.posts)) - reader.seen:
                            found[case].setdefault(f"{name} at {reader.target}", set()).update(lacking)
        yield found


@pytest.mark.parametrize(("name", "setting"), SAFE)
def test_no_reader_lacks_an_item_behind_a_cache(gaps: Gaps, name: str, setting: str) -> None:
    assert gaps[name, setting] == {}


@pytest.mark.parametrize(("name", "setting"), RISKY)
def test_delta_readers_lack_items_where_the_manual_warns_of_it(gaps: Gaps, name: str, setting: str) -> None:
    """This also shows that the story can find a wrong delta."""
    assert gaps[name, setting]
    assert all(reader.startswith("deltas") for reader in gaps[name, setting])
