"""One round of load from wrk, and what it cost the server."""

import os
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .servers import HOST, Server

AGENT = "Newsboat/2.21.0 (Linux x86_64)"
X25519_FIRST = os.environ | {"OPENSSL_CONF": str(Path(__file__).resolve().with_name("openssl.cnf"))}
REPORT = """
function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.bytes, summary.duration, latency:percentile(99),
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""
# Each line of the file is a path, and perhaps a tag.
IN_TURN = """
local requests, sent = {}, 0
function init(args)
  for line in io.lines(args[1]) do
    local path, tag = line:match("^(%S+) ?(.*)$")
    wrk.headers["If-None-Match"] = tag ~= "" and tag or nil
    requests[#requests + 1] = wrk.format("GET", path)
  end
  local pause = tonumber(args[2])
  if pause > 0 then delay = function() return pause end end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
"""


@dataclass(frozen=True)
class Round:
    cpu_us: float
    per_second: float
    p99_us: float
    answer_bytes: float


@dataclass(frozen=True)
class Load:
    path: str
    headers: dict[str, str]
    secure: bool = False
    # Whether each TLS connection resumes the session of the one before.
    resumes: bool = False
    # A file of requests to send in turn, instead of the one.
    requests: Path | None = None
    pause_ms: int = 0
    connections: int = 32


def run(server: Server, load: Load, seconds: int) -> Round:
    url = f"https://127.0.0.1:{server.tls_port}" if load.secure else f"http://127.0.0.1:{server.port}"
    headers = {"Host": HOST, "User-Agent": AGENT, "Accept": "*/*"} | load.headers
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(REPORT + (IN_TURN if load.requests else ""))
        script.flush()
        command = ["wrk", "-t1", f"-c{load.connections}", f"-d{seconds}s", "--timeout", "10s", "-s", script.name]
        command += [f"-H{name}: {value}" for name, value in headers.items()]
        command += [url + load.path, str(load.requests), str(load.pause_ms)]
        before = server.cpu_seconds()
        output = subprocess.run(command, env=X25519_FIRST, check=True, capture_output=True, text=True).stdout
        cpu = server.cpu_seconds() - before
    requests, size, microseconds, p99, failed = map(float, output.splitlines()[-1].split())
    if failed or not requests:
        raise SystemExit(f"{server.name} failed {failed:.0f} requests:\n{output}")
    return Round(cpu * 1e6 / requests, requests * 1e6 / microseconds, p99, size / requests)


def spread(ratios: Sequence[float]) -> str:
    """The median, with the least and the greatest."""
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"
