"""Stock feedparser and the history: paged deltas, and every view."""

import os
import urllib.request
from pathlib import Path

import feedparser
import pytest
from harness import Proxy, serving


def test_feedparser_catches_up_on_1000_posts_by_plain_polling(tmp_path: Path) -> None:
    # This clock is real, and allows a version a second, so the window is 50 and not 10.
    titles: dict[int, str] = {}

    def show() -> None:
        newest = sorted(titles, reverse=True)[:50]
        items = "".join(f"<item><guid>urn:post:{n}</guid><title>{titles[n]}</title></item>" for n in newest)
        origin.body = f'<rss version="2.0"><channel><title>Tides</title>{items}</channel></rss>'.encode()
        urllib.request.urlopen(f"{proxy.url}/feed").close()

    settings = 'refresh = "0s"\npage_items = 100\ntombstones = true\nviews = true'
    with serving() as origin, Proxy(tmp_path, origin.url, settings) as proxy:
        titles[0] = "Post 0"
        show()
        answer = feedparser.parse(f"{proxy.url}/feed")
        for start in range(1, 1001, 40):
            if start > 1:
                titles[start - 1] += ", edited"
                del titles[start - 2]
            titles.update({n: f"Post {n}" for n in range(start, start + 40)})
            show()

        held, polls = {}, 0
        while answer.status != 304:
            assert not answer.bozo and len(answer.entries) <= 100 and polls < 50
            held.update({entry.id: entry.title for entry in answer.entries})
            answer = feedparser.parse(f"{proxy.url}/feed", etag=answer.etag, modified=answer.modified)
            polls += 1
    assert held == {f"urn:post:{n}": title for n, title in titles.items()}
    assert polls > 10


@pytest.mark.skipif("DELTAFEED_VIEWS" not in os.environ, reason="needs the views that the replay saves")
def test_feedparser_reads_every_view_of_the_recorded_feeds() -> None:
    views = sorted(Path(os.environ["DELTAFEED_VIEWS"]).glob("*.xml"))
    assert views
    for view in views:
        parsed = feedparser.parse(view.read_bytes(), sanitize_html=False, resolve_relative_uris=False)
        # The file's name says how many items a strict parser found.
        assert (view.name, parsed.bozo, len(parsed.entries)) == (view.name, False, int(view.suffixes[-2][1:]))
