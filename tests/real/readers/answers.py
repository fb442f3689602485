"""What the proxy sent to readers, from its access log."""

import json
import time
from urllib.request import urlopen

from harness import Proxy

from readers.drivers import Reader

PATH = "/feed"
ACCESS_LOG = '[log]\naccess = "access.log"\nformat = "json"'


class Answers:
    """Needs a proxy with `ACCESS_LOG`, and every request for the feed to go through it."""

    def __init__(self, proxy: Proxy) -> None:
        self.proxy = proxy
        self.seen = 0

    def to(self, reader: Reader) -> int:
        """Have the reader poll, and give the status that it was sent."""
        reader.poll()
        return self._next()

    def look(self) -> bytes:
        """A new subscriber's poll, which shows the proxy the current version."""
        with urlopen(self.proxy.url + PATH, timeout=30) as answer:
            body: bytes = answer.read()
        assert self._next() == 200
        return body

    def _next(self) -> int:
        # A line can trail its answer.
        deadline = time.monotonic() + 10
        while len(statuses := self._logged()) == self.seen:
            assert time.monotonic() < deadline, "the proxy logged no answer"
            time.sleep(0.01)
        self.seen += 1
        assert len(statuses) == self.seen, f"one poll made several requests: {statuses}"
        return statuses[-1]

    def _logged(self) -> list[int]:
        *lines, _unfinished = self.proxy.config.with_name("access.log").read_text().split("\n")
        return [entry["status"] for entry in map(json.loads, lines) if entry["target"] == PATH]
