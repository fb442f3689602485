"""A podcast host's feeds, a cache in front of them, and ways to poll and measure it."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Barrier
from typing import Protocol

from ..reader import HOST, Kind
from ..world import SEED
from .checker import LoadChecker
from .feed import Podcast, Size
from .listener import Listener
from .origin import Origin
from .pages import probing

# When readers give up: after so many seconds of refusals, or so many answers without the current version.
GIVE_UP = 300
MOST_POLLS = 50


class Cache(Protocol):
    """deltafeed, or a peer in the benchmark."""

    port: int
    best_coding: str
    keeps_history: bool

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def peak(self) -> int:
        """Resident bytes, since the start."""

    def await_expiry(self) -> None:
        """Returns when all that is cached is stale."""


@dataclass
class Result:
    readers: int
    seconds: float = 0
    peak: int = 0
    refused: int = 0
    stale: int = 0
    lost: int = 0
    page_seconds: list[float] = field(default_factory=list)
    wrong_pages: int = 0


@dataclass
class Host:
    origin: Origin
    cache: Cache
    checker: LoadChecker
    podcasts: dict[tuple[str, str], Podcast] = field(default_factory=dict)
    # When the cache was idle because answers were being checked. Pages from then would flatter its median.
    lulls: list[tuple[float, float]] = field(default_factory=list)

    def podcast(self, name: str, size: Size, visitor: str = "") -> Podcast:
        if (name, visitor) not in self.podcasts:
            self.podcasts[name, visitor] = Podcast(self.origin.root, f"/feed/{name}", size, SEED, visitor)
        return self.podcasts[name, visitor]

    def reader(self, podcast: Podcast, coding: str = "identity", delta: bool = True) -> Listener:
        return Listener(podcast, Kind("delta" if delta else "whole", "ETag", delta, coding), self.checker)

    def subscriber(self, podcast: Podcast) -> Listener:
        """A delta reader that has the current version."""
        reader = self.reader(podcast)
        self.poll([reader])
        return reader

    def restart(self) -> None:
        self.cache.stop()
        self.cache.start()

    def poll(self, readers: Sequence[Listener]) -> float:
        """All at once, and again until each has the current version. Returns the time taken, less that of checking."""
        seconds, deadline = 0.0, time.monotonic() + GIVE_UP

        def fetch(reader: Listener) -> None:
            reader.ask(self.cache.port)
            while reader.retry_after and time.monotonic() + reader.retry_after < deadline:
                time.sleep(reader.retry_after)
                reader.ask(self.cache.port)
            reader.download()

        for _ in range(MOST_POLLS):
            seconds += together(fetch, readers)
            fetched = time.monotonic()
            for reader in readers:
                reader.check()
            self.lulls.append((fetched, time.monotonic()))
            readers = [reader for reader in readers if not reader.is_current]
            if not readers:
                return seconds
            if time.monotonic() > deadline:
                break
            time.sleep(0.2)
            seconds += 0.2
        raise AssertionError(f"{len(readers)} readers never got the current version")

    @contextmanager
    def crowd(self, readers: Sequence[Listener]) -> Iterator[Result]:
        """Feeds may be refused meanwhile, but pages must come right, and in the end no reader may lack a post."""
        result = Result(len(readers))
        for reader in readers:
            reader.was_refused = reader.was_stale = False
        self.checker.may_refuse, self.lulls = True, []
        with probing(HOST, self.cache.port) as pages:
            yield result
        self.checker.may_refuse = False
        result.peak = self.cache.peak()
        result.lost += sum(reader.lost() for reader in readers)
        result.refused += sum(reader.was_refused for reader in readers)
        result.stale += sum(reader.was_stale for reader in readers)
        result.page_seconds = [
            seconds for began, seconds in pages.seconds.items() if not any(a < began < b for a, b in self.lulls)
        ]
        result.wrong_pages = len(pages.wrong)
        self.checker.count("pages", len(pages.seconds))
        for mistake in pages.wrong:
            self.checker.blame("page", mistake)
        if result.lost:
            self.checker.blame("2", f"{result.lost} posts never arrived")


def together(work: Callable[[Listener], None], readers: Sequence[Listener]) -> float:
    """Starts each reader's work at the same moment, and returns the time until the last has ended."""
    began: list[float] = []
    start = Barrier(len(readers), lambda: began.append(time.monotonic()))

    def run(reader: Listener) -> float:
        start.wait()
        work(reader)
        return time.monotonic()

    with ThreadPoolExecutor(len(readers)) as pool:
        return max(pool.map(run, readers)) - began[0]
