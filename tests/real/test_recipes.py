"""The recipes of docs/fronting.md, with the proxy.toml that goes with them."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from fronts.recipes import CACHE_RECIPES, PROXY_TOML, TLS_RECIPES
from harness import Clock, Origin, Proxy, serving
from readers.blog import Blog
from webservers import certificate, free_port, nginx
from wire import HOST, STRANGER, Client, Headers, Reader, delta_reader

FORGED = {"X-Forwarded-For": "192.0.2.1", "X-Forwarded-Host": "forged.example", "X-Forwarded-Proto": "ftp"}
FEED_PATHS = ["/feed", "/feed/", "/comments/feed/atom/", "/index.xml", "/posts.rss?page=2", "/a/b.atom"]
OTHER_PATHS = ["/", "/feedback/", "/index.xml.html"]


@dataclass
class Site:
    origin: Origin
    blog: Blog
    client: Client
    clock: Clock
    feeds_only: bool = False

    def publish(self, post: int) -> None:
        self.blog.publish(post)
        # A second version within one second would be held until the next.
        self.clock.advance(2)

    def senders(self) -> list[str]:
        """The addresses in the X-Forwarded-For that the origin last got."""
        return ", ".join(self.origin.last_request.get_all("X-Forwarded-For", [])).split(", ")


@contextmanager
def blog_behind_deltafeed(folder: Path, client: Client, feeds_only: bool = False) -> Iterator[tuple[Site, Proxy]]:
    with serving() as origin:
        proxy = Proxy(folder, origin.url, top=PROXY_TOML)
        site = Site(origin, Blog(origin), client, Clock(proxy), feeds_only)
        site.blog.publish(1, 2, 3)
        with proxy:
            yield site, proxy


@pytest.fixture(
    scope="module",
    params=[(name, scope) for name in TLS_RECIPES for scope in ("whole site", "feeds only")],
    ids="-".join,
)
def site(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    (name, scope), folder, port = request.param, tmp_path_factory.mktemp("recipe"), free_port()
    client, feeds_only = Client(port, certificate(folder), STRANGER), scope == "feeds only"
    with blog_behind_deltafeed(folder, client, feeds_only) as (site, proxy):
        own_port = site.origin.server.server_port if feeds_only else None
        with TLS_RECIPES[name](folder, port, proxy.port, own_port):
            yield site


@pytest.fixture(params=CACHE_RECIPES)
def cached(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Site]:
    port = free_port()
    with (
        blog_behind_deltafeed(tmp_path, Client(port, address=STRANGER)) as (site, proxy),
        CACHE_RECIPES[request.param](tmp_path, port, proxy.port),
    ):
        site.origin.headers["Cache-Control"] = "max-age=600"
        yield site


def assert_deltas_pass(site: Site) -> None:
    reader = delta_reader(site.client, "/feed")
    assert reader.news() == (200, ["Post 3", "Post 2", "Post 1"])
    site.publish(4)
    assert reader.news() == (226, ["Post 4", "Post 3", "Post 2", "Post 1"])
    site.publish(5)
    assert reader.news() == (226, ["Post 5"])
    assert reader.news() == (304, [])


def assert_nothing_forged_is_believed(site: Site, scheme: str) -> None:
    # A cookie makes it the client's own request that the origin gets.
    assert site.client.get("/feed", FORGED | {"Cookie": "member=1"}).content == site.origin.body
    got = site.origin.last_request
    assert [got.get_all(name) for name in ("Host", "X-Forwarded-Host")] == [[HOST], [HOST]]
    assert got.get_all("X-Forwarded-Proto") == [scheme]
    assert site.senders()[-2:] == [STRANGER, "127.0.0.1"]


def test_deltas_pass(site: Site) -> None:
    assert_deltas_pass(site)


def test_the_origin_learns_the_true_client_host_and_scheme(site: Site) -> None:
    assert_nothing_forged_is_believed(site, "https")


def test_only_feed_paths_go_through_deltafeed_if_the_recipe_says_so(site: Site) -> None:
    for path in FEED_PATHS + OTHER_PATHS:
        assert site.client.get(path, {"Cookie": "member=1"}).content == site.origin.body
        passes_by = site.feeds_only and path in OTHER_PATHS
        assert site.senders() == ([STRANGER] if passes_by else [STRANGER, "127.0.0.1"]), path


def test_a_cache_recipe_caches_for_plain_anonymous_readers_only(cached: Site) -> None:
    stored = cached.client.get("/feed").content
    assert_deltas_pass(cached)
    assert_nothing_forged_is_believed(cached, "http")
    assert cached.client.get("/feed", {"Authorization": "Bearer member"}).content == cached.origin.body
    assert cached.client.get("/feed").content == stored != cached.origin.body


@pytest.mark.parametrize(("target", "headers"), [("/feed", {"Cookie": "member=1"}), ("/feed?token=sesame", {})])
def test_private_feeds_keep_their_304s_behind_a_cache_recipe(cached: Site, target: str, headers: Headers) -> None:
    reader = Reader(cached.client, target, ("ETag",), headers)
    assert [reader.poll().status for _ in range(3)] == [200, 304, 304]


@pytest.mark.parametrize("top", [PROXY_TOML, PROXY_TOML[PROXY_TOML.index("[purge]") :]], ids=["trusted", "unlisted"])
def test_a_stranger_cannot_purge_through_an_nginx_that_sets_only_the_host(top: str, tmp_path: Path) -> None:
    port = free_port()
    with serving() as origin, Proxy(tmp_path, origin.url, 'refresh = "1h"', top) as proxy:
        location = f"location / {{ proxy_pass http://127.0.0.1:{proxy.port}; proxy_set_header Host $host; }}"
        with nginx(tmp_path, port, f"server {{ listen 127.0.0.1:{port}; {location} }}", "current"):
            blog, stranger = Blog(origin), Client(port, address=STRANGER)
            blog.publish(1)
            stranger.get("/feed")
            blog.publish(2)
            for headers in ({}, {"X-Forwarded-For": "127.0.0.1"}, {"X-Purge-Token": "a guess of some length"}):
                assert stranger.ask("PURGE", "/", headers).status == 403
                stranger.get("/purge/feed", headers)
                assert stranger.get("/feed").titles == ["Post 1"]

            token = {"X-Purge-Token": tomllib.loads(top)["purge"]["token"]}
            assert stranger.ask("PURGE", "/", token).status == 200
            assert stranger.get("/feed").titles == ["Post 2", "Post 1"]
