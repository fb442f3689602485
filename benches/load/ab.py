"""One round of full TLS handshakes from ab, and what it cost the server. wrk would resume each session."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from .servers import HOST, Server
from .wrk import AGENT, Load, Round

# A system's OpenSSL may be set to prefer another group. This is the order in which it comes.
OPENSSL = """
openssl_conf = init
init::ssl_conf = ssl
ssl::system_default = tls
tls::Groups = X25519:P-256:X448:P-521:P-384
"""


def run(server: Server, load: Load, seconds: int) -> Round:
    with tempfile.TemporaryDirectory() as folder:
        openssl, percentiles = Path(folder, "openssl.cnf"), Path(folder, "percentiles.csv")
        openssl.write_text(OPENSSL)
        command = ["ab", "-q", f"-c{load.connections}", f"-t{seconds}", "-e", str(percentiles)]
        command += [
            f"-H{name}: {value}" for name, value in ({"Host": HOST, "User-Agent": AGENT} | load.headers).items()
        ]
        command += [f"https://127.0.0.1:{server.tls_port}{load.path}"]
        environment = os.environ | {"OPENSSL_CONF": str(openssl)}
        before = server.cpu_seconds()
        output = subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout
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
