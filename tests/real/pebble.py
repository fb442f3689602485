"""Pebble, Let's Encrypt's authority for tests. It really checks our proofs, and finds every name at 127.0.0.1."""

import json
import os
import socket
import ssl
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import ROOT
from waiting import until
from webservers import listening

CURRENT = str(ROOT / "target" / "pebble" / "usr" / "bin" / "pebble")
# Debian bookworm's is older than ACME Renewal Information.
WITHOUT_ARI = "pebble"
DAY = 86400


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def running(command: list[str], **options: object) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def self_signed(key: Path, chain: Path, names: str = "IP:127.0.0.1") -> None:
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2"
    extensions = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run([*command.split(), *extensions, "-keyout", key, "-out", chain], check=True, capture_output=True)


class Pebble:
    def __init__(self, folder: Path, process: subprocess.Popen[bytes], ports: tuple[int, int, int], root: int) -> None:
        acme, management, self.dns_management = ports
        self.process = process
        self.log = folder / "pebble.log"
        self.management = f"https://127.0.0.1:{management}"
        # The keys for [tls].
        self.config = f'acme_directory = "https://127.0.0.1:{acme}/dir"\nacme_ca = "{folder / "pebble.pem"}"\n'
        https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=folder / "pebble.pem"))
        self.client = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
        # The root for clients to trust.
        self.root = folder / "root.pem"
        self.root.write_bytes(self.client.open(f"{self.management}/roots/{root}").read())

    def misdirect(self, host: str) -> None:
        """Has its DNS give a loopback address at which nothing listens."""
        record = json.dumps({"host": host, "addresses": ["127.0.0.9"]}).encode()
        self.client.open(f"http://127.0.0.1:{self.dns_management}/add-a", record).close()

    def suggest(self, certificate: str, start: float, end: float) -> None:
        """Sets the renewal window of a certificate in PEM."""
        times = [time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(each)) for each in (start, end)]
        info = json.dumps({"suggestedWindow": {"start": times[0], "end": times[1]}})
        body = json.dumps({"certificate": certificate, "ariResponse": info}).encode()
        self.client.open(f"{self.management}/set-renewal-info/", body).close()


@contextmanager
def pebble(
    folder: Path, http_port: int, tls_port: int, lifetime: int = 45 * DAY, root: int = 0, program: str = CURRENT
) -> Iterator[Pebble]:
    """It validates at the two ports. It has three roots, of which `root` is the one for clients; 0 is its default."""
    acme, management, dns, dns_management, *_ = (port for port in free_ports(6) if port not in (http_port, tls_port))
    self_signed(folder / "pebble.key", folder / "pebble.pem")
    settings = {
        "listenAddress": f"127.0.0.1:{acme}",
        "managementListenAddress": f"127.0.0.1:{management}",
        "certificate": "pebble.pem",
        "privateKey": "pebble.key",
        "httpPort": http_port,
        "tlsPort": tls_port,
        "certificateValidityPeriod": lifetime,
        "profiles": {"default": {"description": "", "validityPeriod": lifetime}},
    }
    (folder / "pebble.json").write_text(json.dumps({"pebble": settings}))
    off = ["-http01=", "-https01=", "-tlsalpn01=", "-defaultIPv6="]
    ports = [f"-dns01=127.0.0.1:{dns}", f"-management=127.0.0.1:{dns_management}"]
    quick = {**os.environ, "PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0", "PEBBLE_ALTERNATE_ROOTS": "2"}
    command = [program, "-config", "pebble.json", "-dnsserver", f"127.0.0.1:{dns}"]
    with (
        (folder / "pebble.log").open("a") as log,
        running(["pebble-challtestsrv", *off, *ports]),
        running(command, cwd=folder, env=quick, stdout=log) as process,
    ):
        until(lambda: all(map(listening, [acme, management, dns, dns_management])))
        yield Pebble(folder, process, (acme, management, dns_management), root)
