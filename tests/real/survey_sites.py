"""Many small sites, each on a loopback address of its own, which note every request."""

import contextlib
import gzip
import selectors
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.parser import HeaderParser


@dataclass
class Request:
    host: str
    path: str
    headers: dict[str, str]
    start: float
    end: float = 0.0  # Just before the answer is sent, so the client cannot have been done earlier.


@dataclass
class Reply:
    body: bytes | str = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0.0
    raw: bool = False


Route = Reply | Callable[[Request], Reply]


class Web:
    def __init__(self) -> None:
        self.log: list[Request] = []
        self.selector = selectors.DefaultSelector()
        self.count = 0
        self.open = True
        self.thread = threading.Thread(target=self._accept, daemon=True)
        self.thread.start()

    def site(self, routes: dict[str, Route], delay: float = 0.0) -> str:
        """Its URL, without a path. `routes` may be filled in later."""
        self.count += 1
        host = f"127.77.{self.count // 200}.{self.count % 200 + 1}"
        listener = socket.create_server((host, 0))
        self.selector.register(listener, selectors.EVENT_READ, (host, routes, delay))
        return f"http://{host}:{listener.getsockname()[1]}"

    def asked(self, url: str) -> list[Request]:
        return [request for request in self.log if url.startswith(f"http://{request.host}:")]

    def most_at_once(self) -> int:
        return max(sum(other.start <= each.start < other.end for other in self.log) for each in self.log)

    def shortest_pause(self) -> float:
        last: dict[str, float] = {}
        pauses = []
        for request in self.log:
            pauses.append(request.start - last.get(request.host, -1e9))
            last[request.host] = request.end or time.monotonic()
        return min(pauses)

    def close(self) -> None:
        self.open = False
        self.thread.join()
        for key in list(self.selector.get_map().values()):
            key.fileobj.close()
        self.selector.close()

    def _accept(self) -> None:
        while self.open:
            for key, _ in self.selector.select(0.05):
                threading.Thread(target=self._serve, args=[key.fileobj.accept()[0], *key.data], daemon=True).start()

    def _serve(self, peer: socket.socket, host: str, routes: dict[str, Route], delay: float) -> None:
        with peer, peer.makefile("rb") as stream, contextlib.suppress(OSError):
            lines = []
            while (line := stream.readline()).strip():
                lines.append(line.decode())
            if not lines:
                return
            headers = {name.lower(): value for name, value in HeaderParser().parsestr("".join(lines[1:])).items()}
            request = Request(host, lines[0].split()[1], headers, time.monotonic())
            self.log.append(request)
            route = routes.get(request.path, Reply(status=404))
            reply = route(request) if callable(route) else route
            if wait := delay + reply.delay:
                peer.settimeout(wait)
                with contextlib.suppress(OSError):
                    peer.recv(1)  # Returns early if the client gives up.
                    request.end = request.start
                peer.settimeout(None)
            request.end = request.end or time.monotonic()
            body = reply.body.encode() if isinstance(reply.body, str) else reply.body
            fields = {"Content-Type": "text/html", "Content-Length": len(body), "Connection": "close"} | reply.headers
            head = f"HTTP/1.1 {reply.status} X\r\n" + "".join(f"{name}: {value}\r\n" for name, value in fields.items())
            peer.sendall(body if reply.raw else f"{head}\r\n".encode() + body)


def link(href: str, kind: str = "rss") -> str:
    return f'<link rel="alternate" type="application/{kind}+xml" href="{href}">'


def page(title: str = "A blog", head: str = link("/feed"), body: str = "") -> str:
    about = '<meta name="description" content=" About\n things">'
    return f"<!DOCTYPE html><html><head><title>{title}</title>{about}{head}</head><body>{body}</body></html>"


def rss(title: str = "A blog", more: str = "", text: str = "words " * 200) -> str:
    item = f"<item><title>The first post</title><description>{text}</description></item>"
    about = "<description>About \t things</description>"
    return f'<rss version="2.0"><channel><title>{title}</title>{about}{more}{item}</channel></rss>'


def feed(body: bytes | str = rss(), **headers: str) -> Reply:
    return Reply(body, headers={"Content-Type": "application/rss+xml"} | headers)


def thrifty(request: Request) -> Reply:
    """Compressed, with hints and a tag that works."""
    if request.headers.get("if-none-match") == '"1"':
        return Reply(status=304)
    return feed(gzip.compress(rss(more="<ttl>60</ttl>").encode()), **{"ETag": '"1"', "Content-Encoding": "gzip"})


def with_deltas(request: Request) -> Reply:
    if request.headers.get("a-im") == "feed" and "if-none-match" in request.headers:
        return Reply(rss(text=""), 226, {"IM": "feed"})
    return feed(ETag='"1"')


def moved(target: str) -> Reply:
    return Reply(status=301, headers={"Location": target})
