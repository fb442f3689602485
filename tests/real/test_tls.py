"""Certificates from Pebble, which really checks our proofs; and sockets handed over as systemd hands them."""

import json
import os
import signal
import socket
import ssl
import struct
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pytest
from harness import BINARY, Clock, Origin, Proxy, serving
from pebble import DAY, WITHOUT_ARI, free_ports, pebble, running, self_signed
from waiting import until

HOST = "blog.example"
# The offset of tcpi_data_segs_in in Linux's struct tcp_info.
DATA_SEGS_IN = 152
ACTIVATE = 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" serve --listen 127.0.0.1:0 --upstream "$1" 3<&0 </dev/null'


def check(folder: Path) -> str:
    return subprocess.run([BINARY, "check"], cwd=folder, check=True, capture_output=True, text=True).stdout


class Site:
    """A proxy with `acme_hosts`, and Pebble, which can reach only the `reachable` ones of its ports.

    Pebble has three roots. Clients trust only the one numbered `root`, which `acme_root` names unless it is the default.
    """

    def __init__(self, folder: Path, stack: ExitStack, reachable: str, root: int = 0, **options: object) -> None:
        plain, self.secure, closed, self.admin = free_ports(4)
        ports = (plain if reachable == "http" else closed, self.secure if reachable == "https" else closed)
        self.pebble = stack.enter_context(pebble(folder, *ports, root=root, **options))
        self.root = self.pebble.root
        [authority] = ssl.create_default_context(cafile=self.root).get_ca_certs()
        self.root_name = dict(part for [part] in authority["subject"])["commonName"]

        origin = stack.enter_context(serving())
        origin.body = b"hello"
        tls = f"""[admin]
            listen = "127.0.0.1:{self.admin}"
            [tls]
            listen = "127.0.0.1:{self.secure}"
            acme_hosts = ["{HOST}"]
            acme_email = "owner@{HOST}"
            {self.pebble.config}
        """
        tls += f'acme_root = "{self.root_name}"' if root else ""
        self.origin = origin
        self.proxy = stack.enter_context(Proxy(folder, origin.url, top=tls, port=plain))

    def logged(self, words: str) -> None:
        until(lambda: self.proxy.log.exists() and words in self.proxy.log.read_text())

    def get(self, host: str = HOST) -> str:
        place = f"{host}:{self.secure}"
        command = ["curl", "-s", "--noproxy", "*", "--cacert", self.root, "--resolve", f"{place}:127.0.0.1"]
        command += ["-w", " %{http_version}", f"https://{place}/"]
        return subprocess.run(command, check=False, capture_output=True, text=True).stdout

    def certificates(self) -> dict[str, dict[str, Any]]:
        client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with client.open(f"http://127.0.0.1:{self.admin}/api/certificates") as answer:
            return {each["host"]: each for each in json.load(answer)["certificates"]}

    def serial(self) -> str:
        with socket.create_connection(("127.0.0.1", self.secure)) as plain:
            trust = ssl.create_default_context(cafile=self.root)
            with trust.wrap_socket(plain, server_hostname=HOST) as secure:
                return secure.getpeercert()["serialNumber"]


@pytest.fixture
def stack() -> Iterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize("reachable", ["http", "https"])
def test_either_port_earns_a_certificate_that_outlasts_a_restart(
    tmp_path: Path, stack: ExitStack, reachable: str
) -> None:
    site = Site(tmp_path, stack, reachable)
    until(lambda: site.get() == "hello 2")
    kept = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.glob("acme/*/*")}
    assert kept == {"account.json": 0o600, f"{HOST}.pem": 0o600}
    site.pebble.process.kill()
    site.proxy.kill()
    site.proxy.start()
    assert site.get() == "hello 2"


def test_without_ari_a_certificate_is_renewed_before_it_ends(tmp_path: Path, stack: ExitStack) -> None:
    site = Site(tmp_path, stack, "http", lifetime=12, program=WITHOUT_ARI)
    until(lambda: site.get() == "hello 2")
    first = site.serial()
    # An expired one would fail the handshake.
    until(lambda: site.serial() != first)


def test_ari_moves_the_renewal_and_a_restored_certificate_that_is_already_replaced_is_renewed_too(
    tmp_path: Path, stack: ExitStack
) -> None:
    site = Site(tmp_path, stack, "http")
    until(lambda: site.get() == "hello 2")
    file, first = next(tmp_path.glob(f"acme/*/{HOST}.pem")), site.serial()
    backup, shown = file.read_text(), site.certificates()[HOST]
    assert (shown["source"], shown["state"], shown["error"]) == ("acme", "valid", None)
    assert shown["issuer"].startswith("Pebble Intermediate") and abs(shown["not_after"] - time.time() - 45 * DAY) < 600
    chain = backup[backup.index("-----BEGIN CERTIFICATE") :]

    start = int(time.time()) + 10 * DAY
    site.pebble.suggest(chain, start, start + 3600)
    site.proxy.kill()
    clock = Clock(site.proxy)
    site.proxy.start()
    until(lambda: start <= site.certificates()[HOST]["renewal"] <= start + 3600)

    # So the authority tells of a revocation. It has asked to be polled every six hours.
    site.pebble.suggest(chain, time.time() - 7200, time.time() - 3600)
    clock.advance(6 * 3600 + 1)
    until(lambda: site.serial() != first)
    assert site.pebble.log.read_text().count("is a replacement of") == 1

    second = site.serial()
    site.proxy.kill()
    file.write_text(backup)
    site.proxy.start()
    until(lambda: site.serial() not in (first, second))
    assert site.pebble.log.read_text().count("is a replacement of") == 1
    assert "got no certificate" not in site.proxy.log.read_text()


def test_a_site_file_brings_a_certificate_and_takes_it_away(tmp_path: Path, stack: ExitStack) -> None:
    site, file = Site(tmp_path, stack, "http"), tmp_path / "sites" / "ann.toml"
    file.parent.mkdir()
    site.proxy.rest = 'include = ["sites/*.toml"]\n' + site.proxy.rest
    site.proxy.write_config()
    file.write_text(f'[[upstream]]\nurl = "{site.origin.url}"\nhosts = ["ann.example", "www.ann.example"]\nacme = true')
    site.proxy.process.send_signal(signal.SIGHUP)
    until(lambda: all(site.get(host) == "hello 2" for host in [HOST, "ann.example", "www.ann.example"]))
    file.unlink()
    site.proxy.process.send_signal(signal.SIGHUP)
    until(lambda: list(site.certificates()) == [HOST])
    until(lambda: site.get("ann.example") == " 0")


def test_acme_root_chooses_among_the_chains_and_a_wrong_name_gets_the_default(tmp_path: Path, stack: ExitStack) -> None:
    site = Site(tmp_path, stack, "http", root=2)
    until(lambda: site.get() == "hello 2")
    assert "acme_root" not in check(tmp_path)

    site.proxy.kill()
    site.proxy.rest = site.proxy.rest.replace(site.root_name, "No Such Root")
    site.proxy.write_config()
    assert f'leads to "{site.root_name}"; `acme_root` is asked for at its next renewal' in check(tmp_path)
    next(tmp_path.glob(f"acme/*/{HOST}.pem")).unlink()
    site.proxy.start()
    until(lambda: site.proxy.log.read_text().count("got a certificate") == 2)
    [warning] = [line for line in site.proxy.log.read_text().splitlines() if "no chain for" in line]
    assert warning.count("Pebble Root CA") == 3 and site.root_name in warning
    assert site.get() == " 0"


def test_a_failure_names_its_cause_and_is_followed_by_a_pause(tmp_path: Path, stack: ExitStack) -> None:
    site = Site(tmp_path, stack, "neither")
    site.logged("trying again in 300s")
    assert "acme:error:connection" in site.proxy.log.read_text()
    shown = site.certificates()[HOST]
    assert (shown["state"], shown["failures"]) == ("missing", 2) and shown["next_attempt"] > time.time() + 200
    assert "HTTP-01 failed" in shown["error"] and "TLS-ALPN-01 failed" in shown["error"]
    assert "connection refused" in shown["error"]


def test_check_reads_the_certificate_files(tmp_path: Path) -> None:
    self_signed(tmp_path / "a.key", tmp_path / "a.pem")
    self_signed(tmp_path / "b.key", tmp_path / "b.pem")
    for key, status, words in [("a.key", 0, "is valid"), ("b.key", 2, "not the key of"), ("c.key", 2, "c.key")]:
        tls = f'[tls]\nlisten = "127.0.0.1:8443"\n[[tls.certificate]]\nchain = "a.pem"\nkey = "{key}"'
        (tmp_path / "proxy.toml").write_text(f'{tls}\n[[upstream]]\nurl = "http://127.0.0.1:9000"')
        done = subprocess.run([BINARY, "check"], cwd=tmp_path, check=False, capture_output=True, text=True)
        assert done.returncode == status
        assert words in done.stdout + done.stderr


def test_a_poll_takes_two_packets_of_data_and_a_silent_client_still_gets_its_ticket(
    tmp_path: Path, stack: ExitStack
) -> None:
    self_signed(tmp_path / "key.pem", tmp_path / "chain.pem")
    [port], origin = free_ports(1), stack.enter_context(serving())
    origin.body = b"<rss><channel><title>t</title><item><guid>1</guid></item></channel></rss>"
    tls = f'[tls]\nlisten = "127.0.0.1:{port}"\n[[tls.certificate]]\nchain = "chain.pem"\nkey = "key.pem"'
    stack.enter_context(Proxy(tmp_path, origin.url, "", tls))
    trust = ssl.create_default_context(cafile=tmp_path / "chain.pem")

    def data_packets(request: bytes) -> int:
        """Sends the request in the packet that ends the handshake, and counts those that come until it is answered."""
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        client = trust.wrap_bio(incoming, outgoing, server_hostname="127.0.0.1")
        with socket.create_connection(("127.0.0.1", port), timeout=30) as plain:
            while not client.version():
                try:
                    client.do_handshake()
                except ssl.SSLWantReadError:
                    plain.sendall(outgoing.read())
                    incoming.write(plain.recv(1 << 16))
            client.write(request)
            plain.sendall(outgoing.read())
            incoming.write(plain.recv(1 << 16))
            if request:
                plain.shutdown(socket.SHUT_WR)
                incoming.write(plain.makefile("rb").read())
            with suppress(ssl.SSLWantReadError):
                client.read()
            assert client.session.has_ticket
            return struct.unpack_from("I", plain.getsockopt(socket.SOL_TCP, socket.TCP_INFO, 256), DATA_SEGS_IN)[0]

    assert data_packets(b"") == 2
    # The kernel holds the ticket for 200 ms at most, which a busy machine can take to answer.
    poll = b"GET /feed HTTP/1.1\r\nhost: blog.example\r\nconnection: close\r\n\r\n"
    assert min(data_packets(poll) for _ in range(5)) == 2


def test_an_upgrade_on_a_handed_socket_fails_no_request(tmp_path: Path, stack: ExitStack) -> None:
    origin = stack.enter_context(serving())
    origin.body = b"<rss><channel><title>t</title><item><guid>1</guid></item></channel></rss>"
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))
    manager = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(str(tmp_path / "notify"))
    manager.settimeout(30)
    command = ["sh", "-c", ACTIVATE, BINARY, origin.url]
    statuses, done = [], threading.Event()

    def poll() -> None:
        while not done.is_set():
            with socket.create_connection(listener.getsockname(), timeout=30) as reader:
                reader.sendall(b"GET /feed HTTP/1.1\r\nhost: blog.example\r\nconnection: close\r\n\r\n")
                statuses.append(reader.makefile("rb").read()[9:12])

    def serve_a_while() -> None:
        environment = {**os.environ, "NOTIFY_SOCKET": manager.getsockname()}
        with running(command, stdin=listener, cwd=tmp_path, env=environment) as proxy:
            assert manager.recv(99) == b"READY=1"
            enough = len(statuses) + 500
            until(lambda: len(statuses) > enough)
            proxy.terminate()
            assert manager.recv(99) == b"STOPPING=1"
            assert proxy.wait() == 0

    with ThreadPoolExecutor(8) as pool:
        readers = [pool.submit(poll) for _ in range(8)]
        try:
            for _ in range(4):
                serve_a_while()
        finally:
            done.set()
        # One more process takes those that are still in the queue.
        with running(command, stdin=listener, cwd=tmp_path):
            for reader in readers:
                reader.result()
    assert set(statuses) == {b"200"}


def test_ca_takes_what_openssl_makes_by_default_and_curl_gets_its_100_over_http_2(tmp_path: Path) -> None:
    key, chain, ours = tmp_path / "origin.key", tmp_path / "origin.pem", tmp_path / "chain.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", chain], check=True, capture_output=True)
    self_signed(tmp_path / "key.pem", ours)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain, key)
    origin = Origin()
    origin.body, origin.headers = b"a page", {}
    origin.server.socket = context.wrap_socket(origin.server.socket, server_side=True)
    threading.Thread(target=origin.server.serve_forever, daemon=True).start()
    [port] = free_ports(1)
    tls = f'[tls]\nlisten = "127.0.0.1:{port}"\n[[tls.certificate]]\nchain = "chain.pem"\nkey = "key.pem"'
    with ExitStack() as stack:
        stack.callback(origin.server.server_close)
        stack.callback(origin.server.shutdown)
        stack.enter_context(Proxy(tmp_path, origin.url.replace("http:", "https:"), 'ca = "origin.pem"', tls))
        curl = ["curl", "-sS", "-D-", "--http2", "--cacert", ours, f"https://127.0.0.1:{port}/"]
        page = subprocess.run(curl, check=True, capture_output=True).stdout
        assert page.startswith(b"HTTP/2 200") and page.endswith(b"a page")
        upload = subprocess.run([*curl, "-H", "Expect: 100-continue", "-d", "text"], check=False, capture_output=True)
        assert upload.stdout.startswith(b"HTTP/2 100")
