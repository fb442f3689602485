"""Dropping deltafeed in makes nothing worse.

The same visitors, authors and readers go to Hugo under nginx and to WordPress under Apache, directly and through deltafeed,
behind each front. Statuses, redirects, bytes and the origin's work are compared.
"""

import json
import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pytest
from fronts.stock import CACHES, PLAIN, Front
from harness import Clock, DefaultProxy, Proxy
from hugo import Hugo, prose
from subscriber import get
from twins import Door, Twins, twins
from waiting import until
from webservers import free_port
from wire import GZIP, HOST, Answer, Client, Headers, Reader, delta_reader
from wordpress import Author, WordPress, short_folder

FRONTS: dict[str, Front | None] = {"no front": None, **PLAIN, **CACHES}
COOKIE = {"Cookie": "theme=dark"}
BROWSER = {"Accept-Encoding": "gzip, deflate, br"}
VISITORS = {"plain": {}, "gzip": GZIP, "cookie": COOKIE, "browser": BROWSER | COOKIE}
RANGE = {"Range": "bytes=100-199"}
HOUR = 3600
# The readers that docs/fronting.md says can get a 200 from these caches where they got a 304.
LOST_304S = {
    "cache.nginx": ["with a cookie", "with a token"],
    "cache-current.nginx": ["with a cookie", "with a token"],
    "cache.squid": ["with an ETag"],
}

Doors = tuple[Door, Door]


def two_doors(folder: Path) -> Doors:
    return Door(folder / "direct.log"), Door(folder / "through.log")


def weekly_site(folder: Path) -> Hugo:
    site = Hugo(folder / "site", f"http://{HOST}", window=10)
    for week in range(1, 13):
        site.write(week)
    site.build()
    return site


def publish_next(site: Hugo) -> None:
    site.write(len(list(site.source(1).parent.iterdir())) + 1)
    site.build()


@pytest.fixture(scope="module")
def hugo(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[Hugo, Doors]]:
    folder = tmp_path_factory.mktemp("hugo")
    site, doors = weekly_site(folder), two_doors(folder)
    with site.under_nginx({door.port: door.log for door in doors}):
        yield site, doors


@pytest.fixture(scope="module")
def wordpress(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[WordPress, Doors]]:
    folder = tmp_path_factory.mktemp("wordpress")
    doors = two_doors(folder)
    with short_folder() as home, (site := WordPress(home)).started(f"http://{HOST}"):
        # A bare nginx or Apache in front sends its upstream's address as the host. Sites behind them make up for it so.
        site.configure(f"if (str_starts_with($_SERVER['HTTP_HOST'], '127.')) $_SERVER['HTTP_HOST'] = '{HOST}';")
        for month in range(2, 13):
            site.publish(f"Month {month}", post_content=prose(month, 300), post_date=f"2020-{month:02}-01 12:00:00")
        with site.under_apache(folder, {door.port: door.log for door in doors}):
            yield site, doors


def visit(both: Twins, visitors: dict[str, Headers], pages: dict[str, int], file: str, image: str) -> None:
    # Each visit has its own query, so that no answer depends on whether a cache's copy has just expired.
    for name, headers in visitors.items():
        for page, status in pages.items():
            both.ask(status, "GET", f"{page}?by={name}", headers)
        both.ask(200, "HEAD", f"{next(iter(pages))}?head={name}", headers)
        both.ask(None, "GET", f"{image}?part={name}", headers | RANGE)
        both.revisit(f"{file}?again={name}", headers)


def subscribe(both: Twins, feed: str, other_feed: str) -> None:
    reader = partial(Reader, target=feed, headers=GZIP)
    # One of the caches ignores Vary and `private`, so those who must not get the others' copy have URLs of their own.
    both.subscribe("without gzip", partial(Reader, target=other_feed, keeps=("ETag", "Last-Modified")))
    both.subscribe("with an ETag", partial(reader, keeps=("ETag",)))
    both.subscribe("with a date", partial(reader, keeps=("Last-Modified",)))
    both.subscribe("of deltas", partial(delta_reader, target=feed))
    both.subscribe("with no validator", partial(reader, target=f"{feed}?all"))
    both.subscribe(
        "with a cookie", partial(reader, target=f"{feed}?me", keeps=("Last-Modified",), headers=GZIP | COOKIE)
    )
    both.subscribe("with a token", partial(reader, target=f"{feed}?token=sesame", keeps=("ETag",)))


def follow(both: Twins, name: str, changes: list[Callable[[], None]]) -> None:
    """Readers poll hourly by deltafeed's clock: a quiet feed at first, and then after each change."""
    both.poll("at first")
    # A cache keeps its own time, so behind one the hours would not pass for the direct readers.
    hour = 0 if name in CACHES else HOUR
    for _ in range(3):
        both.clock.advance(hour)
        both.poll("with no change", LOST_304S.get(name.removesuffix("-debian").removesuffix("-current"), []))
    for change in changes:
        change()
        if hour:
            before = set(both.readers["of deltas"][0].seen)
            both.clock.advance(hour)
            both.poll("after a post")
            assert both.readers["of deltas"][0].seen > before


@pytest.mark.parametrize("name", FRONTS)
def test_hugo_under_nginx_is_no_worse(hugo: tuple[Hugo, Doors], name: str, tmp_path: Path) -> None:
    site, doors = hugo
    with twins(tmp_path, doors, FRONTS[name]) as both:
        pages = {"/posts/week-1/": 200, "/posts/": 200, "/photo.jpg": 200, "/posts/week-1": 301, "/nothing/": 404}
        visit(both, VISITORS, pages, "/style.css", "/photo.jpg")
        # Whether a cache serves a range of compressed text depends on whether it has all of it yet.
        if name not in CACHES:
            both.ask(206, "GET", "/style.css", GZIP | RANGE)
        both.revisit("/posts/week-2/", GZIP)
        # This visitor's copy is from before deltafeed was there.
        held = Client(doors[0].port).get("/posts/week-3/?before").headers["ETag"]
        both.ask(None, "GET", "/posts/week-3/", GZIP | {"If-None-Match": held})
        subscribe(both, "/index.xml", "/posts/index.xml")
        follow(both, name, [partial(publish_next, site)] * 2)
        both.compare_work(private=["/index.xml?me", "/index.xml?token=sesame"])
    assert not both.faults, "\n".join(both.faults)


def write(both: Twins) -> None:
    """On each side, the administrator logs in, publishes, uploads and comments."""
    authors = {"direct": Author(both.direct.client()), "proxy!": Author(both.through.client())}

    def step(what: str, status: int, act: Callable[[Author, str], Answer]) -> list[Answer]:
        answers = [act(author, side) for side, author in authors.items()]
        both.compare(what, status, *answers, same_text=False)
        return answers

    step("wp-admin as a stranger", 302, lambda author, _: author.client.get("/wp-admin/users.php"))
    step("login", 302, lambda author, _: author.log_in())
    step("wp-admin", 200, lambda author, _: author.client.get("/wp-admin/edit.php", BROWSER))
    # WordPress's validators count whole seconds.
    time.sleep(1 - time.time() % 1)
    step("publishing", 201, lambda author, side: author.save("posts", title=f"By {side}", status="publish"))

    file = random.Random(1).randbytes(100_000).hex().encode()
    headers = {"Content-Type": "text/plain", "Content-Disposition": "attachment; filename=tides.txt"}
    for saved in step("an upload", 201, lambda author, _: author.send("POST", "media", file, headers)):
        path = json.loads(saved.text)["source_url"].removeprefix(f"http://{HOST}")
        assert both.ask(200, "GET", path, GZIP)[1].content == file

    form = {"comment_post_ID": "1"}
    step("a comment", 302, lambda author, side: author.client.submit("/wp-comments-post.php", form | {"comment": side}))


@pytest.mark.parametrize("name", FRONTS)
def test_wordpress_under_apache_is_no_worse(wordpress: tuple[WordPress, Doors], name: str, tmp_path: Path) -> None:
    site, doors = wordpress
    site.run(
        "eval",
        '$wpdb->query("delete from wp_posts where post_title like \'By %\'"); $wpdb->query("delete from wp_comments");',
    )
    with twins(tmp_path, doors, FRONTS[name]) as both:
        pages = {"/month-2/": 200, "/month-2": 301, "/wp-admin": 301, "/nothing/": 404}
        visitors = {who: VISITORS[who] for who in ("plain", "browser")}
        visit(both, visitors, pages, "/wp-includes/js/wp-emoji.js", "/wp-includes/images/w-logo-blue.png")
        subscribe(both, "/feed/", "/category/uncategorized/feed/")
        follow(both, name, [partial(write, both)])
        both.compare_work(private=["/feed/?me", "/feed/?token=sesame"])
    assert not both.faults, "\n".join(both.faults)


def test_bypass_leaves_the_origins_gzip_on(hugo: tuple[Hugo, Doors], tmp_path: Path) -> None:
    port = hugo[1][0].port
    with Proxy(tmp_path, f"http://127.0.0.1:{port}", "bypass = true") as proxy:
        direct, through = (Client(to).get("/posts/", GZIP | COOKIE) for to in (port, proxy.port))
    assert (through.headers["Content-Encoding"], through.body) == ("gzip", direct.body)


@pytest.mark.parametrize("gzip_types", ["", "gzip_types text/xml;"], ids=["feeds plain", "feeds gzipped"])
@pytest.mark.parametrize("first", ["curl", "gzip", "conditional"])
def test_the_statistics_know_what_nginx_alone_would_send(first: str, gzip_types: str, tmp_path: Path) -> None:
    site, (alone, behind), admin = weekly_site(tmp_path), two_doors(tmp_path), free_port()
    proxy = DefaultProxy(tmp_path, f"http://127.0.0.1:{behind.port}", "--admin", f"127.0.0.1:{admin}")
    clock = Clock(proxy)
    with site.under_nginx({alone.port: alone.log, behind.port: behind.log}, gzip_types), proxy:
        # The conditional reader subscribed before deltafeed was there.
        held = Client(behind.port).get("/index.xml", GZIP).headers["ETag"]

        def audience(client: Client) -> list[Reader]:
            reader = partial(Reader, client, "/index.xml")
            readers = {
                "curl": reader(),
                "gzip": reader(headers=GZIP),
                "conditional": reader(("ETag",), GZIP, {"If-None-Match": held}),
                "date": reader(("Last-Modified",), BROWSER),
                "deltas": delta_reader(client, "/index.xml"),
            }
            return [readers.pop(first), *readers.values()]

        audiences, answers = [audience(Client(port)) for port in (alone.port, proxy.port)], []

        def figures() -> dict[str, int]:
            return get(f"http://127.0.0.1:{admin}/api/summary?period=7d").json()["total"]

        for hour in range(6):
            if hour == 3:
                publish_next(site)
            clock.advance(HOUR)
            for direct, through in zip(*audiences, strict=True):
                # curl asks once. Its plain bodies would otherwise drown an error in the others' figure.
                if direct.headers or not hour:
                    answers.append(direct.poll())
                    through.poll()
            if hour in (0, 5):
                until(lambda: figures()["requests"] == len(answers), 30)
                really = sum(len(answer.headers.as_bytes()) + len(answer.body) for answer in answers)
                assert figures()["alone"] == pytest.approx(really, rel=0.1), f"in hour {hour}"
