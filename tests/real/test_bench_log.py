"""`bench --log` reads what real servers write, and its prediction from nginx's log holds behind the real proxy."""

import json
import ssl
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import audience
import pytest
import webservers
from harness import BINARY, Clock, Proxy

ORIGINS = {
    "stock": "",
    "gzip": "gzip on; gzip_types text/xml;",
    "no-validators": "etag off; if_modified_since off; add_header Last-Modified '';",
}
REMEDIES = {
    "defaults": "",
    "throttle": 'throttle = "on"',
    "hints": 'hints = "adaptive"',
    "window": 'window = "7d"\nwindow_items = 5',
    "all": 'throttle = "on"\nhints = "adaptive"\nwindow = "7d"\nwindow_items = 5',
}
AGENT = 'Miniflux/2.2.6 "quoted" \\ é'


def predict(*arguments: str | Path) -> dict[str, Any]:
    command = [BINARY, "bench", "--json", "--log", *arguments]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@contextmanager
def site(folder: Path, directives: str, settings: str) -> Iterator[tuple[int, Proxy, Clock, float]]:
    """Runs nginx on the clock of a proxy that is yet to be started. Yields its port, those two, and the time."""
    folder.mkdir()
    port = webservers.free_port()
    proxy = Proxy(folder, f"http://127.0.0.1:{port}", settings)
    clock, start = Clock(proxy), time.time()
    audience.publish(folder / "feed.xml", start, 0)
    server = f"listen 127.0.0.1:{port}; root .; types {{ text/xml xml; }} access_log access.log combined; {directives}"
    config = folder / "nginx.conf"
    temporary = "".join(f"{kind}_temp_path tmp;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    variables = [*proxy.wrapper[1:], "NO_FAKE_STAT=1"]
    main = "".join(f"env {it};" for it in variables) + "daemon off; master_process off; pid nginx.pid; events {}"
    config.write_text(f"{main} http {{ access_log off; {temporary} server {{ {server} }} }}")
    command = [*variables, "/usr/sbin/nginx", "-p", f"{folder}/", "-c", str(config)]
    with webservers.running("env", [*command, "-e", "stderr"], port, folder / "nginx.log"):
        yield port, proxy, clock, start


def behind_proxy(folder: Path, directives: str, settings: str) -> tuple[int, int]:
    with site(folder, directives, settings) as (_, proxy, clock, start), proxy:
        return audience.run(proxy.port, folder / "feed.xml", start, clock.advance)


# On a busy machine, strong compression gets no turn, and the real proxy sends more than is predicted.
@pytest.mark.alone
@pytest.mark.parametrize("origin", ORIGINS)
def test_the_prediction_is_within_15_percent(tmp_path: Path, origin: str) -> None:
    folder = tmp_path / "before"
    with site(folder, ORIGINS[origin], "") as (port, _, clock, start):
        today, polls_today = audience.run(port, folder / "feed.xml", start, clock.advance)
        # Without TLS there is no handshake, whose known size would hide an error in the rest.
        from_log = predict(folder / "access.log", "--plain-http")
        fetched = predict(folder / "access.log", "--plain-http", "--fetch", f"http://127.0.0.1:{port}")
    assert from_log["today"]["wire_bytes"] == pytest.approx(today, rel=0.05)
    assert from_log["feeds"][0]["changes"] == len(audience.POST_HOURS)
    assert fetched["warnings"] == []

    for remedy in REMEDIES if origin == "gzip" else ["defaults", "all"]:
        sent, polls = behind_proxy(tmp_path / remedy, ORIGINS[origin], REMEDIES[remedy])
        estimates = [report["savings"][remedy] for report in (from_log, fetched)]
        # docs/tools.md has these figures.
        print(origin, remedy, f"{sent / today:.3f} of today:", *(f"{it['wire_bytes'] / sent:.3f}" for it in estimates))
        for estimate in estimates:
            fewest, most = estimate["wire_bytes_range"]
            assert fewest <= sent <= most, remedy
            # Hints spare only small 304s, so the bytes would not show an error in their number.
            connections = estimate["wire"]["connections"] / from_log["today"]["wire"]["connections"]
            assert connections == pytest.approx(polls / polls_today, rel=0.03), remedy
            if estimate is estimates[0] and "window" in REMEDIES[remedy]:
                # No log shows how many posts a feed has. That decides the small rest more than it does the saving.
                assert estimate["saving"] == pytest.approx(1 - sent / today, rel=0.15), remedy
            else:
                assert estimate["wire_bytes"] == pytest.approx(sent, rel=0.15), remedy
        wide, narrow = (it["wire_bytes_range"][1] - it["wire_bytes_range"][0] for it in estimates)
        assert narrow < wide


@pytest.fixture
def root() -> Iterator[Path]:
    """Apache's workers cannot enter pytest's folders."""
    with tempfile.TemporaryDirectory(prefix="site", dir="/tmp") as name:
        Path(name).chmod(0o755)
        audience.publish(Path(name) / "feed.xml", time.time() - audience.HOUR, 0)
        yield Path(name)


def visit(port: int, certificate: Path | None = None) -> int:
    """Downloads the feed twice, revalidates it three times, and asks for a missing page. Returns the body's size."""
    context = ssl.create_default_context(cafile=certificate)
    size, headers = 0, {"Host": "blog.example", "User-Agent": AGENT.encode(), "Accept-Encoding": "gzip"}
    for target, status in [("/feed.xml", 200)] * 2 + [("/feed.xml", 304)] * 3 + [("/about", 404)]:
        connection = HTTPConnection("127.0.0.1", port)
        connection.connect()
        if certificate:
            connection.sock = context.wrap_socket(connection.sock, server_hostname="blog.example")
        connection.request("GET", target, headers=headers)
        response = connection.getresponse()
        body = response.read()
        connection.close()
        assert response.status == status
        if status == 200 and size:
            headers["If-Modified-Since"] = response.headers["Last-Modified"]
        size = size or len(body)
    return size


def assert_understood(log: Path, url: str, size: int) -> dict[str, Any]:
    report = predict(log)
    (feed,), (reader,) = report["feeds"], report["readers"]
    assert (report["lines"]["read"], report["lines"]["skipped"]) == (6, 0), log.read_text()
    assert (feed["url"], feed["requests"], feed["not_modified"], feed["repeats"]) == (url, 5, 3, 1), log.read_text()
    assert feed["size"] == pytest.approx(size, rel=0.02), log.read_text()
    assert reader["name"] == "Miniflux"
    return report


def test_nginx_formats(tmp_path: Path, root: Path) -> None:
    port = webservers.free_port()
    fields = '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" '
    fields += '"$http_user_agent"'
    formats = f"""log_format main '{fields} "$http_x_forwarded_for"'; log_format vhost '$host {fields}';"""
    logs = "".join(f"access_log {name}.log {name};" for name in ["combined", "main", "vhost"])
    with webservers.nginx(tmp_path, port, f"{formats} server {{ listen 127.0.0.1:{port}; root {root}; {logs} }}"):
        size = visit(port)
    for name, url in [("combined", "/feed.xml"), ("main", "/feed.xml"), ("vhost", "blog.example/feed.xml")]:
        assert_understood(tmp_path / f"{name}.log", url, size)


@pytest.mark.parametrize("tls", [False, True])
def test_apache_formats_whose_sizes_have_the_head_and_the_handshake(tmp_path: Path, root: Path, tls: bool) -> None:
    port, certificate = webservers.free_port(), webservers.certificate(tmp_path)
    debian = [
        line for line in Path("/etc/apache2/apache2.conf").read_text().splitlines() if line.startswith("LogFormat")
    ]
    lines = [*debian, f"Listen 127.0.0.1:{port}", f"DocumentRoot {root}", "SetOutputFilter DEFLATE"]
    lines += [f"CustomLog {name}.log {name}" for name in ["combined", "vhost_combined", "common"]]
    if tls:
        lines += ["SSLEngine on", "SSLCertificateFile blog.pem", "SSLCertificateKeyFile blog.key"]
    with webservers.apache(tmp_path, port, webservers.apache_modules("deflate", "ssl") + "\n".join(lines) + "\n"):
        size = visit(port, certificate if tls else None)
    assert_understood(tmp_path / "combined.log", "/feed.xml", size)
    assert_understood(tmp_path / "vhost_combined.log", "front.test/feed.xml", size)
    assert predict(tmp_path / "common.log")["feeds"][0]["size"] == pytest.approx(size, rel=0.02)


def test_caddys_json_says_that_the_feed_is_compressed_and_has_no_tls(tmp_path: Path, root: Path) -> None:
    port, log = webservers.free_port(), tmp_path / "access.json"
    directives = ["root * " + str(root), "encode gzip", "file_server", "log {", f"output file {log}", "}"]
    with webservers.caddy(tmp_path, port, "\n".join([f"http://:{port} {{", *directives, "}"])):
        size = visit(port)
    report = assert_understood(log, "blog.example/feed.xml", size)
    assert report["today"]["wire"]["connections"] < 5 * 300
    assert not any("compressed" in sentence for sentence in report["assumptions"])


@pytest.mark.parametrize("format", ["combined", "json"])
def test_our_own_log_has_the_saving_in_it_already(tmp_path: Path, root: Path, format: str) -> None:
    port, log = webservers.free_port(), tmp_path / "access.log"
    proxy = Proxy(tmp_path, f"http://127.0.0.1:{port}", "", f'[log]\naccess = "{log}"\nformat = "{format}"')
    with webservers.nginx(tmp_path, port, f"server {{ listen 127.0.0.1:{port}; root {root}; }}"), proxy:
        visit(proxy.port)
        proxy.process.terminate()
        proxy.process.wait()
    report = predict(log)
    assert [(it["url"], it["requests"], it["not_modified"]) for it in report["feeds"]] == [
        ("blog.example/feed.xml", 5, 3)
    ]
    assert report["behind_deltafeed"] and report["savings"]["defaults"]["saving_range"] == [0, 0]
