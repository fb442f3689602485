"""`probe` and `bench` give the same bill for the same URL, which nginx serves; and the chain's weight is told."""

import json
import os
import random
import ssl
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from pathlib import Path
from typing import Any

import pytest
from harness import BINARY
from webservers import free_port, nginx

HOUR, DAY = 3600, 86400
# The ages of the posts, the newest first, and the words in each.
SHAPES = {
    "weekly": ([(3 + 7 * post) * DAY for post in range(10)], 900),
    "daily_archive": ([post * DAY for post in range(100)], 60),
    "gone_quiet": ([(700 + post) * DAY for post in range(15)], 400),
    "in_bursts": ([post // 4 * 20 * DAY + post % 4 * 600 for post in range(20)], 300),
    "same_dates": ([(1 + post // 2) * DAY for post in range(40)], 150),
    "hourly": ([post * 4000 for post in range(25)], 200),
    "news": ([post * 600 for post in range(50)], 60),
}
# Both of probe's readers take the smallest coding.
READERS = {"ordinary_reader": "conditional-br", "delta_reader": "feed-br"}
SITE = """
server_tokens off; types {{}} default_type application/xml; root {folder};
gzip on; gzip_comp_level 6; gzip_vary on; gzip_types application/xml;
ssl_protocols TLSv1.2 TLSv1.3; ssl_certificate chain.pem; ssl_certificate_key leaf.key;
server {{ listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl; }}
"""

Reports = dict[tuple[str, str], Any]


def feed(ages: list[int], words: int) -> str:
    chance, now = random.Random(words), time.time()
    vocabulary = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(2000)]
    items = "".join(
        f"<item><guid>urn:{post}</guid><pubDate>{formatdate(now - age)}</pubDate>"
        f"<description>{' '.join(chance.choices(vocabulary, k=words))}</description></item>"
        for post, age in enumerate(ages)
    )
    return f'<rss version="2.0"><channel><title>Tides</title>{items}</channel></rss>'


def issue(folder: Path, name: str, key: str, issuer: str | None = None, *extensions: str) -> str:
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", *key.split(), "-subj", f"/CN={name}"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.pem", *(f"-addext={each}" for each in extensions)]
    command += ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else []
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return (folder / f"{name}.pem").read_text()


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Has the feeds, and a chain that needlessly ends with its root."""
    folder, curve = tmp_path_factory.mktemp("site"), "ec -pkeyopt ec_paramgen_curve:P-256"
    root = issue(folder, "root", "rsa:2048")
    middle = issue(folder, "middle", curve, "root")
    leaf = issue(folder, "leaf", curve, "middle", "subjectAltName=IP:127.0.0.1", "basicConstraints=CA:FALSE")
    issue(folder, "rsa", "rsa:2048", "root")
    (folder / "chain.pem").write_text(leaf + middle + root)
    for name, shape in SHAPES.items():
        (folder / name).write_text(feed(*shape))
    return folder


@pytest.fixture(scope="module")
def reports(folder: Path) -> Iterator[Reports]:
    plain, secure = free_port(), free_port()
    urls = {name: f"https://127.0.0.1:{secure}/{name}" for name in SHAPES}
    urls["plain_http"] = f"http://127.0.0.1:{plain}/weekly"
    readers = ",".join(READERS.values())
    commands = {("probe", name): ["probe", "--json", url] for name, url in urls.items()}
    commands["probe", "text"] = ["probe", urls["weekly"]]
    for name, url in urls.items():
        commands["bench", name] = ["bench", "--json", "--remedies=defaults", f"--readers={readers}", url]

    def run(arguments: list[str]) -> object:
        environment = os.environ | {"SSL_CERT_FILE": str(folder / "root.pem")}
        output = subprocess.run([BINARY, *arguments], env=environment, check=True, stdout=subprocess.PIPE).stdout
        return json.loads(output) if "--json" in arguments else output.decode()

    site = SITE.format(folder=folder, plain=plain, secure=secure)
    with nginx(folder, plain, site), ThreadPoolExecutor(len(urls) + 2) as pool:
        yield dict(zip(commands, pool.map(run, commands.values()), strict=True))


def der_size(folder: Path, *names: str) -> int:
    return sum(len(ssl.PEM_cert_to_DER_cert((folder / f"{name}.pem").read_text())) for name in names)


@pytest.mark.parametrize("shape", [*SHAPES, "plain_http"])
@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(("when", "server"), [("now", "nginx"), ("behind_deltafeed", "deltafeed")])
def test_probe_and_bench_agree(reports: Reports, shape: str, reader: str, when: str, server: str) -> None:
    probed = reports["probe", shape]
    [row] = [row for row in reports["bench", shape]["feeds"][0]["readers"] if row["reader"] == READERS[reader]]
    wire = probed["wire"][when][reader]
    assert wire["connections"] == pytest.approx(row["wire_per_month"][server]["connections"], rel=0.001)
    # The replay's earlier versions lack a few posts, which makes its whole feeds about a twentieth smaller.
    assert sum(wire.values()) == pytest.approx(sum(row["wire_per_month"][server].values()), rel=0.1)
    assert probed["cost"][when][reader] == pytest.approx(row["per_month"][server], rel=0.1)


def test_probe_weighs_the_chain_that_it_got_and_speaks_up_where_that_is_most_of_the_bill(
    reports: Reports, folder: Path
) -> None:
    size = der_size(folder, "leaf", "middle", "root")
    assert reports["probe", "weekly"]["measured"]["chain"] == {"certificates": 3, "bytes": size, "root": "root"}
    assert reports["bench", "weekly"]["connections"]["chain_bytes"] == size
    assert reports["probe", "plain_http"]["measured"]["chain"] is None
    named = {name for name in SHAPES if "chain" in [fix["id"] for fix in reports["probe", name]["fixes"]]}
    assert "gone_quiet" in named and "news" not in named
    assert f"The certificate chain is {reports['probe', 'weekly']['chain_share']:.0%} of" in reports["probe", "text"]


@pytest.mark.parametrize(
    ("chain", "words"),
    [
        (["leaf", "middle", "root"], "Leave out its last certificate"),
        (["rsa", "middle"], "Use an ECDSA key"),
        (["leaf", "middle"], "`acme_root`"),
        (["leaf"], None),
    ],
)
def test_check_says_how_to_shorten_a_chain_that_is_most_of_a_poll(
    folder: Path, tmp_path: Path, chain: list[str], words: str | None
) -> None:
    (tmp_path / "chain.pem").write_text("".join((folder / f"{name}.pem").read_text() for name in chain))
    tls = (
        f'[tls]\nlisten = "127.0.0.1:8443"\ncertificate = [{{ chain = "chain.pem", key = "{folder / chain[0]}.key" }}]'
    )
    (tmp_path / "proxy.toml").write_text(f'{tls}\n[[upstream]]\nurl = "http://127.0.0.1:9000"')
    said = subprocess.run([BINARY, "check"], cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    if words:
        assert f" is {der_size(folder, *chain):,} of the " in said and words in said
    else:
        assert "chain" not in said.replace(str(tmp_path), "")
