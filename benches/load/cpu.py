"""CPU per request for one 100 KB feed, against nginx, Varnish and bare hyper."""

import gzip
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from . import ab, handshakes, servers, wrk
from .servers import Server

FEED = "/feed/100000/1"
GZIP = {"Accept-Encoding": "gzip"}


@dataclass(frozen=True)
class Case:
    name: str
    status: int
    closes: bool = False
    secure: bool = False
    resumes: bool = False
    path: str = FEED


CASES = [
    Case("304, new TLS 1.3 connection with X25519", 304, closes=True, secure=True),
    Case("304, the same with a resumed TLS session", 304, closes=True, secure=True, resumes=True),
    Case("304", 304),
    Case("226", 226),
    Case("gzip 200", 200),
    Case("304, new connection", 304, closes=True),
    Case("226, new connection", 226, closes=True),
    Case("gzip 200, new connection", 200, closes=True),
    Case("20 KB page, passed through", 200, path="/page"),
]


def prepare(case: Case, server: Server, origin: Server, older: str) -> tuple[wrk.Load, int]:
    """The load, once the server has been seen to answer it rightly; and the length of that answer's body."""
    headers = (GZIP if case.path == FEED else {}) | ({"Connection": "close"} if case.closes else {})
    # The peers have no deltas, so a reader that lacks an item gets the whole feed from them.
    status = 200 if case.status == 226 and server.name != "deltafeed" else case.status
    if case.status == 304:
        headers |= {"If-None-Match": server.get(FEED, GZIP, secure=case.secure).headers["ETag"]}
    elif case.status == 226:
        headers |= {"If-None-Match": older, "A-IM": "feed"}
    answer = server.get(case.path, headers, secure=case.secure)
    body = gzip.decompress(answer.body) if answer.body and case.path == FEED else answer.body
    is_right = {304: not body, 226: body.count(b"<item>") == 1, 200: body == origin.get(case.path).body}
    if answer.status != status or not is_right[status]:
        raise SystemExit(f"{server.name} answers {case.name} wrongly, with {answer.status}")
    return wrk.Load(case.path, headers, case.secure, case.resumes), len(answer.body)


def run(server: Server, load: wrk.Load, seconds: int) -> wrk.Round:
    return ab.run(server, load, seconds) if load.secure and not load.resumes else wrk.run(server, load, seconds)


def compare(case: Case, rivals: list[Server], origin: Server, older: str, rounds: int, seconds: int) -> None:
    able = [it for it in rivals if (it.tls_port or not case.secure) and (it.name != "floor" or case.status == 304)]
    loads = {server: prepare(case, server, origin, older) for server in able}
    if case.secure:
        for server in able:
            handshakes.require_x25519(server, loads[server][0], run)
    if case.status == 226:
        able.append(itself := replace(rivals[0], name="own 304"))
        loads[itself] = prepare(replace(case, status=304), itself, origin, older)
    results: dict[str, list[wrk.Round]] = {server.name: [] for server in able}
    for turn in range(rounds):
        for server in able[turn % len(able) :] + able[: turn % len(able)]:
            load, body = loads[server]
            result = run(server, load, seconds)
            if not body < result.answer_bytes < body + 600:
                raise SystemExit(f"under load, {server.name} answers {case.name} with {result.answer_bytes:.0f} bytes")
            results[server.name].append(result)

    ours = results["deltafeed"]

    def against(name: str, figure: str) -> str:
        pairs = zip(ours, results.get(name, []), strict=False)
        return wrk.spread([getattr(a, figure) / getattr(b, figure) for a, b in pairs]) if name in results else ""

    cells = [case.name, f"{median(it.cpu_us for it in ours):.1f}"]
    cells += [against(name, "cpu_us") for name in ["nginx", "Varnish", "floor", "own 304"]]
    cells += [
        f"{median(it.per_second for it in ours):,.0f}",
        against("nginx", "per_second"),
        against("nginx", "p99_us"),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def measure(folder: Path, origin: Server, rounds: int, seconds: int, only: str) -> None:
    with ExitStack() as stack:
        ours = stack.enter_context(servers.deltafeed(folder, origin))
        older = ours.get(FEED, GZIP).headers["ETag"]
        origin.get("/publish")
        ours.purge(servers.HOST)
        peers = [servers.nginx(folder, origin), servers.varnish(folder, origin), servers.stand_in(folder, "floor")]
        rivals = [ours, *map(stack.enter_context, peers)]
        ours.get(FEED, GZIP)
        # For the strongest compression to take the place of the quick one.
        time.sleep(1)
        print("| Case | CPU µs | Of nginx | Of Varnish | Of bare hyper | Of our 304 ", end="")
        print("| Per second | Of nginx | p99, of nginx |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|")
        for case in CASES:
            if only in case.name:
                compare(case, rivals, origin, older, rounds, seconds)
        sizes = ", ".join(f"{server.name} {server.mebibytes():.0f}" for server in rivals)
        print(f"\nResident MiB afterwards, over all processes: {sizes}")
