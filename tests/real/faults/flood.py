"""Requests in bulk, and what they cost the proxy."""

import random
import re
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from harness import Proxy

from .blog import TAIL
from .reader import HOST, PATIENCE, made_up_tag

Request = tuple[str, dict[str, str], bytes]  # A path, headers, and what the feed's title must be.


def flood(node: Proxy, count: int, request: Callable[[int], Request], at_once: int = 8) -> None:
    """Each request must get the whole of the right feed."""

    def work(first: int) -> None:
        with closing(HTTPConnection("127.0.0.1", node.port, timeout=PATIENCE)) as connection:
            for number in range(first, count, at_once):
                path, headers, title = request(number)
                connection.request("GET", path, headers={"Host": HOST, **headers})
                response = connection.getresponse()
                start = end = response.read(1 << 16)
                while more := response.read(1 << 20):
                    end = end[-len(TAIL) :] + more
                assert response.status == 200, f"{path}: {response.status} {start[:200]!r}"
                assert b"<title>%b</title>" % title in start and end.endswith(TAIL), path

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(work, range(at_once)))


def urls(prefix: str) -> Callable[[int], Request]:
    return lambda number: (f"{prefix}{number}", {}, f"{prefix}{number}".encode())


def tags(path: str, title: str) -> Callable[[int], Request]:
    return lambda number: (path, {"A-IM": "feed", "If-None-Match": made_up_tag(random.Random(number))}, title.encode())


def idle(node: Proxy, number: int) -> socket.socket:
    """Every other one stops in the middle of a request."""
    connection = socket.create_connection(("127.0.0.1", node.port), timeout=PATIENCE)
    if number % 2:
        connection.sendall(b"GET /live/0 HTTP/1.1\r\nX-Padding: " + b"x" * 4000)
    return connection


def stall(node: Proxy, path: str) -> socket.socket:
    """Takes the first bytes of the answer, and no more."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(PATIENCE)
    connection.connect(("127.0.0.1", node.port))
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
    assert connection.recv(12) == b"HTTP/1.1 200"
    return connection


def peak_rss(node: Proxy) -> int:
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) << 10
