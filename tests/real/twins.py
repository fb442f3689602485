"""One origin reached in two ways, directly and through deltafeed at its defaults, each behind its own copy of a front."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fronts.stock import Front
from harness import Clock, DefaultProxy
from waiting import until
from webservers import free_port
from wire import HOST, Answer, Client, Headers, Reader

# What deltafeed may cost the origin for each feed in a day, beyond what its readers alone would.
EXTRA_REQUESTS, EXTRA_FULL_FEEDS = 2, 1


@dataclass
class Door:
    """One of the origin's two ports. Its log has a status, the body's bytes and the request line for each request."""

    log: Path
    port: int = field(default_factory=free_port)
    read: int = 0

    def work(self) -> list[tuple[str, int]]:
        """The target and status of each request since the last call."""
        # A line can trail its answer, so wait for that of a later request.
        marker = f"/marker-{self.read}.txt"
        Client(self.port).get(marker)
        until(lambda: marker in self.log.read_text(), 30)
        lines = [line.split() for line in self.log.read_text().splitlines()]
        new, self.read = lines[self.read :], len(lines)
        # Apache wakes its idle processes with `OPTIONS *`, at one of its ports.
        return [(target, int(status)) for status, _, _, target, _ in new if not target.startswith(("/marker-", "*"))]


@dataclass
class Side:
    door: Door
    # The port of the front's upstream, and the one that clients connect to. Without a front they are the same.
    back: int
    port: int

    def client(self) -> Client:
        return Client(self.port)

    def location(self, answer: Answer) -> str:
        """With names for the ports, and without the ids that tell one side's new posts from the other's."""
        text = answer.headers.get("Location", "")
        for port, name in [(self.back, "BACK"), (self.port, "FRONT")]:
            text = re.sub(rf"(:|%3A){port}\b", rf"\1{name}", text)
        return re.sub(r"(?<=[/-])\d+$", "ID", text)


class Twins:
    """Makes the same requests on both sides, and notes in `faults` whatever is worse through deltafeed."""

    def __init__(self, direct: Side, through: Side, clock: Clock) -> None:
        self.direct = direct
        self.through = through
        self.clock = clock
        self.faults: list[str] = []
        self.rounds = 0
        self.readers: dict[str, tuple[Reader, Reader]] = {}

    def compare(self, what: str, status: int | None, direct: Answer, through: Answer, same_text: bool = True) -> None:
        """`status` is what the origin must answer, or two equal failures would pass."""
        assert status in (None, direct.status), f"{what}: {direct}"
        if through.status != direct.status:
            self.faults.append(f"{what}: status {through.status}, not {direct.status}")
        # A redirect to the origin's own port is broken, so it may be mended.
        wanted, got = self.direct.location(direct), self.through.location(through)
        if got not in (wanted, wanted.replace(f"{HOST}:BACK", HOST)):
            self.faults.append(f"{what}: redirect to {got}, not {wanted}")
        if same_text and not wanted and through.content != direct.content:
            self.faults.append(f"{what}: another body")
        # Two pages with their own nonces and times differ by a few bytes, even from the origin.
        self.compare_sizes(what, direct, through, 0 if same_text else 20 + len(direct.body) // 100)

    def compare_sizes(self, what: str, direct: Answer, through: Answer, slack: int = 0) -> None:
        if len(through.body) > len(direct.body) + slack:
            self.faults.append(f"{what}: {len(through.body)} bytes, not {len(direct.body)}")

    def ask(self, status: int | None, method: str, target: str, headers: Headers) -> list[Answer]:
        answers = [side.client().ask(method, target, headers) for side in (self.direct, self.through)]
        self.compare(f"{method} {target} {headers}", status, *answers)
        return answers

    def revisit(self, target: str, headers: Headers) -> None:
        """Gets a file, and asks again with each validator that came with it."""
        first = self.ask(200, "GET", target, headers)
        for name, condition in [("ETag", "If-None-Match"), ("Last-Modified", "If-Modified-Since")]:
            direct, through = (
                side.client().get(target, headers | {condition: answer.headers.get(name, "")})
                for side, answer in zip((self.direct, self.through), first, strict=True)
            )
            # Apache does not know the ETag of a file that it has compressed, and answers 200.
            if through.status != 304:
                self.compare(f"{target} {headers} with {condition}", None, direct, through)

    def subscribe(self, name: str, reader: Callable[[Client], Reader]) -> None:
        self.readers[name] = (reader(self.direct.client()), reader(self.through.client()))

    def poll(self, when: str, may_lose_304: Collection[str] = ()) -> None:
        self.rounds += 1
        for name, (alone, behind) in self.readers.items():
            what, direct, through = f"reader {name}, {when}", alone.poll(), behind.poll()
            if behind.seen != alone.seen:
                self.faults.append(f"{what}: differs by {behind.seen ^ alone.seen}")
            if name in may_lose_304 and (direct.status, through.status) == (304, 200):
                continue
            better = {304, 226} if "A-IM" in behind.headers else {304}
            if through.status != direct.status and (direct.status == 304 or through.status not in better):
                self.faults.append(f"{what}: status {through.status}, not {direct.status}")
            self.compare_sizes(what, direct, through)

    def compare_work(self, private: list[str]) -> None:
        feeds = {reader.target for reader, _ in self.readers.values()}
        direct, through = self.direct.door.work(), self.through.door.work()
        assert direct and through
        # A cache that used to share a feed with a cookie or a token no longer may, as docs/fronting.md says.
        for target in private:
            if sum(url == target for url, _ in direct) < self.rounds:
                direct = [line for line in direct if line[0] != target] + [(target, 200)] * self.rounds
        for what, statuses, extra in [("requests", range(600), EXTRA_REQUESTS), ("200s", [200], EXTRA_FULL_FEEDS)]:
            alone, behind = (Counter(url for url, status in log if status in statuses) for log in (direct, through))
            for target, count in behind.items():
                if count > alone[target] + (extra if target in feeds else 0):
                    self.faults.append(f"{target}: {count} {what} at the origin, not {alone[target]}")


@contextmanager
def twins(folder: Path, doors: tuple[Door, Door], front: Front | None) -> Iterator[Twins]:
    proxy = DefaultProxy(folder, f"http://127.0.0.1:{doors[1].port}")
    clock = Clock(proxy)
    with proxy, ExitStack() as stack:
        sides = []
        for name, door, back in zip(("direct", "through"), doors, (doors[0].port, proxy.port), strict=True):
            door.work()
            sides.append(Side(door, back, free_port() if front else back))
            if front:
                (folder / name).mkdir()
                stack.enter_context(front(folder / name, sides[-1].port, back))
        yield Twins(*sides, clock)
