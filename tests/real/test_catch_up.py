"""Eight real readers follow one blog. With `catch_up = "all"` or a short window, each gets every post, and none twice."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import feedparser
import pytest
from harness import Clock, Proxy, serving
from namespace import loopback_only
from readers import miniflux, thunderbird
from readers.answers import ACCESS_LOG, PATH, Answers
from readers.audience import Audience
from readers.blog import Blog, guid, stored
from readers.drivers import Feedparser, Newsboat, PythonReader, Reader, Sfeed, SfeedConditional, SimplePieWithStore
from readers.elfeed import Elfeed

HOUR, DAY = 3600, 86400
FEED_LENGTH = 8
DEFAULTS, CATCH_UP, WINDOW = "", 'catch_up = "all"', 'window = "7d"\nwindow_items = 5'

Subscribe = Callable[[Path, str], Reader]


@pytest.fixture(scope="module", autouse=True)
def offline() -> Iterator[None]:
    with loopback_only():
        yield


@pytest.fixture(scope="module")
def in_thunderbird(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Subscribe]:
    with thunderbird.started(tmp_path_factory.mktemp("thunderbird")) as marionette:
        yield partial(thunderbird.Thunderbird, marionette=marionette)


@pytest.fixture(scope="module")
def programs(in_thunderbird: Subscribe, tmp_path_factory: pytest.TempPathFactory) -> Iterator[list[Subscribe]]:
    with miniflux.serving(tmp_path_factory.mktemp("miniflux")) as server:
        others = [Newsboat, Sfeed, SfeedConditional, Feedparser, PythonReader, SimplePieWithStore, Elfeed]
        yield [*others, partial(miniflux.Miniflux, server=server), in_thunderbird]


def follow(programs: list[Subscribe], folder: Path, settings: str, form: str) -> dict[str, list[int]]:
    """Checks every store after every poll, and gives the posts that readers lack in the end."""
    is_short = settings == WINDOW

    def is_caught_up(reader: Reader) -> bool:
        # A reader with no validators never sleeps for longer than the window.
        return reader.asks_for_deltas or is_short or (settings == CATCH_UP and reader.sends_validators)

    with ExitStack() as stack:
        origin = stack.enter_context(serving())
        proxy = Proxy(folder, origin.url, f'refresh = "0s"\n{settings}', ACCESS_LOG)
        clock, blog, answers = Clock(proxy), Blog(origin, form, FEED_LENGTH), Answers(proxy)
        stack.enter_context(proxy)
        readers = [
            stack.enter_context(closing(subscribe(folder / str(number), proxy.url + PATH)))
            for number, subscribe in enumerate(programs)
        ]
        audience = Audience(blog, answers, readers, is_caught_up)
        conditional = audience.names(lambda reader: reader.sends_validators)

        def after(seconds: int, change: Callable[..., None], *arguments: object) -> list[str]:
            """Changes the blog, and gives the ids that a new subscriber then gets."""
            clock.advance(seconds)
            change(*arguments)
            return [entry.id for entry in feedparser.parse(answers.look()).entries]

        after(0, blog.publish, 1, 2, 3, 4, 5)
        # Newsboat 2.21 keeps validators only from its second poll on.
        assert not audience.poll()
        audience.poll()

        after(2 * DAY, blog.publish, 6)
        shown = after(2 * DAY, blog.publish, 7)
        assert shown == [guid(post) for post in range(7, 2 if is_short else 0, -1)]
        assert not audience.poll()

        after(HOUR, blog.edit, 6, "Corrected: low water")
        assert not audience.poll()

        # Thunderbird has forgotten posts 1 and 2 if they have left the window, and would store them again.
        after(HOUR, blog.delete, 5)
        audience.poll()
        after(HOUR, blog.edit, 1, "Corrected: spring tide")
        if is_short:
            audience.edited_for_deltas.add(1)
        not_told = audience.names(lambda reader: is_short and reader.sends_validators and not reader.asks_for_deltas)
        assert audience.poll() == not_told
        after(2 * DAY, blog.publish, 8)
        assert not audience.poll()

        # A burst: 9 to 12 cross the feed unread. 10 is deleted on the way, and 11 is edited.
        after(HOUR, blog.publish, 9, 10, 11, 12)
        after(HOUR, blog.delete, 10)
        after(HOUR, blog.edit, 11, "Corrected: neap tide")
        after(HOUR, blog.publish, 13, 14, 15, 16)
        after(HOUR, blog.publish, 17, 18, 19, 20)
        assert not audience.poll()

        # What a reader was sent with the burst still names its version after a restart.
        proxy.kill()
        proxy.start()
        assert audience.poll() == conditional

        # 21 and 22 leave the feed while the proxy is down, so only its store has them.
        after(2 * DAY, blog.publish, 21, 22, 23)
        proxy.kill()
        blog.publish(*range(24, 31))
        proxy.start()
        clock.advance(HOUR)
        assert not audience.poll()

        # Readers sleep for 24 days, while 31 to 34 come and go. One with no validators wakes every sixth day.
        for post in range(31, 43):
            shown = after(2 * DAY, blog.publish, post)
            if post % 3 == 0:
                audience.poll(is_awake=lambda reader: not reader.sends_validators)
        assert shown == [guid(post) for post in range(42, 42 - (5 if is_short else FEED_LENGTH), -1)]
        assert not audience.poll()
        assert audience.poll() == conditional

        # 43 and 44 come after answers that were longer than the feed.
        after(2 * DAY, blog.publish, 43, 44)
        assert not audience.poll()
        return audience.missed()


IN_BURSTS = [9, 11, 12, 21, 22]
IN_SLEEP = [31, 32, 33, 34]


@pytest.mark.parametrize("form", ["rss", "atom"])
def test_with_a_short_window_no_reader_misses_a_post(programs: list[Subscribe], tmp_path: Path, form: str) -> None:
    assert follow(programs, tmp_path, WINDOW, form) == {}


@pytest.mark.parametrize("form", ["rss", "atom"])
def test_catch_up_reaches_every_reader_with_a_validator(programs: list[Subscribe], tmp_path: Path, form: str) -> None:
    assert follow(programs, tmp_path, CATCH_UP, form) == {"Sfeed": IN_BURSTS}


def test_at_the_defaults_only_delta_readers_are_caught_up(programs: list[Subscribe], tmp_path: Path) -> None:
    conditional = ["SfeedConditional", "SimplePieWithStore", "Elfeed", "Miniflux", "Thunderbird"]
    missed = {"Sfeed": IN_BURSTS} | dict.fromkeys(conditional, IN_BURSTS + IN_SLEEP)
    assert follow(programs, tmp_path, DEFAULTS, "rss") == missed


def test_thunderbird_stores_a_post_twice_if_it_returns_to_the_feed(in_thunderbird: Subscribe, tmp_path: Path) -> None:
    """So the tests above would notice a proxy that sent one again."""
    with serving() as origin:
        blog, reader = Blog(origin), in_thunderbird(tmp_path / "reader", origin.url + PATH)
        for change in (lambda: blog.publish(1, 2, 3, 4, 5), lambda: blog.publish(6), lambda: blog.delete(6)):
            change()
            reader.poll()
    assert reader.items() == stored(1, 1, 2, 3, 4, 5, 6)


# Without a window, a poll while the post is back gets it from the origin too.
@pytest.mark.parametrize(
    ("settings", "polls_meanwhile"),
    [(CATCH_UP, False), (WINDOW, False), (WINDOW, True)],
    ids=["catch-up", "window", "window, polled"],
)
def test_an_old_post_that_fills_the_gap_of_a_deletion_is_not_sent_again(
    in_thunderbird: Subscribe, tmp_path: Path, settings: str, polls_meanwhile: bool
) -> None:
    with serving() as origin:
        proxy = Proxy(tmp_path, origin.url, f'refresh = "0s"\n{settings}', ACCESS_LOG)
        clock, blog, answers = Clock(proxy), Blog(origin, length=FEED_LENGTH), Answers(proxy)
        with proxy:
            reader = in_thunderbird(tmp_path / "reader", proxy.url + PATH)
            for posts in ([1], range(2, 9), [9, 10]):
                clock.advance(HOUR)
                blog.publish(*posts)
                answers.to(reader)
            # Post 2 returns to the origin's feed, and leaves it again.
            clock.advance(HOUR)
            blog.delete(7)
            answers.look()
            if polls_meanwhile:
                answers.to(reader)
            clock.advance(HOUR)
            blog.publish(11)
            answers.to(reader)
    assert reader.items() == stored(*range(1, 12))
