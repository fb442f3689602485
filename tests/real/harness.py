"""A loopback origin and the real binary, for tests against other people's programs."""

import os
import re
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self, TextIO

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("DELTAFEED_BIN", ROOT / "target" / "debug" / "deltafeed"))


class Origin:
    """Serves `body` with `status` at every path, and knows nothing of validators."""

    def __init__(self) -> None:
        self.body = b""
        self.status = 200
        self.headers = {"Content-Type": "application/rss+xml; charset=utf-8"}
        self.last_request = Message()
        origin = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                origin.last_request = self.headers
                body = origin.body
                self.send_response(origin.status)
                for name, value in origin.headers.items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: object) -> None:
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"


@contextmanager
def serving() -> Iterator[Origin]:
    origin = Origin()
    threading.Thread(target=origin.server.serve_forever, daemon=True).start()
    try:
        yield origin
    finally:
        origin.server.shutdown()
        origin.server.server_close()


class Proxy:
    """`deltafeed serve`, with its config, store and log in `folder`. A restart keeps the port."""

    def __init__(
        self, folder: Path, upstream: str, settings: str = 'refresh = "0s"', top: str = "", port: int = 0
    ) -> None:
        self.config = folder / "proxy.toml"
        self.log = folder / "proxy.log"
        self.port = port
        self.wrapper: list[str] = []  # A command that execs the proxy, such as env or prlimit.
        self.rest = f'{top}\n[[upstream]]\nurl = "{upstream}"\n{settings}\n'

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def write_config(self, more: str = "") -> None:
        self.config.write_text(f'listen = "127.0.0.1:{self.port}"\n{self.rest}{more}')

    def options(self) -> list[str]:
        self.write_config()
        return ["--config", str(self.config)]

    def launch(self) -> None:
        """Starts it without waiting until it listens."""
        command = [*self.wrapper, str(BINARY), "serve", *self.options()]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    def start(self) -> None:
        self.launch()
        assert self.process.stderr
        said = ""
        for line in self.process.stderr:
            said += line
            if listening := re.search(r"listening on http://[\d.]+:(\d+)", line):
                self.port = int(listening[1])
                threading.Thread(target=self._copy_log, args=[self.process.stderr], daemon=True).start()
                return
        raise RuntimeError(f"deltafeed did not start: {said}")

    def _copy_log(self, stream: TextIO) -> None:
        with stream, self.log.open("a", buffering=1) as log:
            log.writelines(stream)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class DefaultProxy(Proxy):
    """`deltafeed serve --upstream URL` with no file, on a free port and with its store in `folder`."""

    def __init__(self, folder: Path, upstream: str, *more: str) -> None:
        super().__init__(folder, upstream)
        self.flags = ["--upstream", upstream, "--store", str(folder / "deltafeed.db"), *more]

    def options(self) -> list[str]:
        return ["--listen", f"127.0.0.1:{self.port}", *self.flags]


class Clock:
    """Sets a proxy's time of day forward, through libfaketime. Make it before the proxy starts."""

    def __init__(self, proxy: Proxy) -> None:
        self.file = proxy.log.with_name("clock")
        self.offset = 0
        self.advance(0)
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        proxy.wrapper = ["env", f"LD_PRELOAD={library}", f"FAKETIME_TIMESTAMP_FILE={self.file}"]
        proxy.wrapper += ["FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1"]

    def advance(self, seconds: int) -> None:
        self.offset += seconds
        self.file.with_suffix(".new").write_text(f"{self.offset:+}")
        self.file.with_suffix(".new").replace(self.file)
