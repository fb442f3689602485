"""Compares the wire bytes that `deltafeed bench` predicts with the kernel's count, for real nginx and real deltafeed.

Usage: python3 tests/real/bill.py [--plain-http] [--settings KEYS] [--json] HISTORY...

A history is a folder with a times.tsv. curl polls after each version, and again while nothing changes, through a pair
of virtual Ethernet devices between two new network namespaces. It needs nginx, curl, openssl, iproute2 and ethtool.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import BINARY, Proxy, serving
from webservers import nginx

TOLERANCE = 0.05
SERVER, CLIENT = "192.0.2.1", "192.0.2.2"
ETHERNET_HEADER = 14
HOST = "blog.example"
READERS = ["always-gzip", "conditional-gzip", "feed-gzip"]
POLLS_PER_VERSION = 3
HOUR = 3600
# The real proxy runs on the real clock, so the replay starts now too.
START = int(time.time())
SITE = """
server_tokens off; types {{ application/xml xml; application/json json; }}
gzip on; gzip_comp_level 6; gzip_vary on; gzip_types application/xml application/json;
ssl_protocols TLSv1.2 TLSv1.3; ssl_certificate chain.pem; ssl_certificate_key leaf.key;
server {{ listen 80; listen 443 ssl; root {root}; }}
"""
TLS = '[tls]\nlisten = "0.0.0.0:8443"\nredirect = false\ncertificate = [{ chain = "chain.pem", key = "leaf.key" }]'


def run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return done.stdout


def make_chain(folder: Path) -> None:
    """Writes root.pem, chain.pem and leaf.key. Random bytes in place of SCTs and URLs give a public chain's size."""

    def issue(name: str, key: str, *more: str) -> None:
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/O=Example/CN={name}"]
        run("openssl", "req", "-x509", "-nodes", "-newkey", *key.split(), *files, *more, cwd=folder)

    def signed_by(issuer: str, padding: int) -> list[str]:
        extension = f"1.3.6.1.4.1.99999.1=ASN1:FORMAT:HEX,OCTETSTRING:{os.urandom(padding).hex()}"
        return ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key", "-addext", extension]

    issue("root", "rsa:2048")
    issue("intermediate", "ec -pkeyopt ec_paramgen_curve:P-384", *signed_by("root", 450))
    names = ["-addext", f"subjectAltName=DNS:{HOST}", "-addext", "basicConstraints=CA:FALSE"]
    issue("leaf", "ec -pkeyopt ec_paramgen_curve:P-256", *signed_by("intermediate", 400), *names)
    (folder / "chain.pem").write_text((folder / "leaf.pem").read_text() + (folder / "intermediate.pem").read_text())


@contextmanager
def client_namespace() -> Iterator[list[str]]:
    """Joins this namespace to a new one by a link on which each packet is as on the internet, and only TCP travels.

    It gives the start of a command that runs in the new one.
    """
    holder = ["unshare", "--net", "sh", "-c", "echo; cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline()
        inside = ["nsenter", f"--target={process.pid}", "--net"]
        ends = [([], "server", SERVER, "02:00:00:00:00:01"), (inside, "client", CLIENT, "02:00:00:00:00:02")]
        run("ip", "link", "set", "lo", "up")
        run("ip", "link", "add", "server", "type", "veth", "peer", "name", "client", "netns", str(process.pid))
        for (enter, device, address, mac), (_, _, peer, peer_mac) in zip(ends, reversed(ends), strict=True):
            run(*enter, "ip", "link", "set", device, "address", mac, "mtu", "1500", "addrgenmode", "none")
            run(*enter, "ethtool", "--offload", device, "tso", "off", "gso", "off", "gro", "off")
            run(*enter, "ip", "address", "add", f"{address}/24", "dev", device)
            run(*enter, "ip", "link", "set", device, "up")
            run(*enter, "ip", "neighbour", "add", peer, "lladdr", peer_mac, "dev", device, "nud", "permanent")
        yield inside


def bytes_sent() -> int:
    """Returns the bytes of the IP packets that the server's side has sent, once it has closed every connection."""
    deadline = time.monotonic() + 30
    while run("ss", "--tcp", "--no-header", "state", "connected", "exclude", "time-wait", "dst", CLIENT):
        assert time.monotonic() < deadline, "a connection stays open"
    [device] = json.loads(run("ip", "-json", "-statistics", "link", "show", "server"))
    sent = device["stats64"]["tx"]
    return int(sent["bytes"] - ETHERNET_HEADER * sent["packets"])


@dataclass
class Reader:
    """curl, with a new connection for each poll."""

    kind: str
    command: list[str]
    tag: str = ""

    def poll(self, path: str) -> None:
        headers = ["Accept-Encoding: gzip"]
        if self.tag and not self.kind.startswith("always"):
            headers.append(f"If-None-Match: {self.tag}")
        if self.kind.startswith("feed"):
            headers.append("A-IM: feed")
        *options, site = self.command
        head = run(*options, *(f"-H{header}" for header in headers), site + path)
        tag = re.search(r"(?im)^etag: (.*)$", head)
        assert tag, head
        self.tag = tag[1].strip()


def count(versions: list[Path], publish: Callable[[Path, int], None], curl: list[str]) -> dict[str, int]:
    """Returns the bytes that the server sends each reader, without its first poll."""
    readers, sent = [Reader(kind, curl) for kind in READERS], dict.fromkeys(READERS, 0)
    for number, version in enumerate(versions):
        publish(version, time_of(number))
        for reader in readers:
            polls = POLLS_PER_VERSION if number < len(versions) - 1 else 1
            if number == 0:
                reader.poll(f"/feed{version.suffix}")
                polls -= 1
            before = bytes_sent()
            for _ in range(polls):
                reader.poll(f"/feed{version.suffix}")
            sent[reader.kind] += bytes_sent() - before
    return sent


def time_of(number: int) -> int:
    """Each version appears shortly before an hourly poll."""
    return START + max(0, number * POLLS_PER_VERSION * HOUR - 600)


def predict(versions: list[Path], folder: Path, flags: list[str]) -> dict[str, dict[str, int]]:
    """Returns what `deltafeed bench` expects each server to send each reader."""
    (folder / "history").mkdir()
    lines = [f"{version.resolve()}\t{time_of(number)}\n" for number, version in enumerate(versions)]
    (folder / "history" / "times.tsv").write_text("".join(lines))
    options = ["--json", "--config", "proxy.toml", "--remedies", "defaults", "--readers", ",".join(READERS), *flags]
    [feed] = json.loads(run(BINARY.resolve(), "bench", "history", *options, cwd=folder))["feeds"]
    wire = {row["reader"]: row["counted"]["wire_bytes"] for row in feed["readers"] if "counted" in row}
    return {server: {kind: sum(wire[kind][server].values()) for kind in READERS} for server in ["nginx", "deltafeed"]}


def compare(history: Path, folder: Path, inside: list[str], plain_http: bool, settings: str) -> list[dict[str, object]]:
    lines = (history / "times.tsv").read_text().splitlines()
    versions = [history / line.split("\t")[0] for line in lines if line.strip()]

    def curl(plain: int, secure: int) -> list[str]:
        scheme, port = ("http", plain) if plain_http else ("https", secure)
        options = ["--disable", "--silent", "--show-error", "--fail", "--noproxy", "*", "--http1.1", "--max-time", "60"]
        options += ["--curves", "X25519", "--cacert", str(folder / "root.pem"), "--output", os.devnull]
        options += ["--dump-header", "-", "--resolve", f"{HOST}:{port}:{SERVER}"]
        return [*inside, "curl", *options, f"{scheme}://{HOST}:{port}"]

    def write_file(version: Path, seconds: int) -> None:
        os.utime(shutil.copyfile(version, folder / f"feed{version.suffix}"), (seconds, seconds))

    with nginx(folder, 80, SITE.format(root=folder)):
        counted = {"nginx": count(versions, write_file, curl(80, 443))}

    with serving() as origin:

        def serve(version: Path, _: int) -> None:
            origin.body = version.read_bytes()
            origin.headers["Content-Type"] = f"application/{version.suffix[1:]}"

        with OpenProxy(folder, origin.url, f'refresh = "0s"\n{settings}', TLS):
            counted["deltafeed"] = count(versions, serve, curl(8080, 8443))

    predicted = predict(versions, folder, ["--plain-http"] if plain_http else [])
    return [
        {
            "history": history.name,
            "server": server,
            "reader": kind,
            "counted": sent,
            "predicted": predicted[server][kind],
        }
        for server, readers in counted.items()
        for kind, sent in readers.items()
    ]


class OpenProxy(Proxy):
    """Listens on every address of the namespace."""

    def write_config(self, more: str = "") -> None:
        self.config.write_text(f'listen = "0.0.0.0:8080"\n{self.rest}{more}')


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("histories", nargs="+", type=Path)
    parser.add_argument("--plain-http", action="store_true")
    parser.add_argument("--settings", default="", help="keys of deltafeed's [[upstream]]")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each row")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    for history in args.histories:
        if not (history / "times.tsv").is_file():
            parser.error(f"{history} has no times.tsv")
    if not args.in_namespace:
        os.environ["PATH"] += ":/usr/sbin"
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv, "--in-namespace"])

    failed = False
    with client_namespace() as inside:
        for history in args.histories:
            with tempfile.TemporaryDirectory() as name:
                make_chain(Path(name))
                rows = compare(history, Path(name), inside, args.plain_http, args.settings)
            for row in rows:
                off = row["predicted"] / row["counted"] - 1
                line = "{history:22}{server:11}{reader:18}{counted:10} counted{predicted:10} predicted".format(**row)
                print(json.dumps(row) if args.json else f"{line}{off:+8.1%}", flush=True)
                failed |= abs(off) > TOLERANCE
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
