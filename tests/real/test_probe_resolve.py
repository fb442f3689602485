"""`deltafeed probe --resolve` against nginx, for a name that DNS doesn't know. All are probed at once."""

import json
import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import BINARY
from pebble import free_ports, self_signed
from webservers import nginx

FEED = "<rss><channel><title>Moved</title><item><guid>1</guid></item></channel></rss>"
PAGE = '<!doctype html><link rel="alternate" type="application/rss+xml" href="https://www.blog.test:%d/feed.xml">'


@dataclass
class Runs:
    plain: int
    secure: int
    log: Path
    done: dict[str, subprocess.CompletedProcess[str]]


def probe(*arguments: str, roots: Path | None = None) -> subprocess.CompletedProcess[str]:
    environment = os.environ | ({"SSL_CERT_FILE": str(roots)} if roots else {})
    return subprocess.run([BINARY, "probe", *arguments], check=False, capture_output=True, text=True, env=environment)


@pytest.fixture(scope="module")
def runs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Runs]:
    folder, (plain, secure, closed) = tmp_path_factory.mktemp("new"), free_ports(3)
    self_signed(folder / "key.pem", folder / "chain.pem", "DNS:blog.test,DNS:www.blog.test")
    (folder / "feed.xml").write_text(FEED)
    (folder / "index.html").write_text(PAGE % secure)
    servers = f"""
        log_format names '$http_host $ssl_server_name';
        server {{ listen 127.0.0.1:{plain}; return 301 https://blog.test:{secure}/; }}
        server {{
            listen 127.0.0.1:{secure} ssl; root {folder}; etag off; access_log {folder}/names.log names;
            ssl_certificate {folder}/chain.pem; ssl_certificate_key {folder}/key.pem;
        }}"""
    # Nothing listens at the first address.
    entries = [f"Blog.Test:{plain}:[::1],127.0.0.1", f"*:{secure}:127.0.0.1", "blog.test:1:127.0.0.1"]
    moved = [*(f"--resolve={entry}" for entry in entries), f"http://blog.test:{plain}/"]
    commands = {
        "json": ["--json", *moved],
        "text": moved,
        "other name": ["--resolve", f"shop.test:{secure}:127.0.0.1", f"https://shop.test:{secure}/"],
        "closed": [
            *("--resolve", f"*:{plain}:127.0.0.1", "--resolve", f"blog.test:{closed}:127.0.0.1"),
            f"http://blog.test:{closed}/",
        ],
    }
    with nginx(folder, plain, servers), ThreadPoolExecutor(len(commands)) as pool:
        done = pool.map(lambda arguments: probe(*arguments, roots=folder / "chain.pem"), commands.values())
        yield Runs(plain, secure, folder / "names.log", dict(zip(commands, done, strict=True)))


def test_a_redirect_and_the_feed_of_a_page_go_to_the_address_under_their_own_names(runs: Runs) -> None:
    report = json.loads(runs.done["json"].stdout)
    assert report["measured"]["title"] == "Moved"
    places = [("blog.test", runs.plain), ("blog.test", runs.secure), ("www.blog.test", runs.secure)]
    assert report["connections"] == [
        {"host": host, "port": port, "address": "127.0.0.1", "by_resolve": True} for host, port in places
    ]
    assert set(runs.log.read_text().splitlines()) == {f"{host}:{port} {host}" for host, port in places[1:]}
    assert report["notes"] == ["--resolve blog.test:1:127.0.0.1 was never used; check its host and port"]


def test_the_text_says_where_it_connected(runs: Runs) -> None:
    assert f"Connected to   127.0.0.1 for www.blog.test:{runs.secure}, by --resolve" in runs.done["text"].stdout
    assert "blog.test:1:127.0.0.1 was never used" in runs.done["text"].stdout


def test_the_certificate_must_be_for_the_name(runs: Runs) -> None:
    done = runs.done["other name"]
    assert done.returncode == 1
    assert 'not valid for name "shop.test"' in done.stderr and "connected to 127.0.0.1 for shop.test" in done.stderr


def test_an_error_says_which_entries_were_used(runs: Runs) -> None:
    said = runs.done["closed"].stderr
    assert "refused" in said and "127.0.0.1 was used" in said and f"*:{runs.plain}:127.0.0.1 was never used" in said


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("blog.test", "no port and address"),
        ("blog.test:127.0.0.1", "lacks a port or address"),
        ("blog.test:https:127.0.0.1", '"https" is no port'),
        ("blog.test:443:localhost", '"localhost" is no IP address'),
        ("blog.test:443:127.0.0.1:8443", '"127.0.0.1:8443" is no IP address'),
        ("blog.test:443:", '"" is no IP address'),
        (":443:127.0.0.1", "is no host name"),
        ("*.blog.test:443:127.0.0.1", "`*` stands alone"),
        ("https://blog.test:443:127.0.0.1", "not a URL"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(value: str, cause: str) -> None:
    done = probe("--resolve", value, "http://127.0.0.1:1/")
    assert done.returncode == 2 and cause in done.stderr
