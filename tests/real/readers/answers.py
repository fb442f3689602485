"""What the proxy sent to readers, from its debug log."""

import re
import time
from urllib.request import urlopen

from harness import Proxy

from readers.drivers import Reader

PATH = "/feed"


class Answers:
    """Needs `DELTAFEED_LOG=debug`, and every request for the feed to go through it."""

    def __init__(self, proxy: Proxy) -> None:
        self.proxy = proxy
        self.seen = 0

    def to(self, reader: Reader) -> int:
        """Have the reader poll, and give the status that it was sent."""
        reader.poll()
        return self._next()

    def look(self) -> None:
        """Another subscriber's poll, which shows the proxy the current version."""
        with urlopen(self.proxy.url + PATH, timeout=30) as answer:
            answer.read()
        assert self._next() == 200

    def _next(self) -> int:
        # A thread copies the log, so a line can trail its answer.
        deadline = time.monotonic() + 10
        while len(statuses := self._logged()) == self.seen:
            assert time.monotonic() < deadline, "the proxy logged no answer"
            time.sleep(0.01)
        self.seen += 1
        assert len(statuses) == self.seen, f"one poll made several requests: {statuses}"
        return int(statuses[-1])

    def _logged(self) -> list[str]:
        log = self.proxy.log.read_text() if self.proxy.log.exists() else ""
        return re.findall(rf'path="{PATH}" status=(\d{{3}})', log)
