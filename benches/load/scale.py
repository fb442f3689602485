"""From a thousand feeds to a hundred thousand: rate, memory, start-up, the store and the background fetcher."""

import gzip
import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from . import servers, wrk
from .servers import Server

SIZE = 30_000
CLIENTS = 8
POLLS = 500_000
CONDITIONAL = 0.95
GZIP = {"Accept-Encoding": "gzip"}
IDLE_SECONDS = 5


def path(number: int) -> str:
    return f"/feed/{SIZE}/{number}"


def fetch_all(server: Server, numbers: range, headers: dict[str, str]) -> list[str]:
    """Asks for each feed once, and gives their tags."""

    def share(client: int) -> dict[int, str]:
        connection = server.connect()
        answers = ((number, servers.ask(connection, path(number), headers)) for number in numbers[client::CLIENTS])
        return {number: answer.headers["ETag"] for number, answer in answers if answer.status == 200}

    with ThreadPoolExecutor(CLIENTS) as pool:
        tags = {number: tag for part in pool.map(share, range(CLIENTS)) for number, tag in part.items()}
    return [tags[number] for number in numbers]


def write_polls(file: Path, tags: list[str], seed: int) -> wrk.Load:
    """By Zipf's law: the n-th most popular feed is polled n times less often than the first."""
    draw = random.Random(seed)
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(tags) + 1)))
    numbers = draw.choices(range(len(tags)), cum_weights=weights, k=POLLS)
    file.write_text("".join(f"{path(n)} {tags[n] if draw.random() < CONDITIONAL else ''}\n" for n in numbers))
    return wrk.Load("/", GZIP, requests=file)


def origin_requests(origin: Server) -> int:
    return int(origin.get("/requests").body)


def step(folder: Path, origin: Server, tags: list[str], count: int, rounds: int, seconds: int) -> None:
    with servers.deltafeed(folder, origin) as ours:
        # Only a feed that was asked for twice is fetched in the background.
        fetch_all(ours, range(len(tags), count), GZIP)
        tags += fetch_all(ours, range(len(tags), count), GZIP)
    sample = range(0, count, count // 100)
    compressed = sum(len(gzip.compress(origin.get(path(number)).body)) for number in sample) * count / len(sample)
    stored = sum(file.stat().st_size for file in folder.glob("deltafeed.db*"))

    # Two days later, every feed is overdue.
    with servers.deltafeed(folder, origin, days_ahead=2) as ours:
        start, asked, cpu = ours.start_seconds, origin_requests(origin), ours.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        fetches, busy = (origin_requests(origin) - asked) / IDLE_SECONDS, (ours.cpu_seconds() - cpu) / IDLE_SECONDS

    with servers.deltafeed(folder, origin) as ours:
        # Every feed is in use, not only those that the rounds happen to draw.
        every = folder / "every"
        every.write_text("".join(f"{path(number)} {tag}\n" for number, tag in enumerate(tags)))
        sweep, swept = wrk.Load("/", GZIP, requests=every), 0.0
        while swept < count:
            swept += wrk.run(ours, sweep, 2 + count // 10_000).per_second * (2 + count // 10_000)
        one, pairs = write_polls(folder / "one", tags[:1], 0), []
        for turn in range(rounds + 1):
            many = write_polls(folder / "many", tags, turn)
            pairs.append((wrk.run(ours, many, seconds), wrk.run(ours, one, seconds)))
        # The first round warms the caches.
        del pairs[0]
        if any(abs(many.answer_bytes / one.answer_bytes - 1) > 0.25 for many, one in pairs):
            raise SystemExit(f"with {count} feeds the answers are not 95% 304s: {pairs}")
        cells = [f"{count:,}", f"{median(many.per_second for many, _ in pairs):,.0f}"]
        cells += [wrk.spread([many.per_second / one.per_second for many, one in pairs])]
        cells += [f"{median(many.cpu_us for many, _ in pairs):.1f}", f"{ours.mebibytes('VmHWM'):.0f}"]
    cells += [
        f"{start * 1000:.0f}",
        f"{stored / 2**20:,.0f}",
        f"{stored / compressed:.2f}",
        f"{fetches:.0f}",
        f"{busy:.0%}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def measure(folder: Path, origin: Server, rounds: int, seconds: int, counts: list[int]) -> None:
    print("| Feeds | Per second | Of one feed's | CPU µs | Peak MiB | Start ms | Store MiB | Of gzipped feeds ", end="")
    print("| Background fetches per second | Their share of a core |\n|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
    tags: list[str] = []
    for count in counts:
        step(folder, origin, tags, count, rounds, seconds)
