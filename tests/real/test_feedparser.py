"""Stock feedparser, polling through the proxy."""

from pathlib import Path

import feedparser
from harness import Proxy, serving


def blog(*posts: int) -> bytes:
    items = "".join(f"<item><guid>urn:post:{post}</guid><title>Post {post}</title></item>" for post in posts)
    return f'<rss version="2.0"><channel><title>Tide tables</title>{items}</channel></rss>'.encode()


def test_feedparser_is_sent_just_the_new_post(tmp_path: Path) -> None:
    with serving() as origin, Proxy(tmp_path, origin.url) as proxy:
        origin.body = blog(3, 2, 1)
        first = feedparser.parse(f"{proxy.url}/feed")
        assert (first.status, len(first.entries)) == (200, 3)

        origin.body = blog(4, 3, 2)
        second = feedparser.parse(f"{proxy.url}/feed", etag=first.etag, modified=first.modified)
        assert (second.status, [entry.title for entry in second.entries]) == (226, ["Post 4"])
        assert (second.feed.title, second.bozo) == ("Tide tables", False)

        assert feedparser.parse(f"{proxy.url}/feed", etag=second.etag, modified=second.modified).status == 304
