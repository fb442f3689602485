"""A site whose proxy is restarted, and the clients that are not to notice."""

import http.client
import json
import signal
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Self

from harness import BINARY, serving
from waiting import until
from webservers import certificate

FEED = b"<rss version='2.0'><channel><title>T</title><item><guid>1</guid></item></channel></rss>"
FILM = bytes(range(256)) * (64 << 10)
PATIENCE = 60


class Process:
    """`deltafeed serve`, which may or may not come up."""

    def __init__(self, command: list[str], folder: Path, log: Path, env: dict[str, str] | None) -> None:
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(command, cwd=folder, stderr=output, env=env)

    def logged(self, words: str) -> "Process":
        until(lambda: self.process.poll() is not None or words in self.log.read_text(), PATIENCE)
        assert words in self.log.read_text()
        return self

    def ready(self) -> "Process":
        return self.logged("listening on http://")

    def terminate(self) -> None:
        self.process.send_signal(signal.SIGTERM)

    def status(self) -> int:
        return self.process.wait(PATIENCE)

    def is_running(self) -> bool:
        return self.process.poll() is None


class Site:
    """A blog and a host for films, behind a plain port, a TLS port and an admin port."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack, self.started = folder, stack, 0
        self.blog, self.films = stack.enter_context(serving()), stack.enter_context(serving())
        self.blog.body = FEED
        self.films.body, self.films.headers = FILM, {"Content-Type": "video/mp4"}
        with ExitStack() as held:
            sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
            self.plain, self.secure, self.admin = (int(each.getsockname()[1]) for each in sockets)
        self.chain = certificate(folder)
        self.trust = ssl.create_default_context(cafile=self.chain)
        self.configure()

    def configure(self, top: str = "", listen: tuple[str, ...] = ("127.0.0.1",), name: str = "proxy.toml") -> None:
        """Replaces the file, as an editor or a deployment does."""
        plain, secure = (json.dumps([f"{ip}:{port}" for ip in listen]) for port in (self.plain, self.secure))
        text = f"""listen = {plain}
            drain = "5m"
            send_timeout = "5m"
            {top}
            [tls]
            listen = {secure}
            redirect = false
            certificate = [{{ chain = "blog.pem", key = "blog.key" }}]
            [admin]
            listen = "127.0.0.1:{self.admin}"
            [[upstream]]
            url = "{self.blog.url}"
            [[upstream]]
            url = "{self.films.url}"
            hosts = ["films.example"]
        """
        (self.folder / "new.toml").write_text(text)
        (self.folder / "new.toml").replace(self.folder / name)

    def serve(self, *options: str, wrapper: tuple[str, ...] = (), env: dict[str, str] | None = None) -> Process:
        self.started += 1
        command = [*wrapper, str(BINARY), "serve", *options]
        started = Process(command, self.folder, self.folder / f"{self.started}.log", env)
        self.stack.callback(started.process.wait)
        self.stack.callback(started.process.kill)
        return started

    def connect(self, port: int, ip: str = "127.0.0.1") -> http.client.HTTPConnection:
        if port == self.secure:
            return http.client.HTTPSConnection(ip, port, timeout=PATIENCE, context=self.trust)
        return http.client.HTTPConnection(ip, port, timeout=PATIENCE)

    def get(self, port: int, path: str, ip: str = "127.0.0.1") -> tuple[int, bytes]:
        with closing(self.connect(port, ip)) as connection:
            return ask(connection, path)

    @contextmanager
    def download(self) -> Iterator[None]:
        """Is under way during the block, and must then come to its end."""
        with closing(self.connect(self.plain)) as connection:
            connection.request("GET", "/film.mp4", headers={"Host": "films.example"})
            answer = connection.getresponse()
            start = answer.read(1000)
            yield
            assert start + answer.read() == FILM


def ask(connection: http.client.HTTPConnection, path: str) -> tuple[int, bytes]:
    connection.request("GET", path)
    answer = connection.getresponse()
    return answer.status, answer.read()


class Polls:
    """Clients of every kind, none of which tries again. They poll until the block ends."""

    def __init__(self, site: Site) -> None:
        self.kept_open = site.connect(site.plain)
        curl = ["curl", "-sS", "--http2", "--noproxy", "*", "--cacert", str(site.chain)]
        self.clients: dict[str, Callable[[], bool]] = {
            "plain": lambda: site.get(site.plain, "/feed") == (200, FEED),
            "keep-alive": lambda: ask(self.kept_open, "/feed") == (200, FEED),
            "tls": lambda: site.get(site.secure, "/feed") == (200, FEED),
            "http/2": lambda: subprocess.check_output([*curl, f"https://127.0.0.1:{site.secure}/feed"]) == FEED,
            "admin": lambda: site.get(site.admin, "/healthz")[0] == 200,
        }
        self.sent = dict.fromkeys(self.clients, 0)
        self.failures: list[str] = []
        self.done = threading.Event()
        self.threads = [threading.Thread(target=self._poll, args=[name]) for name in self.clients]

    def _poll(self, name: str) -> None:
        while not self.done.is_set():
            try:
                if not self.clients[name]():
                    self.failures.append(f"{name}: a wrong answer")
            except (OSError, http.client.HTTPException, subprocess.CalledProcessError) as error:
                self.failures.append(f"{name}: {error!r}")
                if name == "keep-alive":
                    self.kept_open.close()
            self.sent[name] += 1
            time.sleep(0.005)

    def go_on(self) -> None:
        """Waits until each client has polled a few more times."""
        before = dict(self.sent)
        until(lambda: all(self.sent[name] >= before[name] + 5 for name in before), PATIENCE)

    def __enter__(self) -> Self:
        for thread in self.threads:
            thread.start()
        self.go_on()
        return self

    def __exit__(self, *_: object) -> None:
        self.done.set()
        for thread in self.threads:
            thread.join()
        self.kept_open.close()
