"""This build beside an earlier one, in the same rounds: CPU per request, and CPU and memory for many feeds.

cargo build --release --bins --examples && python3 benches/releases.py EARLIER_BINARY
"""

import argparse
import signal
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from load import cpu, scale, servers, wrk
from load.servers import Server


def report(name: str, ours: list[float], earlier: list[float]) -> None:
    ratios = [a / b for a, b in zip(ours, earlier, strict=True)]
    print(f"| {name} | {median(ours):.1f} | {median(earlier):.1f} | {wrk.spread(ratios)} |", flush=True)


def requests(folder: Path, origin: Server, binaries: list[str], rounds: int) -> None:
    with ExitStack() as stack:
        pair = [stack.enter_context(servers.deltafeed(new_folder(folder), origin, binary=it)) for it in binaries]
        older = [server.get(cpu.FEED, cpu.GZIP).headers["ETag"] for server in pair]
        origin.get("/publish")
        for server in pair:
            server.purge(servers.HOST)
            server.get(cpu.FEED, cpu.GZIP)
        # For the strongest compression to take the place of the quick one.
        time.sleep(1)
        for case in cpu.CASES:
            loads = [cpu.prepare(case, server, origin, tag)[0] for server, tag in zip(pair, older, strict=True)]
            costs: list[list[float]] = [[], []]
            for turn in range(rounds):
                for side in (turn % 2, 1 - turn % 2):
                    costs[side].append(cpu.run(pair[side], loads[side], 1).cpu_us)
            report(f"{case.name}, CPU µs", *costs)


def many_feeds(folder: Path, origin: Server, binaries: list[str], rounds: int, count: int) -> None:
    seconds: list[list[float]] = [[], []]
    peaks: list[list[float]] = [[], []]
    for turn in range(rounds):
        for side in (turn % 2, 1 - turn % 2):
            with servers.deltafeed(new_folder(folder), origin, binary=binaries[side]) as server:
                scale.fetch_all(server, range(count), cpu.GZIP)
                seconds[side].append(server.cpu_seconds())
                peaks[side].append(server.mebibytes("VmHWM"))
    report(f"Storing {count:,} new feeds, CPU s", *seconds)
    report(f"Storing {count:,} new feeds, peak MiB", *peaks)


def new_folder(parent: Path) -> Path:
    folder = Path(tempfile.mkdtemp(dir=parent))
    servers.make_certificate(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("earlier", help="the binary to compare with")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--feeds", type=int, default=5000)
    options = parser.parse_args()
    # So that the servers are stopped then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    binaries = [servers.BINARY, options.earlier]
    print("| Case | This build | Earlier | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name, servers.stand_in(folder := Path(name), "origin") as origin:
        requests(folder, origin, binaries, options.rounds)
        many_feeds(folder, origin, binaries, max(1, options.rounds // 3), options.feeds)


if __name__ == "__main__":
    main()
