"""The proxy at its default limits, with each process's memory, log and metrics held to account."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from harness import Proxy

from ..flood import peak_rss
from ..hung_disk import HungDisk
from ..world import free_port
from .checker import LoadChecker, unreported
from .host import Host
from .origin import Origin, serving

MEMORY = 256 << 20  # The default of `memory`.
LATE_ANSWERS = re.compile(r'^deltafeed_stale_answers_total\{cause="slow"\} (\d+)', re.MULTILINE)


class Node:
    """Each poll is revalidated, so that any older version is a late answer."""

    best_coding = "br"
    keeps_history = True

    def __init__(self, folder: Path, origin: Origin, checker: LoadChecker) -> None:
        folder.mkdir()
        self.checker, self.port, self.admin_port = checker, free_port(), free_port()
        self.store = folder / "deltafeed.db"
        admin = f'admin.listen = "127.0.0.1:{self.admin_port}"'
        self.proxy = Proxy(folder, f"http://127.0.0.1:{origin.port}", 'refresh = "0s"', admin, self.port)
        self.lives = 0

    def start(self) -> None:
        self.lives += 1
        self.proxy.log = self.store.with_name(f"proxy-{self.lives}.log")
        self.proxy.log.touch()
        self.proxy.start()
        self._seen_before, self._counted_before = self.checker.figures.copy(), self._count_of_late_answers()

    def stop(self) -> None:
        try:
            self._audit()
        finally:
            self.proxy.kill()

    def peak(self) -> int:
        return peak_rss(self.proxy)

    def await_expiry(self) -> None:
        """Nothing is ever fresh."""

    def _audit(self) -> None:
        assert self.proxy.process.poll() is None, f"the proxy ended by itself: {self.proxy.log.read_text()[-2000:]}"
        if self.peak() >= 2 * MEMORY:
            self.checker.blame("memory", f"a peak of {self.peak() >> 20} MiB")
        # The log and the metrics may lag behind the responses.
        deadline = time.monotonic() + 5
        while (gaps := self._unreported()) and time.monotonic() < deadline:
            time.sleep(0.1)
        for gap in gaps:
            self.checker.blame("unreported", gap)
        if "panicked" in self.proxy.log.read_text():
            self.checker.blame("panic", f"see {self.proxy.log}")

    def _unreported(self) -> list[str]:
        seen, counted = self.checker.figures - self._seen_before, self._count_of_late_answers() - self._counted_before
        return unreported(seen["refused"], seen["delayed"], self.proxy.log.read_text(), counted)

    def _count_of_late_answers(self) -> int:
        with closing(HTTPConnection("127.0.0.1", self.admin_port, timeout=90)) as connection:
            connection.request("GET", "/metrics")
            return sum(map(int, LATE_ANSWERS.findall(connection.getresponse().read().decode())))


def restart_on_hung_disk(host: Host) -> HungDisk:
    """Until the next restart, the store's reads hang whenever the result says so."""
    node = host.cache
    assert isinstance(node, Node)
    disk = HungDisk(node.store)
    node.proxy.wrapper = disk.wrapper
    host.restart()
    node.proxy.wrapper = []
    return disk


@contextmanager
def hosting(folder: Path, checker: LoadChecker) -> Iterator[Host]:
    """Leaves only the logs behind, since the feeds and the store take hundreds of megabytes."""
    with serving(folder / "origin") as origin:
        node = Node(folder / "proxy", origin, checker)
        node.start()
        try:
            yield Host(origin, node, checker)
            node.stop()
        finally:
            node.proxy.kill()
            for file in [*folder.glob("origin/*/feed/*"), *folder.glob("proxy/*.db*")]:
                file.unlink()
