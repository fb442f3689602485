"""The blogs' server. It fails on request, and has a feed at any other path."""

import socket
import struct
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .blog import TAIL, Blog

FAULTS = ["hang", "reset", "reset midway", "drip", "503", "empty", "cut short"]
FILLER = b"<item><guid>%d</guid><description>" + b"words " * 10_000 + b"</description></item>"


class Origin(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, blogs: list[Blog]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.blogs = {(blog.path, blog.visitor): blog for blog in blogs}
        self.fault = ""
        self.dealt: Counter[str] = Counter()
        self.closing = threading.Event()

    def fail(self, fault: str) -> None:
        """Until `recover`. An empty `fault` is a good spell between two others."""
        for blog in self.blogs.values():
            blog.failed_until = float("inf")
        self.fault = fault

    def recover(self, timeout: float) -> None:
        """A fetch that is failing now may take `timeout` to end."""
        self.fault = ""
        for blog in self.blogs.values():
            blog.failed_until = time.monotonic() + timeout

    def handle_error(self, request: socket.socket | tuple[bytes, socket.socket], client_address: object) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Origin

    def do_GET(self) -> None:
        blog = self.server.blogs.get((self.path, self.headers.get("Cookie", "").removeprefix("visitor=")))
        if blog is None:
            return self.make_up()
        fault = self.server.fault
        # A visitor is passed whatever the origin says, and these two would look like whole answers.
        if fault and not (blog.visitor and fault in ("empty", "cut short")):
            self.server.dealt[fault] += 1
            return self.misbehave(fault, blog)
        number, body = blog.send()
        # As in WordPress, visitors' feeds share their tags with the public one, and nothing says Vary.
        tag = f'"edition-{number}"'
        if self.headers.get("If-None-Match") == tag:
            self.wfile.write(b"HTTP/1.1 304 Not Modified\r\n\r\n")
        else:
            self.wfile.write(head(len(body), f"ETag: {tag}\r\n") + body)

    def misbehave(self, fault: str, blog: Blog) -> None:
        self.close_connection = True
        body = blog.send()[1] if fault == "drip" else blog.document(len(blog.editions) - 1)
        half = body[: len(body) // 2]
        match fault:
            case "hang":
                self.rfile.read(1)
            case "reset" | "reset midway":
                self.wfile.write(head(len(body)) + half if fault == "reset midway" else b"")
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.connection.close()
            case "drip":
                self.drip(body, 4)
            case "503":
                self.wfile.write(b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            case "empty" | "cut short":
                part = half if fault == "cut short" else b""
                self.wfile.write(head(len(part), "Connection: close\r\n") + part)

    def drip(self, body: bytes, seconds: float) -> None:
        self.wfile.write(head(len(body), "Connection: close\r\n"))
        step = len(body) // 20 + 1
        for start in range(0, len(body), step):
            self.wfile.write(body[start : start + step])
            self.server.closing.wait(seconds / 20)

    def make_up(self) -> None:
        """/huge/MEGABYTES/… has no length; /drip/SECONDS/… is slow."""
        start = f'<?xml version="1.0"?><rss version="2.0"><channel><title>{self.path}</title>'.encode()
        match self.path.split("/"):
            case ["", "huge", megabytes, _]:
                self.close_connection = True
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/rss+xml\r\nConnection: close\r\n\r\n")
                self.wfile.write(start)
                for number in range(int(megabytes) * 1_000_000 // len(FILLER) + 1):
                    self.wfile.write(FILLER % number)
                self.wfile.write(TAIL)
            case ["", "drip", seconds, _]:
                self.close_connection = True
                self.drip(start + FILLER % 0 + TAIL, int(seconds))
            case _:
                body = start + f"<item><guid>{self.path}</guid><title>{'word ' * 400}</title></item>".encode() + TAIL
                self.wfile.write(head(len(body)) + body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def head(length: int, more: str = "") -> bytes:
    return f"HTTP/1.1 200 OK\r\nContent-Type: application/rss+xml\r\nContent-Length: {length}\r\n{more}\r\n".encode()
