"""A site with pages and feeds behind the real binary, whose traffic is counted at the socket, and ways to read its
dashboard."""

import signal
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self
from xml.sax.saxutils import escape

from harness import Proxy
from pebble import free_ports
from playwright.sync_api import Locator, Page, expect
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError

BLOG, SHOP = "blog.example", "shop.blog.example"
PHONE = {"width": 360, "height": 740}
REFRESH_MS = 15_000


class Origin:
    """Has a feed at each path with "feed" in it, an error at /broken, nothing at /missing, and pages elsewhere."""

    def __init__(self) -> None:
        self.title: str | None = None
        self.feed_requests = 0
        self.port = 0
        self.start()

    def answer(self, host: str, path: str) -> tuple[int, str, str]:
        if "feed" not in path:
            return {"/broken": 500, "/missing": 404}.get(path, 200), "text/html", f"<p>{'A page. ' * 300}"
        self.feed_requests += 1
        title = escape(self.title or f"News from {host}{path.partition('?')[0]}")
        item = f"<item><guid>1</guid><description>{'Words. ' * 400}</description></item>"
        return 200, "application/rss+xml", f'<rss version="2.0"><channel><title>{title}</title>{item}</channel></rss>'

    def start(self) -> None:
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                status, media, text = answer(self.headers["Host"], self.path)
                self.send_response(status)
                self.send_header("Content-Type", media)
                self.send_header("Content-Length", str(len(text.encode())))
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, format: str, *args: object) -> None:
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self.server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self) -> None:
        self.server.shutdown()
        self.server.server_close()


@dataclass(frozen=True)
class Exchange:
    host: str
    path: str
    agent: str
    status: int
    size: int


class Site:
    """The proxy gets no traffic but the test's own, which `seen` records."""

    def __init__(self, folder: Path, settings: str = "", top: str = "", admin: str = "") -> None:
        address = f"127.0.0.1:{free_ports(1)[0]}"
        self.dashboard = f"http://{address}/"
        self.origin = Origin()
        self.proxy = Proxy(folder, self.origin.url, settings, top=f'{top}\n[admin]\nlisten = "{address}"\n{admin}')
        self.seen: list[Exchange] = []

    def get(self, path: str = "/feed", host: str = BLOG, agent: str = "Tester", headers: str = "") -> int:
        """Returns the status."""
        with socket.create_connection(("127.0.0.1", self.proxy.port)) as connection:
            head = f"GET {path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: {agent}\r\nAccept-Encoding: gzip\r\n"
            connection.sendall(f"{head}{headers}Connection: close\r\n\r\n".encode())
            answer = connection.makefile("rb").read()
        self.seen.append(Exchange(host, path, agent, int(answer[9:12]), len(answer)))
        return self.seen[-1].status

    @property
    def polls(self) -> list[Exchange]:
        return [it for it in self.seen if "feed" in it.path]

    @property
    def visits(self) -> list[Exchange]:
        return [it for it in self.seen if "feed" not in it.path]

    def reload(self) -> None:
        self.proxy.process.send_signal(signal.SIGHUP)

    @contextmanager
    def hung(self) -> Iterator[None]:
        self.proxy.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.proxy.process.send_signal(signal.SIGCONT)

    def __enter__(self) -> Self:
        self.proxy.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.proxy.kill()
        self.origin.stop()


def cost(exchanges: Iterable[Exchange]) -> tuple[int, int]:
    """Bytes and requests."""
    sizes = [it.size for it in exchanges]
    return sum(sizes), len(sizes)


def settle(page: Page) -> None:
    """Waits until every panel shows the answer for the choices in the URL."""
    expect(page.locator('[aria-busy="true"]').or_(page.get_by_text("Loading…")).filter(visible=True)).to_have_count(0)


def visit(page: Page, url: str) -> None:
    page.goto(url)
    settle(page)


def refresh_until(page: Page, wanted: Locator) -> None:
    """Lets the page refresh itself, again and again, for a change that the proxy makes in its own time."""
    for _ in range(40):
        page.clock.fast_forward(REFRESH_MS)
        with suppress(PlaywrightTimeoutError):
            return wanted.first.wait_for(timeout=500)
    expect(wanted.first).to_be_visible()


def figure(page: Page, label: str) -> Locator:
    return page.locator(".figures > div", has=page.get_by_text(label, exact=True)).locator(".figure")


def headline(page: Page, sent: str = "Sent", requests: str = "Feed requests") -> tuple[int, int]:
    """The exact bytes and requests in two of the large figures."""
    size = figure(page, sent).locator("data").get_attribute("value")
    return int(size or ""), int(figure(page, requests).inner_text().replace(",", ""))


def costs(page: Page, table: str, part: str = "tbody") -> dict[str, tuple[int, int]]:
    """The exact bytes and requests of each row of a table, by its name and in the order shown."""
    read = """(frame, part) => {
      const titles = [...frame.querySelectorAll("thead tr:last-child th")].map((it) => it.textContent);
      return [...frame.querySelectorAll(`${part} tr`)].map(({ cells }) => [
        (cells[0].querySelector(".note") ?? cells[0].querySelector("a") ?? cells[0]).textContent,
        cells[titles.indexOf("Sent")].querySelector("data").value,
        cells[titles.indexOf("Requests")].textContent.replaceAll(",", ""),
      ]);
    }"""
    rows = page.locator(f'.table[aria-label="{table}"]').evaluate(read, part)
    return {name: (int(size), int(requests)) for name, size, requests in rows}
