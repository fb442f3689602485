"""One command takes a WordPress post out of all of the site's feeds."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import BINARY, Proxy
from subscriber import get
from wordpress import WordPress, short_folder

HOST = "blog.example"
HOLDERS = [
    "/feed/",
    "/feed/atom/",
    "/feed/rdf/",
    "/category/uncategorized/feed/",
    "/tag/tides/feed/",
    "/author/admin/feed/",
]
FEEDS = [(scheme, path) for scheme in ["http", "https"] for path in HOLDERS]
SCHEME = "if (($_SERVER['HTTP_X_FORWARDED_PROTO'] ?? '') === 'https') $_SERVER['HTTPS'] = 'on';"


@pytest.fixture(scope="module")
def blog() -> Iterator[WordPress]:
    with short_folder() as folder, (blog := WordPress(folder)).started(f"http://{HOST}"):
        blog.configure(SCHEME)
        blog.update(1, tags_input="tides")
        yield blog


def read(proxy: Proxy, scheme: str, target: str) -> str:
    answer = get(proxy.url + target, {"Host": HOST, "X-Forwarded-Proto": scheme})
    assert answer.status_code == 200, target
    return answer.text


def take_down(proxy: Proxy, name: str) -> subprocess.CompletedProcess[str]:
    command = [str(BINARY), "purge", HOST, "--erase-item", name, "--config", str(proxy.config)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def named(output: str) -> list[str]:
    return sorted(line.split()[0].rstrip(":") for line in output.splitlines()[1:])


@pytest.mark.parametrize("by", ["guid, with the proxy running", "link, with the proxy stopped"])
def test_one_command_erases_a_post_from_every_feed_and_names_them(blog: WordPress, tmp_path: Path, by: str) -> None:
    # A post that begins as a draft, as all do in the editor, has `?p=N` for its guid.
    slug = f"regretted-{by[:4]}"
    post = blog.publish(
        "Tom & Jerry's regret", post_status="draft", post_name=slug, post_author="1", tags_input="tides"
    )
    blog.update(post, post_status="publish")
    name = f"http://{HOST}/?p={post}" if by.startswith("guid") else f"https://{HOST}/{slug}/"
    urls = sorted(f"{scheme}://{HOST}{path}" for scheme, path in FEEDS)
    with Proxy(tmp_path, blog.origin, 'refresh = "1h"\nviews = true', 'trusted_proxies = ["127.0.0.1"]') as proxy:
        assert all(slug in read(proxy, *feed) for feed in FEEDS)
        assert f"?p={post}" not in read(proxy, "https", "/feed/rdf/")
        read(proxy, "http", "/comments/feed/")

        early = take_down(proxy, name)
        assert (early.returncode, early.stdout, named(early.stderr)) == (1, "", urls)
        assert early.stderr.count("the origin still serves") == len(urls)

        blog.call("wp_trash_post", post)
        if "stopped" in by:
            proxy.kill()
        done = take_down(proxy, name)
        assert (done.returncode, done.stderr, named(done.stdout)) == (0, "", urls)
        assert done.stdout.startswith(f'erased the item "{name}" from {HOST} (12 stored feeds)\n')
        if "stopped" in by:
            proxy.start()
        for scheme, path in FEEDS:
            history = read(proxy, scheme, f"{path}?df-since=2019-01-01")
            assert "Hello world" in history and slug not in history and f"?p={post}<" not in history, path
