"""One round of full TLS handshakes from ab, and what it cost the server. wrk would resume each session."""

import re
import subprocess
import tempfile
from pathlib import Path

from .servers import HOST, Server
from .wrk import AGENT, X25519_FIRST, Load, Round


def run(server: Server, load: Load, seconds: int) -> Round:
    with tempfile.TemporaryDirectory() as folder:
        percentiles = Path(folder, "percentiles.csv")
        command = ["ab", "-q", f"-c{load.connections}", f"-t{seconds}", "-e", str(percentiles)]
        command += [
            f"-H{name}: {value}" for name, value in ({"Host": HOST, "User-Agent": AGENT} | load.headers).items()
        ]
        command += [f"https://127.0.0.1:{server.tls_port}{load.path}"]
        before = server.cpu_seconds()
        output = subprocess.run(command, env=X25519_FIRST, check=True, capture_output=True, text=True).stdout
        cpu = server.cpu_seconds() - before
        p99_ms = float(dict(line.split(",") for line in percentiles.read_text().splitlines())["99"])
    figures = {
        name: float(number)
        for name, number in re.findall(r"^([\w -]+):\s+(\d+(?:\.\d+)?)(?: |$)", output, re.MULTILINE)
    }
    requests = figures["Complete requests"]
    if figures["Failed requests"] or not requests:
        raise SystemExit(f"{server.name} failed requests:\n{output}")
    return Round(
        cpu * 1e6 / requests, figures["Requests per second"], p99_ms * 1e3, figures["Total transferred"] / requests
    )
