"""A client of blog.example that adds nothing to a request, follows no redirect, and shows the body as it was sent."""

import gzip
import re
import socket
import ssl
from contextlib import closing
from dataclasses import dataclass, field
from email.message import Message
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import brotli

HOST = "blog.example"
GZIP = {"Accept-Encoding": "gzip"}
# A loopback address that is no server's, and so in no list of trusted ones.
STRANGER = "127.0.0.2"

Headers = dict[str, str]


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Message
    body: bytes

    @property
    def content(self) -> bytes:
        decoders = {"identity": bytes, "gzip": gzip.decompress, "br": brotli.decompress}
        return decoders[self.headers.get("Content-Encoding", "identity")](self.body) if self.body else b""

    @property
    def text(self) -> str:
        return self.content.decode()

    @property
    def titles(self) -> list[str]:
        """Of an RSS feed's items."""
        return re.findall(r"<item>.*?<title>(.*?)</title>", self.text, re.DOTALL)


@dataclass
class Client:
    """Connects to `port` on loopback, by TLS if there is a `certificate`. It keeps cookies if it has a jar."""

    port: int
    certificate: Path | None = None
    address: str = "127.0.0.1"
    jar: Headers | None = None

    def ask(self, method: str, target: str, headers: Headers | None = None, body: bytes | None = None) -> Answer:
        headers = {"Host": HOST, **(headers or {})}
        if self.jar:
            headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in self.jar.items())
        if body is not None:
            headers["Content-Length"] = str(len(body))
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.sock = self._connect()
            connection.putrequest(method, target, skip_host=True, skip_accept_encoding=True)
            for name, value in headers.items():
                connection.putheader(name, value)
            connection.endheaders(body)
            response = connection.getresponse()
            answer = Answer(response.status, response.headers, response.read())
        if self.jar is not None:
            self.jar.update(line.split(";")[0].split("=", 1) for line in answer.headers.get_all("Set-Cookie", []))
        return answer

    def get(self, target: str, headers: Headers | None = None) -> Answer:
        return self.ask("GET", target, headers)

    def submit(self, target: str, form: dict[str, str], headers: Headers | None = None) -> Answer:
        headers = {"Content-Type": "application/x-www-form-urlencoded", **(headers or {})}
        return self.ask("POST", target, headers, urlencode(form).encode())

    def _connect(self) -> socket.socket:
        plain = socket.create_connection(("127.0.0.1", self.port), 60, (self.address, 0))
        if not self.certificate:
            return plain
        return ssl.create_default_context(cafile=self.certificate).wrap_socket(plain, server_hostname=HOST)


@dataclass
class Reader:
    """Polls a feed with `headers`, and sends back the response headers that it `keeps`."""

    client: Client
    target: str
    keeps: tuple[str, ...] = ()
    headers: Headers = field(default_factory=dict)
    validators: Headers = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)

    def poll(self) -> Answer:
        answer = self.client.get(self.target, self.headers | self.validators)
        assert answer.status in (200, 226, 304), answer
        if answer.status != 304:
            self.seen.update(answer.titles)
            names = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
            self.validators = {names[name]: answer.headers[name] for name in self.keeps if name in answer.headers}
        return answer

    def news(self) -> tuple[int, list[str]]:
        answer = self.poll()
        return answer.status, answer.titles


def delta_reader(client: Client, target: str) -> Reader:
    return Reader(client, target, ("ETag", "Last-Modified"), {"A-IM": "feed", **GZIP})
