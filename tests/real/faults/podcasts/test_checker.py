"""Each check of a podcast host must be able to fail."""

import random
import time
import zlib
from email.message import Message
from pathlib import Path

import pytest
from harness import serving

from ..checker import Answer, Copy
from ..reader import Kind
from . import pages, prose
from .checker import LoadChecker, unreported
from .feed import Podcast, Size
from .listener import Listener

OURS, NGINX = '"0aZ3kPq81Lm-b"', '"53724e00-4c4b40"'
MEMORY = "2026-01-01T00:00:00Z  WARN out of memory"
SLOW = "2026-01-01T00:00:00Z  WARN slower than stale_wait"


@pytest.fixture
def podcast(tmp_path: Path) -> Podcast:
    return Podcast(tmp_path, "/feed", Size(5, 10_000), 1)


def broken(checker: LoadChecker) -> set[str]:
    return {promise for promise, _ in checker.violations}


@pytest.mark.parametrize(
    ("status", "fields", "may_refuse", "wrong"),
    [
        (503, {"Retry-After": "1"}, True, set()),
        (503, {"Retry-After": "1"}, False, {"refusal"}),
        (503, {}, True, {"refusal"}),
        (503, {"Retry-After": "1", "ETag": OURS}, True, {"refusal"}),
        (503, {"Retry-After": "1", "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}, True, {"refusal"}),
        (502, {"Retry-After": "1"}, True, {"failed request"}),
        (200, {"ETag": OURS}, True, set()),
        (200, {"ETag": NGINX}, True, {"tag lost"}),
        (200, {}, True, {"tag lost"}),
    ],
)
def test_a_reader_must_keep_our_tag(
    podcast: Podcast, status: int, fields: dict[str, str], may_refuse: bool, wrong: set[str]
) -> None:
    checker, headers = LoadChecker(), Message()
    checker.may_refuse = may_refuse
    for name, value in fields.items():
        headers[name] = value
    checker.judge_head(podcast, status, headers)
    assert broken(checker) == wrong


@pytest.mark.parametrize(("may_be_slow", "wrong"), [(True, set()), (False, {"1"})])
def test_a_late_answer_is_counted_or_wrong(podcast: Podcast, may_be_slow: bool, wrong: set[str]) -> None:
    checker = LoadChecker()
    checker.may_be_slow = may_be_slow
    podcast.publish()
    checker.judge(Copy(podcast, 0), Answer(304, b"", time.monotonic(), named_version=True))
    assert (broken(checker), checker.figures["delayed"]) == (wrong, may_be_slow)


@pytest.mark.parametrize(
    ("log", "counted", "gaps"),
    [
        ([MEMORY, SLOW], 2, 0),
        ([SLOW], 2, 1),
        ([MEMORY], 2, 1),
        ([MEMORY, SLOW], 1, 1),
        (["0Z  INFO memory", SLOW], 2, 1),
    ],
)
def test_refusals_and_late_answers_must_be_reported(log: list[str], counted: int, gaps: int) -> None:
    assert len(unreported(refused=1, late=2, log="\n".join(log), counted_late=counted)) == gaps


@pytest.mark.parametrize(("change", "wrong"), [(b"audio/mpeg", set()), (b"audio/MPEG", {"4"})])
def test_one_changed_episode_is_noticed(podcast: Podcast, change: bytes, wrong: set[str]) -> None:
    checker, body = LoadChecker(), podcast.document(0).replace(b"audio/mpeg", change, 1)
    checker.judge(Copy(podcast), Answer(200, body, time.monotonic()))
    assert broken(checker) == wrong


def test_posts_that_scrolled_off_unseen_are_lost(podcast: Podcast) -> None:
    reader = Listener(podcast, Kind("plain"), LoadChecker())
    with serving() as origin:
        for count in (0, 16):
            podcast.publish(count)
            origin.body = podcast.document(len(podcast.editions) - 1)
            reader.ask(origin.server.server_port)
            reader.download()
            reader.check()
    assert (reader.is_current, reader.lost()) == (True, 11)


@pytest.mark.parametrize(("status", "path", "is_wrong"), [(200, "/a", False), (200, "/b", True), (503, "/a", True)])
def test_a_page_must_be_the_one_asked_for(status: int, path: str, is_wrong: bool) -> None:
    with serving() as origin:
        origin.status, origin.body = status, pages.PAGE.format(path).encode()
        assert bool(pages.ask("blog.example", origin.server.server_port, "/a")[-1]) == is_wrong


def test_show_notes_compress_as_english_does() -> None:
    text = prose.text(random.Random(1), 200_000)
    assert 2.3 < len(text) / len(zlib.compress(text)) < 3.3
