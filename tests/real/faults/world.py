"""Blogs that keep changing and readers that keep polling, while a scenario breaks things."""

import os
import random
import socket
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import Proxy

from .blog import Blog
from .checker import Checker, store_errors
from .origin import Origin
from .reader import PRIVATE, PUBLIC, Reader

SEED = int(os.environ.get("DELTAFEED_FAULT_SEED", "1"))
# With so long a `stale_wait`, a slow machine is no reason for a stale answer.
SETTINGS = 'refresh = "0s"\nstale_wait = "60s"\n'
CACHED = '[[upstream.feed]]\npath = "/cached/*"\nrefresh = "500ms"\n'


def wait_for(what: str, is_met: Callable[[], object], seconds: float = 90) -> None:
    deadline = time.monotonic() + seconds
    while not is_met():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


def free_port() -> int:
    """Below those that outgoing connections take, so that it stays free while its server is dead."""
    while True:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", random.SystemRandom().randrange(12_000, 32_000)))
            except OSError:
                continue
            return int(probe.getsockname()[1])


class World:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack = folder, stack
        self.random = random.Random(SEED)
        self.blogs = [Blog(f"/live/{number}", SEED) for number in range(2)]
        self.blogs += [Blog(f"/cached/{number}", SEED, refresh=0.5) for number in range(2)]
        self.blogs += [Blog("/cached/0", SEED, visitor) for visitor in ("ann", "bob", "cy")]
        self.checker = Checker()
        self.origin = Origin(self.blogs)
        self.nodes: list[Proxy] = []
        self.readers = [
            Reader(blog, kind, self.checker, SEED)
            for blog in self.blogs
            for kind in (PRIVATE if blog.visitor else PUBLIC)
        ]
        self.killed: set[int] = set()  # The ports whose connections may break.
        self.stopping = threading.Event()
        self.threads: list[threading.Thread] = []
        threading.Thread(target=self.origin.serve_forever, daemon=True).start()
        stack.callback(self.origin.server_close)
        stack.callback(self.origin.shutdown)
        stack.callback(self.origin.closing.set)

    def node(self, top: str = "", settings: str = SETTINGS, wrapper: list[str] | None = None) -> Proxy:
        folder = self.folder / f"node-{len(self.nodes)}"
        folder.mkdir()
        node = Proxy(folder, self.origin.url, settings + CACHED, top, free_port())
        node.wrapper = wrapper or []
        self.nodes.append(self.stack.enter_context(node))
        return node

    def begin(self) -> None:
        """Returns once deltas flow."""
        self.checker.several_nodes = len(self.nodes) > 1
        for reader in self.readers:
            self._poll(reader)
        self.threads = [threading.Thread(target=self._write, daemon=True)]
        self.threads += [threading.Thread(target=self._read, args=[reader], daemon=True) for reader in self.readers]
        for thread in self.threads:
            thread.start()
        self.settle()

    def settle(self) -> None:
        """Waits until every reader has had an answer, and every feed has given a delta, from now on."""
        now = time.monotonic()

        def is_settled() -> bool:
            with_deltas = {reader.copy.blog for reader in self.readers if reader.got_delta > now}
            return len(with_deltas) == len(self.blogs) and all(reader.answered > now for reader in self.readers)

        wait_for("answers to all and deltas of every feed", lambda: self.checker.violations or is_settled())

    def kill(self, node: Proxy) -> None:
        assert node.process.poll() is None, f"the proxy ended by itself: {node.log.read_text()[-2000:]}"
        self.killed.add(node.port)
        node.kill()
        self.checker.count("faults")

    def stop(self) -> None:
        self.stopping.set()
        for thread in self.threads:
            thread.join()
        for reader in self.readers:
            reader.close()

    def logged_errors(self) -> list[float]:
        """When, by the monotonic clock."""
        shift = time.monotonic() - time.time()
        return [moment + shift for node in self.nodes for moment in store_errors(node.log.read_text())]

    def _write(self) -> None:
        pace = random.Random(SEED)
        while not self.stopping.wait(pace.uniform(0, 1.2 / len(self.blogs))):
            pace.choice(self.blogs).change()

    def _read(self, reader: Reader) -> None:
        while not self.stopping.wait(reader.random.uniform(0, reader.kind.pause)):
            try:
                self._poll(reader)
            except Exception:  # noqa: BLE001 - a thread that died would check nothing more
                self.checker.blame("unreadable answer", traceback.format_exc())

    def _poll(self, reader: Reader) -> None:
        blog, port, began = reader.copy.blog, reader.random.choice(self.nodes).port, time.monotonic()
        match reader.poll(port):
            case None:
                pass
            case "connection", _ if port in self.killed:
                self.checker.count("cut off")
            case "connection" | "status", _ if blog.visitor and blog.failed_until >= began:
                self.checker.count("private failed")
            case _, detail:
                self.checker.blame("failed request", f"{blog.name}, {reader.kind.name}: {detail}")


@contextmanager
def running(name: str, folder: Path, report: Callable[[str], None]) -> Iterator[World]:
    """Ends by seeing that all is well again, and that no promise was broken."""
    began = time.monotonic()
    with ExitStack() as stack:
        world = World(folder, stack)
        checker = world.checker
        try:
            yield world
            world.settle()
        finally:
            world.stop()
            checker.close(world.logged_errors())
            report(f"{name} (seed {SEED}, {time.monotonic() - began:.0f} s): {checker.summary()}")
        assert not checker.violations, checker.summary()
        for node in world.nodes:
            assert node.process.poll() is None
            assert "panicked" not in node.log.read_text()
