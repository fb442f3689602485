"""CPU time and peak memory of the proxy as a feed grows, and for feeds built to be costly.

    cargo build --release && DELTAFEED_BIN=target/release/deltafeed python3 benches/scaling.py

Each case gets a new process, which meets the feed, stores a second version, and answers a delta reader.
"""

import gzip
import http.client
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "real"))
from harness import Proxy, serving

ROUNDS = 3


def rss(items: str, prolog: str = "") -> bytes:
    return f'{prolog}<rss version="2.0"><channel><title>Scale</title>{items}</channel></rss>'.encode()


def posts(count: int, size: int) -> Callable[[int], bytes]:
    def text(post: int) -> str:
        return " ".join(f"{post * 7919 + word * word:x}" for word in range(size // 4))[:size]

    def version(number: int) -> bytes:
        newest_first = range(count + number, number, -1)
        return rss("".join(f"<item><guid>{n}</guid><description>{text(n)}</description></item>" for n in newest_first))

    return version


def nested(number: int) -> bytes:
    return rss(f"<item><guid>{number}</guid>{'<a>' * 140_000}{'</a>' * 140_000}</item>")


def entity_bomb(number: int) -> bytes:
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(30))
    items = "".join(f"<item><guid>{post}</guid><title>&e30;</title></item>" for post in (number + 1, number))
    return rss(items, f'<!DOCTYPE rss [<!ENTITY e0 "boom">{entities}]>')


def gzip_bomb(number: int) -> bytes:
    start = gzip.compress(f"<rss><channel><item><guid>{number}</guid><title>".encode())
    return start + gzip.compress(b"a" * (64 << 20)) * 64


CASES = {
    "10 KB": posts(10, 1_000),
    "1 MB": posts(100, 10_000),
    "10 MB": posts(1_000, 10_000),
    "30 MB": posts(3_000, 10_000),
    "10,000 tiny items": posts(10_000, 8),
    "100,000 tiny items": posts(100_000, 8),
    "140,000 levels deep": nested,
    "Entity bomb, 10^30": entity_bomb,
    "gzip bomb, 4 GiB": gzip_bomb,
}


def poll(port: int, tag: str | None) -> tuple[int, str | None]:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", "/feed", headers={"A-IM": "feed"} | ({"If-None-Match": tag} if tag else {}))
    answer = connection.getresponse()
    answer.read()
    connection.close()
    return answer.status, answer.getheader("ETag")


def usage(pid: int) -> tuple[float, float]:
    """Milliseconds on a CPU, over all threads, and peak resident MiB."""
    nanoseconds = sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    peak = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM"))
    return nanoseconds / 1e6, int(peak.split()[1]) / 1024


def measure(first: bytes, second: bytes) -> tuple[float, float, int]:
    settings = 'refresh = "0s"\nstale_wait = "60s"\nbackground = false'
    with (
        tempfile.TemporaryDirectory() as folder,
        serving() as origin,
        Proxy(Path(folder), origin.url, settings) as proxy,
    ):
        if first.startswith(b"\x1f\x8b"):
            origin.headers["Content-Encoding"] = "gzip"
        idle, _ = usage(proxy.process.pid)
        origin.body = first
        _, tag = poll(proxy.port, None)
        origin.body = second
        status, _ = poll(proxy.port, tag)
        cpu, peak = usage(proxy.process.pid)
        return cpu - idle, peak, status


def main() -> None:
    print("| Feed | MB sent by the origin | Answer | CPU ms | Peak MiB |\n|---|--:|--:|--:|--:|")
    for name, version in CASES.items():
        first, second = version(1), version(2)
        cpu, peak, status = zip(*(measure(first, second) for _ in range(ROUNDS)), strict=True)
        figures = f"{statistics.median(cpu):.0f} | {statistics.median(peak):.0f}"
        print(f"| {name} | {len(second) / 1e6:.2f} | {status[0]} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
