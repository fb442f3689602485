"""A host's ten thousand site files, reloaded by SIGHUP while readers poll."""

import http.client
import itertools
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from harness import BINARY, Proxy, serving

SITES = 10_000
FEED = b'<rss version="2.0"><channel><title>A</title><item><guid>1</guid></item></channel></rss>'
OLD_TOKEN, NEW_TOKEN = "old-0123456789abcdef", "new-0123456789abcdef"


def write_site(folder: Path, name: str, url: str, more: str = "") -> None:
    text = f'[[upstream]]\nurl = "{url}"\nhosts = ["{name}.example"]\n{more}\n'
    (folder / "sites" / f"{name}.toml").write_text(text)


def connect(proxy: Proxy) -> closing[http.client.HTTPConnection]:
    return closing(http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60))


def ask(connection: http.client.HTTPConnection, name: str, method: str = "GET", token: str = "") -> tuple[int, bytes]:
    headers = {"Host": f"{name}.example"} | ({"X-Purge-Token": token} if token else {})
    connection.request(method, "/feed", headers=headers)
    answer = connection.getresponse()
    return answer.status, answer.read()


def status(proxy: Proxy, name: str, method: str = "GET", token: str = "") -> int:
    with connect(proxy) as connection:
        return ask(connection, name, method, token)[0]


def reload(proxy: Proxy) -> str:
    """Returns what the log says of it."""
    before, deadline = len(proxy.log.read_text()), time.monotonic() + 120
    proxy.process.send_signal(signal.SIGHUP)
    while "reloaded the configuration" not in (said := proxy.log.read_text()[before:]) and "old one stays" not in said:
        assert time.monotonic() < deadline, said
        time.sleep(0.02)
    return said


@contextmanager
def readers(proxy: Proxy) -> Iterator[list[None]]:
    """One reader keeps its connection and one reconnects. Any answer but the feed fails the test."""
    stop, answered = threading.Event(), list[None]()

    def poll(keeps_connection: bool) -> None:
        with connect(proxy) as connection:
            for number in itertools.count():
                assert ask(connection, f"site{number * 997 % SITES}") == (200, FEED)
                answered.append(None)
                if not keeps_connection:
                    connection.close()
                if stop.wait(0.002):
                    return

    with ThreadPoolExecutor() as pool:
        polling = [pool.submit(poll, keeps_connection) for keeps_connection in [True, False]]
        try:
            yield answered
        finally:
            stop.set()
        for reader in polling:
            reader.result()


def test_ten_thousand_sites_reload_without_a_dropped_request(tmp_path: Path) -> None:
    (tmp_path / "sites").mkdir()
    with serving() as origin:
        origin.body = FEED
        for number in range(SITES):
            write_site(tmp_path, f"site{number}", "${ORIGIN}")
        proxy = Proxy(tmp_path, origin.url)
        proxy.rest, proxy.wrapper = 'include = ["sites/*.toml"]', ["env", f"ORIGIN={origin.url}"]
        proxy.log.touch()
        with proxy, readers(proxy) as answered:
            assert status(proxy, "new") == 421
            write_site(tmp_path, "new", origin.url)
            before = len(answered)
            assert "reloaded" in reload(proxy)
            assert len(answered) > before and status(proxy, "new") == 200

            (tmp_path / "sites" / "new.toml").unlink()
            write_site(tmp_path, "zzz", origin.url, 'refresh = "often"')
            assert "sites/zzz.toml:4: " in reload(proxy)
            assert status(proxy, "new") == 200

            (tmp_path / "sites" / "zzz.toml").unlink()
            assert "reloaded" in reload(proxy)
            assert status(proxy, "new") == 421


def test_a_secrets_file_is_read_again_and_the_last_customer_may_leave(tmp_path: Path) -> None:
    (tmp_path / "sites").mkdir()
    (tmp_path / "token").write_text(f"{OLD_TOKEN}\n")
    with serving() as origin:
        origin.body = FEED
        write_site(tmp_path, "only", origin.url)
        proxy = Proxy(tmp_path, origin.url)
        proxy.rest = 'include = ["sites/*.toml"]\n[purge]\ntoken = "${file:token}"'
        proxy.log.touch()
        with proxy:
            assert [status(proxy, "only"), status(proxy, "only", "PURGE", OLD_TOKEN)] == [200, 200]
            (tmp_path / "token").write_text(f"{NEW_TOKEN} and more")
            assert "${file:token}" in reload(proxy)
            (tmp_path / "token").write_text(f"{NEW_TOKEN}\r\n")
            assert "reloaded" in reload(proxy)
            assert [status(proxy, "only", "PURGE", token) for token in [OLD_TOKEN, NEW_TOKEN]] == [403, 200]

            checked = subprocess.run([BINARY, "check", "-c", proxy.config], capture_output=True, text=True, check=True)
            assert f"upstream  {origin.url} (1 included)" in checked.stdout
            (tmp_path / "sites" / "only.toml").unlink()
            assert "there is no upstream" in reload(proxy)
            assert status(proxy, "only") == 421
        assert "0123456789abcdef" not in proxy.log.read_text() + checked.stdout
