"""The Python `reader` library polls a silent feed less, and feedparser understands what was added."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path

import feedparser
import reader
from harness import Proxy, serving

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)


def feed(*days_ago: int) -> bytes:
    today = datetime.now(UTC)
    items = "".join(
        f"<item><guid>urn:post:{days}</guid><pubDate>{format_datetime(today - days * DAY)}</pubDate></item>"
        for days in days_ago
    )
    own = '<link xmlns="http://www.w3.org/2005/Atom" rel="self" href="https://blog.example/feed"/>'
    return f'<rss version="2.0"><channel><title>Notes</title>{own}{items}</channel></rss>'.encode()


def polls_in_a_week(folder: Path, settings: str) -> int:
    """Runs the library's scheduled update every hour, on a clock of its own."""
    folder.mkdir()
    with (
        serving() as origin,
        Proxy(folder, origin.url, settings) as proxy,
        reader.make_reader(str(folder / "db.sqlite")) as store,
    ):
        origin.body = feed(900, 901, 902, 903)
        store.add_feed(f"{proxy.url}/feed")
        start, polls = datetime.now(UTC), 0
        for hour in range(7 * 24):
            store._now = lambda now=start + hour * HOUR: now
            for result in store.update_feeds_iter(scheduled=True):
                assert not result.error
                polls += 1
        return polls


def test_reader_polls_a_dead_feed_daily_instead_of_hourly(tmp_path: Path) -> None:
    assert polls_in_a_week(tmp_path / "without", "") == 168
    assert polls_in_a_week(tmp_path / "with", 'hints = "adaptive"') == 7


def test_reader_is_back_to_normal_with_the_first_post(tmp_path: Path) -> None:
    settings = 'refresh = "0s"\nhints = "adaptive"\nmax_interval = "30d"'
    with (
        serving() as origin,
        Proxy(tmp_path, origin.url, settings) as proxy,
        reader.make_reader(str(tmp_path / "db.sqlite")) as store,
    ):
        url = f"{proxy.url}/feed"
        store.add_feed(url)

        def wait_after_poll() -> timedelta:
            store.update_feed(url)
            return store.get_feed(url).update_after - datetime.now(UTC)

        origin.body = feed(900, 901, 902, 903)
        for _ in ("200", "304"):
            assert 29 * DAY < wait_after_poll() < 31 * DAY
        origin.body = feed(0, 900, 901, 902, 903)
        for _ in ("226", "304"):
            assert wait_after_poll() <= 2 * HOUR
        assert store.get_entry_counts().total == 5


def test_feedparser_reads_all_that_is_added(tmp_path: Path) -> None:
    with serving() as origin, serving() as hub:
        origin.body = feed(900, 901)
        with Proxy(tmp_path, origin.url, f'hints = "adaptive"\ndormant_after = "1y"\nhub = "{hub.url}/"') as proxy:
            parsed = feedparser.parse(f"{proxy.url}/feed")
    assert not parsed.bozo
    assert (parsed.feed.ttl, parsed.feed.sy_updateperiod, parsed.feed.sy_updatefrequency) == ("1440", "daily", "1")
    assert [link.href for link in parsed.feed.links if link.rel == "hub"] == [f"{hub.url}/"]
    assert (parsed.feed.title, len(parsed.entries)) == ("Notes", 2)
