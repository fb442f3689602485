"""A podcast's reader. Its poll comes in steps, so that it can stall, and so that checking is not timed."""

import socket
import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from http.client import HTTPConnection, HTTPException, HTTPResponse

from ..reader import DECODERS, PATIENCE, Kind, Reader
from .checker import LoadChecker
from .feed import Podcast

CHUNK = 128 << 10


class Listener(Reader):
    checker: LoadChecker

    def __init__(self, podcast: Podcast, kind: Kind, checker: LoadChecker) -> None:
        super().__init__(podcast, kind, checker, podcast.seed)
        self.podcast, self.oldest_owed = podcast, min(podcast.editions[-1].posts)
        self.was_refused = self.was_stale = False
        self.retry_after = 0
        self._response: HTTPResponse | None = None
        self._chunks: list[bytes] = []
        self._began = 0.0

    @property
    def is_current(self) -> bool:
        return self.copy.edition == len(self.podcast.editions) - 1

    def twin(self) -> "Listener":
        """Another reader, with the same posts and tag."""
        twin = Listener(self.podcast, self.kind, self.checker)
        twin.copy = replace(self.copy, posts=self.copy.posts.copy())
        twin.validator, twin.oldest_owed = self.validator, self.oldest_owed
        return twin

    def lost(self) -> int:
        """How many posts it lacks of those that the feed has had since it subscribed."""
        return sum(post >= self.oldest_owed and post not in self.copy.posts for post in self.podcast.posts)

    def ask(self, port: int, may_stall: bool = False) -> None:
        """Returns when the response's head has come."""
        self._began, self._response, self.retry_after = time.monotonic(), None, 0
        connection = HTTPConnection("127.0.0.1", port)
        # The response keeps the socket open for as long as it needs it.
        with socket.socket() as connection.sock:
            connection.sock.settimeout(PATIENCE)
            if may_stall:
                # Or the kernel would take megabytes off the proxy's hands.
                connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, CHUNK // 2)
            try:
                connection.sock.connect(("127.0.0.1", port))
                connection.request("GET", self.podcast.path, headers=self._headers())
                response = connection.getresponse()
            except (OSError, HTTPException) as error:
                self.was_refused = True
                return self.checker.blame("failed request", f"{self.podcast.name}: {error!r}")
        self.checker.judge_head(self.podcast, response.status, response.headers)
        if response.status in (200, 226, 304):
            self._response = response
            return
        response.close()
        self.was_refused = True
        if response.status == 503:
            wait = response.headers.get("Retry-After", "")
            self.retry_after = int(wait) if wait.isdecimal() else 1

    def download(self, pause: Callable[[], object] = lambda: None) -> None:
        """A download that breaks off is dropped, and the old tag stays."""
        if self._response is None:
            return
        with self._response as response:
            try:
                while not response.isclosed():
                    pause()
                    self._chunks.append(_shared(response.read(CHUNK)))
                is_whole = not response.length
            except (OSError, HTTPException):
                is_whole = False
        if not is_whole:
            self._response, self._chunks = None, []
            self.checker.blame("failed request", f"{self.podcast.name} broke off")

    def check(self) -> None:
        """Shows the download, if there is one, to the checker."""
        if self._response is not None:
            self._take(self._response, b"".join(self._chunks), self._began)
            self._response, self._chunks = None, []
            self.was_stale |= not self.is_current

    def _decode(self, coding: str, body: bytes) -> bytes:
        return body if coding == "identity" else _decoded(coding, body)


@lru_cache(maxsize=2)
def _decoded(coding: str, body: bytes) -> bytes:
    return DECODERS[coding](body)


def _shared(chunk: bytes) -> bytes:
    """A thousand readers of one body keep one copy of it."""
    first = _place_of(chunk[-64:])
    if not first:
        first.append(chunk)
    return first[0] if first[0] == chunk else chunk


@lru_cache(maxsize=1024)
def _place_of(_end: bytes) -> list[bytes]:
    return []
