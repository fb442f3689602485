"""Checks the nginx that `deltafeed bench` models against a real one.

Usage: python3 benches/nginx_baseline.py HISTORY...   (folders with a times.tsv; DELTAFEED_BIN names the binary)
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "real"))

from harness import BINARY
from webservers import free_port, nginx

# The model's gzip is zlib-rs, which gives not quite zlib's bytes.
TOLERANCE = 0.03
SITE = """
server_tokens off; types {{ application/xml xml; application/json json; }}
gzip on; gzip_comp_level 6; gzip_vary on; gzip_types application/xml application/json;
server {{ listen 127.0.0.1:{port}; root {root}; }}
"""


def poll(port: int, name: str, tag: str) -> tuple[int, str]:
    """Gives the answer's bytes on the socket, and its tag."""
    condition = f"If-None-Match: {tag}\r\n" if tag else ""
    with socket.create_connection(("127.0.0.1", port), timeout=30) as link, link.makefile("rb") as stream:
        link.sendall(
            f"GET /{name} HTTP/1.1\r\nHost: feeds.example\r\nAccept-Encoding: gzip\r\n{condition}\r\n".encode()
        )
        lines = list(iter(stream.readline, b"\r\n"))
        if lines[0].split()[1] not in (b"200", b"304"):
            raise RuntimeError(f"nginx answered {lines[0]!r}")
        headers = dict(line.decode().strip().split(": ", 1) for line in lines[1:])
        size = sum(map(len, lines)) + 2 + len(stream.read(int(headers.get("Content-Length", 0))))
        while "Transfer-Encoding" in headers:
            line = stream.readline()
            size += len(line) + len(stream.read(int(line, 16) + 2))
            if int(line, 16) == 0:
                break
        return size, headers["ETag"]


def real(history: Path, root: Path, port: int) -> tuple[int, int]:
    """Gives the bytes of a poll after each change, and those of a 304 for the first version."""
    changed, unchanged, tag = [], [], ""
    for line in (history / "times.tsv").read_text().splitlines():
        name, seconds = line.split("\t")[:2]
        served = root / f"feed{Path(name).suffix}"
        served.write_bytes((history / name).read_bytes())
        os.utime(served, (int(seconds), int(seconds)))
        size, tag = poll(port, served.name, tag)
        changed.append(size)
        unchanged.append(poll(port, served.name, tag)[0])
    return sum(changed[1:]), unchanged[0]


def modelled(history: Path, every: str) -> int:
    command = [str(BINARY), "bench", str(history), "--every", every, "--readers", "conditional-gzip", "--json"]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return int(report["feeds"][0]["readers"][0]["counted"]["bytes"]["nginx"])


def modelled_304(history: Path, scratch: Path) -> int:
    """A first version that is written again half-way to the second poll, or to the third, differs by one 304."""
    name, seconds = (history / "times.tsv").read_text().splitlines()[0].split("\t")[:2]
    scratch.mkdir(exist_ok=True)
    (scratch / "feed").write_bytes((history / name).read_bytes())
    bills = []
    for later in (1800, 5400):
        (scratch / "times.tsv").write_text(f"feed\t{seconds}\nfeed\t{int(seconds) + later}\n")
        bills.append(modelled(scratch, "1h"))
    return bills[1] - bills[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("histories", nargs="+", type=Path)
    histories, port, failed = parser.parse_args().histories, free_port(), False
    for history in histories:
        if not (history / "times.tsv").is_file():
            parser.error(f"{history} has no times.tsv")
    print(f"{'history':24}{'real':>10}{'model':>10}{'off by':>9}{'real 304':>10}{'model':>7}")
    with tempfile.TemporaryDirectory() as folder, nginx(Path(folder), port, SITE.format(port=port, root=folder)):
        for history in histories:
            theirs, their_304 = real(history, Path(folder), port)
            ours, our_304 = modelled(history, "change"), modelled_304(history, Path(folder) / "scratch")
            off = ours / theirs - 1
            print(f"{history.name:24}{theirs:10}{ours:10}{off:+9.2%}{their_304:10}{our_304:7}", flush=True)
            failed |= abs(off) > TOLERANCE or our_304 != their_304
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
