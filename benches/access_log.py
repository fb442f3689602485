"""`bench --log` on made-up gzipped logs, beside `zcat | awk` counting each URL's bytes: time and peak memory.

cargo build --release && python3 benches/access_log.py target/release/deltafeed
"""

import argparse
import gzip
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

START, SECONDS = 1_760_000_000, 30 * 86400
BATCH = 1000
READERS = [
    "Mozilla/5.0 (compatible; Miniflux/2.2.6; +https://miniflux.app)",
    "FreshRSS/1.26.1 (Linux; https://freshrss.org)",
    "Liferea/1.15.8 (Linux; https://lzone.de/liferea/)",
    "Feedbin feed-id:34 - 5 subscribers",
    "python-requests/2.32.3",
    "curl/8.5.0",
]
BROWSER = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36"
AWK = "{ bytes[$7] += $10 } END { for (url in bytes) count++; print count }"
AWK_JSON = "{ bytes[$36]++ } END { for (url in bytes) count++; print count }"

# A client's number, its User-Agent, the target, the status and the size.
Request = tuple[int, str, str, int, int]
Traffic = Callable[[int, int], Request]


def poll(line: int, day: int, clients: int, feeds: int) -> Request:
    client = line % clients
    agent = READERS[client % len(READERS)]
    is_current = client % len(READERS) < 4 and random.random() > 0.05
    return client, agent, f"/{client % feeds}/feed/", *((304, 0) if is_current else (200, 20_000 + day // 3 * 50))


def site(line: int, day: int) -> Request:
    if line % 4 == 0:
        return poll(line // 4, day, 4000, 50)
    page = random.randrange(20_000)
    return random.randrange(1 << 20), BROWSER, f"/images/{page}.png" if line % 2 else f"/posts/{page}/", 200, page


def new_everything(line: int, _: int) -> Request:
    name = f"{line * 2654435761 % (1 << 32):x}".translate(str.maketrans("0123456789", "ghijklmnop"))
    return line, f"{name}/1.0 (+https://{name}.example/)", f"/{name}/feed/", 200, 20_000


def combined(request: Request, when: int, date: str) -> str:
    client, agent, target, status, size = request
    return f'{address(client)} - - [{date}] "GET {target} HTTP/1.1" {status} {size} "-" "{agent}"\n'


def caddy(request: Request, when: int, date: str) -> str:
    client, agent, target, status, size = request
    return (
        f'{{"level":"info","ts":{when}.123456,"logger":"http.log.access","msg":"handled request","request":{{'
        f'"remote_ip":"{address(client)}","remote_port":"41342","client_ip":"{address(client)}","proto":"HTTP/2.0",'
        f'"uri":"{target}","method":"GET","host":"blog.example","headers":{{"User-Agent":["{agent}"],"Accept":["*/*"],'
        '"Accept-Encoding":["gzip"]},"tls":{"resumed":false,"version":772,"cipher_suite":4865,"proto":"h2",'
        f'"server_name":"blog.example"}}}},"bytes_read":0,"user_id":"","duration":0.000929,"size":{size},'
        f'"status":{status},"resp_headers":{{"Server":["Caddy"],"Content-Type":["text/xml; charset=utf-8"]}}}}\n'
    )


def address(client: int) -> str:
    return f"10.{client >> 16 & 255}.{client >> 8 & 255}.{client & 255}"


CASES: list[tuple[str, Traffic, Callable[[Request, int, str], str]]] = [
    ("A site where a quarter of the requests are polls", site, combined),
    ("The same in Caddy's JSON", site, caddy),
    ("Only polls, of one feed", lambda line, day: poll(line, day, 10_000, 1), combined),
    ("A new feed, client and program on every line", new_everything, combined),
]


def write(file: Path, lines: int, traffic: Traffic, form: Callable[[Request, int, str], str]) -> None:
    random.seed(0)
    with gzip.open(file, "wt", compresslevel=1) as log:
        for first in range(0, lines, BATCH):
            when = START + first * SECONDS // lines
            date = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(when))
            batch = range(first, min(first + BATCH, lines))
            log.write("".join(form(traffic(line, when // 86400 % 1000), when, date) for line in batch))


def measure(command: list[str], source: Path | None = None) -> tuple[float, float, bytes]:
    """Returns the seconds, the peak MiB and the output. `source` is decompressed into the command's input."""
    start = time.monotonic()
    zcat = subprocess.Popen(["zcat", source], stdout=subprocess.PIPE) if source else None
    with subprocess.Popen(command, stdin=zcat.stdout if zcat else None, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status or (zcat and zcat.wait()):
        raise SystemExit(f"{command[0]} failed")
    return time.monotonic() - start, usage.ru_maxrss / 1024, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("--lines", type=int, default=10_000_000)
    options = parser.parse_args()
    print(f"| {options.lines:,} lines | Seconds | Peak MiB | awk, seconds | awk, peak MiB | Time, of awk's |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "access.log.gz"
        for name, traffic, form in CASES:
            write(log, options.lines, traffic, form)
            seconds, peak, output = measure([options.binary, "bench", "--json", "--log", str(log)])
            report = json.loads(output)
            if report["lines"]["read"] != options.lines or not report["feeds"]:
                raise SystemExit(f"{name}: the log was misread: {report['lines']}")
            awk = ["awk", AWK] if form is combined else ["awk", '-F"', AWK_JSON]
            theirs, their_peak, _ = measure(awk, log)
            figures = f"{seconds:.1f} | {peak:.0f} | {theirs:.1f} | {their_peak:.0f} | {seconds / theirs:.2f}"
            print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
