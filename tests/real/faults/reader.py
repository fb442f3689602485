"""Readers of each kind, which show every answer to the checker."""

import gzip
import random
import string
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPResponse

import brotli  # type: ignore[import-untyped]

from .blog import Blog
from .checker import Answer, Checker, Copy

PATIENCE = 90
HOST = "blog.example"


@dataclass(frozen=True)
class Kind:
    name: str
    validator: str = ""
    delta: bool = False
    coding: str = "identity"
    pause: float = 0.3  # The longest between polls. Long ones give posts the time to scroll off.


PUBLIC = [
    Kind("delta by tag", "ETag", delta=True),
    Kind("seldom, delta by tag", "ETag", delta=True, coding="gzip", pause=6),
    Kind("delta by date", "Last-Modified", delta=True, coding="br", pause=3),
    Kind("conditional by tag", "ETag", coding="gzip"),
    Kind("conditional by date", "Last-Modified", pause=1),
    Kind("plain"),
    Kind("compressed", coding="br", pause=1),
    Kind("made-up tag", "made up", delta=True, pause=2),
]
PRIVATE = [Kind("delta by tag", "ETag", delta=True, coding="gzip", pause=1)]
DECODERS: dict[str, Callable[[bytes], bytes]] = {"identity": bytes, "gzip": gzip.decompress, "br": brotli.decompress}


class Reader:
    def __init__(self, blog: Blog, kind: Kind, checker: Checker, seed: int) -> None:
        self.kind, self.checker, self.copy = kind, checker, Copy(blog)
        self.random = random.Random(f"{seed} {blog.name} {kind.name}")
        self.validator: str | None = None
        self.connections: dict[int, HTTPConnection] = {}
        self.used: dict[int, float] = {}
        self.answered = float("-inf")  # When the last poll that got an answer began.
        self.got_delta = float("-inf")

    def poll(self, port: int) -> tuple[str, str] | None:
        """Returns how it failed, if it did: "connection", "timeout" or "status", and the detail."""
        began = time.monotonic()
        connection = self.connections.setdefault(port, HTTPConnection("127.0.0.1", port, timeout=PATIENCE))
        # As any reader would, before the proxy closes it as idle.
        if began - self.used.get(port, began) > 10:
            connection.close()
        try:
            connection.request("GET", self.copy.blog.path, headers=self._headers())
            response = connection.getresponse()
            body = response.read()
        except (OSError, HTTPException) as error:
            connection.close()
            return "timeout" if isinstance(error, TimeoutError) else "connection", repr(error)
        self.used[port] = time.monotonic()
        if response.status not in (200, 226, 304):
            return "status", f"{response.status} {body[:200]!r}"
        self._take(response, body, began)
        return None

    def _headers(self) -> dict[str, str]:
        headers = {"Host": HOST, "Accept-Encoding": self.kind.coding}
        if self.kind.delta:
            headers["A-IM"] = "feed"
        if self.copy.blog.visitor:
            headers["Cookie"] = f"visitor={self.copy.blog.visitor}"
        if self.kind.validator == "made up":
            headers["If-None-Match"] = made_up_tag(self.random)
        elif self.validator:
            headers["If-None-Match" if self.kind.validator == "ETag" else "If-Modified-Since"] = self.validator
        return headers

    def _take(self, response: HTTPResponse, body: bytes, began: float) -> None:
        coding = response.headers.get("Content-Encoding", "identity")
        if coding not in ("identity", self.kind.coding):
            return self.checker.blame("4", f"{self.kind.name} did not offer {coding}")
        body = self._decode(coding, body) if body else body
        # A private feed has the origin's date, and is never stored.
        dated = "Last-Modified" in response.headers and not self.copy.blog.visitor
        answer = Answer(response.status, body, began, self.kind.delta, self.validator is not None, dated)
        self.checker.judge(self.copy, answer, self.kind.name)
        if response.status != 304:
            self.validator = response.headers.get(self.kind.validator)
        if response.status == 226:
            self.got_delta = began
        self.answered = began

    def _decode(self, coding: str, body: bytes) -> bytes:
        return DECODERS[coding](body)

    def close(self) -> None:
        for connection in self.connections.values():
            connection.close()


def made_up_tag(source: random.Random) -> str:
    """In the form of a real one, so that it has to be looked up."""
    return f'"{source.choice(string.digits)}{"".join(source.choices(string.ascii_letters, k=10))}"'
