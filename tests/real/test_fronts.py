"""nginx and Varnish in front of the proxy: the manual's recipes, and caches that were set up without them."""

import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import pytest
from harness import ROOT, Origin, Proxy, serving
from subscriber import Subscriber, get, titles, until
from webservers import free_port, nginx, varnish

LIFETIME = 1
ALL_POSTS = {f"Post {post}" for post in range(1, 6)}

# Takes a folder, the port to listen on, and the proxy's port.
Front = Callable[[Path, int, int], AbstractContextManager[None]]


def recipe(heading: str, changes: dict[str, str]) -> str:
    """The first code block under `heading`, with the example's ports and paths replaced."""
    page = (ROOT / "docs" / "fronting.md").read_text()
    block = re.search(rf"^#+ {heading}\n.*?^```\w+\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert block, heading
    text = block[1]
    for old, new in changes.items():
        assert old in text, old
        text = text.replace(old, new)
    return text


def nginx_tls(folder: Path, port: int, proxy: int) -> AbstractContextManager[None]:
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout blog.key -out blog.pem -subj /CN=blog"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    changes = {":8080": f":{proxy}", "listen 443": f"listen 127.0.0.1:{port}", "/etc/ssl": str(folder)}
    return nginx(folder, port, recipe("nginx as TLS terminator", changes))


def nginx_cache(folder: Path, port: int, proxy: int) -> AbstractContextManager[None]:
    changes = {":8080": f":{proxy}", "listen 80": f"listen 127.0.0.1:{port}", "/var/cache/nginx": str(folder)}
    return nginx(folder, port, recipe("nginx as cache", changes))


def varnish_cache(folder: Path, port: int, proxy: int) -> AbstractContextManager[None]:
    return varnish(folder, port, recipe("Varnish as cache", {'"8080"': f'"{proxy}"'}))


def naive_nginx(
    folder: Path, port: int, proxy: int, extra: str = "", cache: str = "site"
) -> AbstractContextManager[None]:
    location = f"location / {{ proxy_pass http://127.0.0.1:{proxy}; proxy_cache {cache}; {extra} }}"
    server = f"server {{ listen 127.0.0.1:{port}; {location} }}"
    return nginx(folder, port, f"proxy_cache_path site keys_zone=site:1m; {server}")


def naive_varnish(folder: Path, port: int, proxy: int, extra: str = "") -> AbstractContextManager[None]:
    return varnish(folder, port, f'vcl 4.1; backend proxy {{ .host = "127.0.0.1"; .port = "{proxy}"; }} {extra}')


RECIPES = [nginx_tls, nginx_cache, varnish_cache]
REVALIDATING_NGINX = partial(naive_nginx, extra="proxy_cache_revalidate on;")
REVALIDATING_VARNISH = partial(
    naive_varnish, extra="sub vcl_backend_response { set beresp.grace = 0s; set beresp.keep = 1h; }"
)
UNDETECTABLE_NGINX = partial(naive_nginx, extra="proxy_cache_revalidate on; proxy_http_version 1.1;")


class Site:
    def __init__(self, origin: Origin, url: str, certificate: Path | None) -> None:
        self.origin = origin
        self.subscriber = partial(Subscriber, url, certificate)
        self.get = partial(get, url, certificate=certificate)

    def publish(self, newest: int) -> None:
        items = "".join(f"<item><guid>urn:{n}</guid><title>Post {n}</title></item>" for n in range(newest, 0, -1))
        self.origin.body = f'<rss version="2.0"><channel><title>Tides</title>{items}</channel></rss>'.encode()


@contextmanager
def behind(front: Front, folder: Path, settings: str = "", lifetime: int = LIFETIME) -> Iterator[Site]:
    trust = recipe("Servers in front", {})
    with serving() as origin, Proxy(folder, origin.url, f'refresh = "0s"\n{settings}', top=trust) as proxy:
        origin.headers["Cache-Control"] = f"max-age={lifetime}"
        port = free_port()
        with front(folder, port, proxy.port):
            scheme, certificate = ("https", folder / "blog.pem") if front is nginx_tls else ("http", None)
            site = Site(origin, f"{scheme}://127.0.0.1:{port}/feed", certificate)
            site.publish(3)
            yield site


def lag_behind_the_cache(site: Site) -> Subscriber:
    """A reader that holds post 3 polls for post 5, while the cache has a stale version with post 4."""
    reader = site.subscriber()
    reader.poll()
    site.publish(4)
    until(lambda: "Post 4" in titles(site.get()), 10)
    site.publish(5)
    # Any request would renew the copy, so its end cannot be polled for. nginx counts in whole seconds.
    time.sleep(LIFETIME + 1.1)
    until(lambda: reader.poll().ok and "Post 5" in reader.seen, 10)
    return reader


@pytest.mark.parametrize("front", RECIPES)
def test_a_recipe_gives_the_delta_from_the_readers_own_version(front: Front, tmp_path: Path) -> None:
    with behind(front, tmp_path) as site:
        reader = lag_behind_the_cache(site)
        reader.poll()
        assert (reader.statuses, reader.seen) == ([200, 226, 304], ALL_POSTS)

        until(lambda: "Post 5" in titles(site.get()), 10)
        assert site.get().content == site.origin.body


@pytest.mark.parametrize("front", [nginx_cache, varnish_cache])
def test_a_cache_recipe_caches_for_plain_anonymous_readers_only(front: Front, tmp_path: Path) -> None:
    with behind(front, tmp_path, lifetime=600) as site:
        reader = site.subscriber()
        reader.poll()
        stored = site.get().content
        site.publish(4)

        assert reader.news() == (226, ["Post 4"])
        assert site.get({"Cookie": "member=1"}).content == site.origin.body
        assert site.get({"Authorization": "Bearer member"}).content == site.origin.body
        assert site.get().content == stored


@pytest.mark.parametrize("front", RECIPES)
@pytest.mark.parametrize("sign", [{"Via": "1.1 outer"}, {"X-Varnish": "7"}], ids=["Via", "X-Varnish"])
def test_a_recipe_does_not_hide_a_cache_further_out(front: Front, sign: dict[str, str], tmp_path: Path) -> None:
    with behind(front, tmp_path) as site:
        reader = site.subscriber()
        reader.poll()
        site.publish(4)
        reader.headers.update(sign)
        answer = reader.poll()
        assert (answer.status_code, answer.content) == (200, site.origin.body)


@pytest.mark.parametrize(
    ("front", "settings"),
    [
        pytest.param(naive_nginx, "", id="default nginx"),
        pytest.param(naive_varnish, "", id="default Varnish"),
        pytest.param(REVALIDATING_NGINX, "", id="revalidating nginx"),
        pytest.param(REVALIDATING_VARNISH, "", id="revalidating Varnish"),
        pytest.param(UNDETECTABLE_NGINX, "deltas = false", id="undetectable nginx without deltas"),
    ],
)
def test_readers_behind_a_naive_cache_get_whole_feeds(front: Front, settings: str, tmp_path: Path) -> None:
    with behind(front, tmp_path, settings) as site:
        reader = lag_behind_the_cache(site)
        assert 226 not in reader.statuses
        assert reader.seen == ALL_POSTS


@pytest.mark.parametrize(
    ("front", "settings"),
    [
        pytest.param(UNDETECTABLE_NGINX, "", id="undetectable nginx"),
        pytest.param(REVALIDATING_NGINX, "deltas_via_caches = true", id="nginx with the guard lifted"),
        pytest.param(REVALIDATING_VARNISH, "deltas_via_caches = true", id="Varnish with the guard lifted"),
    ],
)
def test_a_post_is_lost_where_the_manual_warns_of_it(front: Front, settings: str, tmp_path: Path) -> None:
    """This also shows that the scenario of the tests above can find a wrong delta."""
    with behind(front, tmp_path, settings) as site:
        assert ALL_POSTS - lag_behind_the_cache(site).seen == {"Post 4"}
