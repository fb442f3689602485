"""Time and memory of a podcast host under the fault test's loads, beside nginx. It needs Linux, nginx, openssl and cc.

cargo build --release && DELTAFEED_BIN=target/release/deltafeed target/venv/bin/python benches/podcasts.py --scale 10
"""

import argparse
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "real"))

from faults.podcasts import cases
from faults.podcasts.checker import LoadChecker
from faults.podcasts.host import Host, Result
from faults.podcasts.node import hosting, restart_on_hung_disk
from faults.podcasts.origin import Origin
from load import servers, tiny_items

HANG_SECONDS = 5
COLUMNS = ["Readers", "Seconds", "Of nginx's", "Peak MiB", "Refused", "Stale", "Items lost", "Page ms, median", "Worst"]


class Nginx:
    """The cache of the other benchmarks, with the shortest lifetime that it has."""

    best_coding = "gzip"
    keeps_history = False

    def __init__(self, folder: Path, origin: Origin) -> None:
        folder.mkdir()
        servers.make_certificate(folder)
        self.folder, self.origin, self.stack = folder, servers.Server("origin", origin.pid, origin.port), ExitStack()

    def start(self) -> None:
        self.server = self.stack.enter_context(servers.nginx(self.folder, self.origin, fresh_for="1s"))
        self.port = self.server.port

    def stop(self) -> None:
        self.stack.close()

    def peak(self) -> int:
        return int(self.server.mebibytes("VmHWM") * 2**20)

    def await_expiry(self) -> None:
        """nginx counts in whole seconds."""
        time.sleep(2)


def hung_disk(host: Host, scale: int) -> Result:
    """After a restart, new readers ask for stored feeds, and the store's reads hang for a while."""
    podcasts = cases.usual(host, 2 * scale)
    for podcast in podcasts:
        host.subscriber(podcast)
    disk = restart_on_hung_disk(host)
    readers = [host.reader(podcast, delta=False) for podcast in podcasts for _ in range(5)]
    with host.crowd(readers) as result, ThreadPoolExecutor(1) as pool:
        with disk.hanging():
            polling = pool.submit(host.poll, readers)
            time.sleep(HANG_SECONDS)
        result.seconds = polling.result()
    return result


CASES: dict[str, tuple[str, Callable[[Host, int], Result]]] = {
    "crowd": ("Cold start, one 25 MB feed", cases.cold_crowd),
    "deltas": (f"Cold start, {cases.TAGS} different tags", cases.cold_deltas),
    "disk": (f"The disk hangs for {HANG_SECONDS} s", hung_disk),
    "new": ("New 1 MB feeds arrive together", cases.first_sight),
    "changes": ("5 MB feeds change together", cases.changing_together),
    "stalls": ("Stalled downloads", cases.stalled_downloads),
    "tiny": ("500,000 tiny items in 16 MB", tiny_items.measure),
}


def print_row(case: str, server: str, result: Result, peer: Result | None = None) -> None:
    peak = f"{result.peak >> 20}" + (f" ({result.peak / tiny_items.SIZE:.1f} times the feed)" if case == "tiny" else "")
    ratio = f"{result.seconds / peer.seconds:.2f}" if peer else ""
    pages = [f"{1000 * pick(result.page_seconds):.0f}" for pick in (median, max)]
    pages[-1] += f" ({result.wrong_pages} failed)" if result.wrong_pages else ""
    cells = [CASES[case][0], server, result.readers, f"{result.seconds:.2f}", ratio, peak]
    print("|", " | ".join(map(str, [*cells, result.refused, result.stale, result.lost, *pages])), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--scale", type=int, default=1, help="times the fault test's readers and feeds")
    parser.add_argument("--no-nginx", action="store_true", help="leave out the comparison")
    options = parser.parse_args()
    # So that the servers are stopped then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    print(f"| Case | Server | {' | '.join(COLUMNS)} |\n|---|---|{'--:|' * len(COLUMNS)}")
    checker = LoadChecker()
    with ExitStack() as stack:
        stack.callback(lambda: print(f"\ndeltafeed's answers: {checker.summary()}", file=sys.stderr))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        host = stack.enter_context(hosting(folder, checker))
        # nginx makes none of our promises, so what its checker objects to is not reported.
        peer = Host(host.origin, Nginx(folder / "nginx", host.origin), LoadChecker(), host.podcasts)
        if not options.no_nginx:
            peer.cache.start()
            stack.callback(peer.cache.stop)
        for case in dict.fromkeys(options.cases):
            measure, theirs = CASES[case][1], None
            ours = measure(host, options.scale)
            if not options.no_nginx and case != "disk":
                peer.cache.await_expiry()
                theirs = measure(peer, options.scale)
            print_row(case, "deltafeed", ours, theirs)
            if theirs:
                print_row(case, "nginx", theirs)
    sys.exit(bool(checker.violations))


if __name__ == "__main__":
    main()
