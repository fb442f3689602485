"""`deltafeed probe` against WordPress, nginx, deltafeed, and deltafeed behind caches. All are probed at once."""

import json
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from harness import BINARY, Proxy, serving
from subscriber import get
from test_fronts import UNDETECTABLE_NGINX, naive_nginx, naive_varnish, nginx_cache, varnish_cache
from test_wordpress import Blog, wordpress  # noqa: F401
from webservers import free_port, nginx

Report = dict[str, Any]
Reports = dict[str, Any]

ITEMS = "".join(
    f"<item><guid>urn:{n}</guid><title>Post {n}</title><pubDate>{n:02} Jan 2020 12:00:00 GMT</pubDate>"
    f"<description>{' '.join(str(n * word) for word in range(200))}</description></item>"
    for n in range(10, 0, -1)
)
FEED = f'<rss version="2.0"><channel><title>Tides \u009b2J</title>{ITEMS}</channel></rss>'.encode()
WORKS = {"etag": "works", "last_modified": "works"}
STATIC = {
    "plain": "",
    "gzip": "gzip on; gzip_types application/rss+xml; expires 1h;",
    "no_etag": "etag off;",
    "deaf": "etag off; if_modified_since off;",
}
# The front, and how long the origin lets it keep the feed.
FRONTS = {
    "nginx_recipe": (nginx_cache, 600),
    "varnish_recipe": (varnish_cache, 600),
    "nginx_hit": (naive_nginx, 600),
    "varnish_hit": (naive_varnish, 600),
    "nginx_miss": (naive_nginx, 0),
    "nginx_listed": (UNDETECTABLE_NGINX, 0),
    "nginx_unseen": (UNDETECTABLE_NGINX, 0),
    "nginx_http_1_0": (partial(naive_nginx, cache="off"), 0),
}


def run(*arguments: str) -> str:
    return subprocess.run([BINARY, "probe", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def probe(url: str) -> Report:
    started = time.monotonic()
    report = json.loads(run("--json", url))
    assert time.monotonic() - started >= 2 * (report["requests"] - 1)
    return report


def static_site(stack: ExitStack, folder: Path) -> dict[str, str]:
    (folder / "feed.xml").write_bytes(FEED)
    port = free_port()
    places = "".join(f"location /{name}/ {{ alias {folder}/; {rules} }}" for name, rules in STATIC.items())
    server = f"default_type application/rss+xml; server {{ listen 127.0.0.1:{port}; {places} }}"
    stack.enter_context(nginx(folder, port, server))
    return {name: f"http://127.0.0.1:{port}/{name}/feed.xml" for name in STATIC}


@pytest.fixture(scope="module")
def reports(wordpress: Blog, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Reports]:  # noqa: F811
    with ExitStack() as stack:
        urls = static_site(stack, tmp_path_factory.mktemp("static"))
        for name, (front, lifetime) in FRONTS.items():
            folder, port, origin = tmp_path_factory.mktemp("front"), free_port(), stack.enter_context(serving())
            origin.body, origin.headers["Cache-Control"] = FEED, f"max-age={lifetime}"
            top = "" if name == "nginx_unseen" else 'trusted_proxies = ["127.0.0.1"]'
            proxy = stack.enter_context(Proxy(folder, origin.url, "", top=top))
            stack.enter_context(front(folder, port, proxy.port))
            urls[name] = f"http://127.0.0.1:{port}/feed"
        stack.enter_context(Proxy(tmp_path_factory.mktemp("blog"), wordpress.origin, "", port=wordpress.proxy_port))
        urls |= {"wordpress": f"{wordpress.origin}/feed/", "deltafeed": f"{wordpress.url}/"}
        with ThreadPoolExecutor(len(urls) + 1) as pool:
            text = pool.submit(run, urls["gzip"])
            found = dict(zip(urls, pool.map(probe, urls.values()), strict=True))
        yield found | {"text": text.result()}


def fixes(report: Report) -> list[str]:
    return [fix["id"] for fix in report["fixes"]]


def test_nginx_as_it_comes_revalidates_but_does_not_compress(reports: Reports) -> None:
    measured = reports["plain"]["measured"]
    assert (measured["bytes"], measured["items"], measured["codings"]) == (len(FEED), 10, [])
    assert (measured["plain"], measured["compressed"]) == (WORKS, None)
    assert (measured["deltas"]["support"], measured["deltas"]["deltafeed"]) == ("unknown", False)
    assert fixes(reports["plain"])[0] == "compression"


def test_nginx_with_gzip_revalidates_by_its_weakened_tag(reports: Reports) -> None:
    report = reports["gzip"]
    measured, sent = report["measured"], get(report["feed"], {"Accept-Encoding": "gzip"})
    assert measured["etag"] == sent.headers["ETag"] and measured["etag"].startswith("W/")
    assert [size["coding"] for size in measured["codings"]] == ["gzip"]
    assert (measured["plain"], measured["compressed"], measured["hints"]["max_age"]) == (WORKS, WORKS, 3600)
    assert fixes(report) == ["deltas"]


def test_nginx_without_tags_is_judged_by_its_dates(reports: Reports) -> None:
    assert reports["no_etag"]["measured"]["plain"] == {"etag": "absent", "last_modified": "works"}
    assert "validators" not in fixes(reports["no_etag"])
    assert reports["deaf"]["measured"]["plain"] == {"etag": "absent", "last_modified": "ignored"}
    assert fixes(reports["deaf"])[0] == "validators"
    assert reports["deaf"]["cost"]["now"]["ordinary_reader"] > 720 * len(FEED)


def test_wordpress_is_reported_as_another_client_finds_it(reports: Reports) -> None:
    report = reports["wordpress"]
    measured, plain = report["measured"], {"Accept-Encoding": "identity"}
    sent = get(report["feed"], plain)
    assert (measured["bytes"], measured["etag"]) == (len(sent.content), sent.headers["ETag"])
    for name, condition in [("ETag", "If-None-Match"), ("Last-Modified", "If-Modified-Since")]:
        assert get(report["feed"], plain | {condition: sent.headers[name]}).status_code == 304
    assert (measured["plain"], measured["churn"], measured["hints"]["update_period"]) == (WORKS, "none", True)
    assert (measured["deltas"]["support"], measured["deltas"]["deltafeed"]) == ("unknown", False)


def test_deltafeed_is_found_from_the_blogs_page_and_has_nothing_to_fix(reports: Reports) -> None:
    report = reports["deltafeed"]
    measured = report["measured"]
    assert report["feed"] == report["page"] + "feed/"
    assert {size["coding"] for size in measured["codings"]} == {"br", "zstd", "gzip"}
    assert (measured["plain"], measured["compressed"], measured["deltas"]["support"]) == (WORKS, WORKS, "yes")
    assert (fixes(report), report["cost"]["now"]) == ([], report["cost"]["behind_deltafeed"])


@pytest.mark.parametrize(
    ("front", "harm"),
    [
        ("nginx_recipe", None),
        ("varnish_recipe", None),
        ("nginx_hit", "answers"),
        ("varnish_hit", "answers"),
        ("nginx_miss", "blocks"),
        ("nginx_http_1_0", None),
        ("nginx_listed", "blocks"),
        ("nginx_unseen", "endangers"),
    ],
)
def test_a_cache_in_front_is_named_unless_it_follows_a_recipe(reports: Reports, front: str, harm: str | None) -> None:
    deltas = reports[front]["measured"]["deltas"]
    assert (deltas["deltafeed"], deltas["cache"], deltas["support"]) == (True, harm, "no" if harm else "yes")
    assert (fixes(reports[front])[:1] == ["cache"]) == bool(harm)


def test_the_text_keeps_measured_from_assumed_and_a_title_inert(reports: Reports) -> None:
    measured, assumed = reports["text"].split("\nAssumed\n")
    assert f"{len(FEED):,} bytes" in measured and "gives a 304, plain or compressed" in measured
    assert "720 a month" in assumed
    assert r"Tides \u{9b}2J" in measured
