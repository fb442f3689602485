"""deltafeed beside nginx, Varnish and bare hyper, and at scale. It needs Linux, wrk, ab, nginx, varnishd and openssl.

cargo build --release --bins --examples && python3 benches/peers.py
"""

import argparse
import signal
import tempfile
from pathlib import Path

from load import cpu, pressure, scale, servers

PARTS = ["cpu", "scale", "idle", "changes"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=1, help="of each round")
    parser.add_argument("--case", default="", help="only the cases with this in their name")
    parser.add_argument("--feeds", type=int, nargs="+", default=[1000, 10_000, 100_000], help="each 100 or more")
    options = parser.parse_args()
    # So that the servers are stopped then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for part in options.parts:
        with tempfile.TemporaryDirectory() as name, servers.stand_in(folder := Path(name), "origin") as origin:
            servers.make_certificate(folder)
            if part == "cpu":
                cpu.measure(folder, origin, options.rounds, options.seconds, options.case)
            elif part == "scale":
                scale.measure(folder, origin, options.rounds, options.seconds, sorted(options.feeds))
            elif part == "idle":
                pressure.idle_connections(folder, origin)
            else:
                pressure.changes(folder, origin, options.rounds, options.seconds)
        print()


if __name__ == "__main__":
    main()
