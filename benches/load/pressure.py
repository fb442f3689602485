"""What idle connections cost, and what others' changes do to a quiet feed's readers."""

import os
import resource
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from . import scale, servers, wrk
from .servers import Server

IDLE = 10_000
BUSY_HOST = {"Host": "busy.example", "Accept-Encoding": "gzip, br"}
HUGE = "/feed/30000000/1"


def idle_connections(folder: Path, origin: Server) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with servers.deltafeed(folder, origin, top='reader_timeout = "5m"') as ours:
        held = {"If-None-Match": ours.get(scale.path(0)).headers["ETag"]}
        before, connections = ours.mebibytes(), [ours.connect() for _ in range(IDLE)]
        statuses = {servers.ask(connection, scale.path(0), held).status for connection in connections}
        time.sleep(2)
        after, descriptors = ours.mebibytes(), len(os.listdir(f"/proc/{ours.pid}/fd"))
        # Each must still be usable.
        statuses |= {servers.ask(connection, scale.path(0), held).status for connection in connections}
        for connection in connections:
            connection.close()
    if statuses != {304} or descriptors < IDLE:
        raise SystemExit(f"{descriptors} descriptors were open, and the answers were {statuses}")
    print(f"{IDLE:,} idle connections, each after one request: {after:.0f} MiB resident, from {before:.0f}")


def _yield_to_others(thread: int) -> None:
    """The origin and the changing feeds' readers stand for other machines."""
    os.setpriority(os.PRIO_PROCESS, thread, 19)


def changes(folder: Path, origin: Server, rounds: int, seconds: int) -> None:
    _yield_to_others(origin.pid)
    with servers.deltafeed(folder, origin) as ours:
        polls = folder / "quiet"
        polls.write_text(f"{scale.path(0)} {ours.get(scale.path(0)).headers['ETag']}\n")
        load = wrk.Load("/", {}, requests=polls, pause_ms=2, connections=16)
        kinds: dict[str, Callable[[], object]] = {
            "1,000 feeds": lambda: scale.fetch_all(ours, range(1000), BUSY_HOST),
            "One of 30 MB": lambda: ours.get(HUGE, BUSY_HOST),
        }
        print(
            "| What changes, again and again | Quiet p99 µs | p99 meanwhile, of that | Changes seen |\n|---|--:|--:|--:|"
        )
        for name, fetch in kinds.items():
            fetch()
            quiet, ratios, changed = [], [], 0
            for _ in range(rounds):
                _await_rest(ours)
                quiet.append(wrk.run(ours, load, seconds).p99_us)
                done = threading.Event()
                with ThreadPoolExecutor(1) as pool:
                    changing = pool.submit(_keep_changing, ours, origin, fetch, done)
                    try:
                        ratios.append(wrk.run(ours, load, seconds).p99_us / quiet[-1])
                    finally:
                        done.set()
                    changed += changing.result()
            print(f"| {name} | {median(quiet):.0f} | {wrk.spread(ratios)} | {changed} |", flush=True)


def _keep_changing(ours: Server, origin: Server, fetch: Callable[[], object], done: threading.Event) -> int:
    _yield_to_others(threading.get_native_id())
    count = 0
    while not done.is_set():
        origin.get("/publish")
        ours.purge(BUSY_HOST["Host"])
        fetch()
        count += 1
    return count


def _await_rest(server: Server) -> None:
    """Strong compression goes on after the changes have ended."""
    while True:
        before = server.cpu_seconds()
        time.sleep(0.5)
        if server.cpu_seconds() - before < 0.05:
            return
