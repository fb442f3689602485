"""A blog and its subscribers over some days, with the bytes that they receive as the kernel counts them."""

import os
import random
import socket
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from email.utils import formatdate
from pathlib import Path

from faults.podcasts import prose

HOUR, DAY = 3600, 86400
HOURS = 5 * 24
POST_HOURS, REBUILD_HOURS = (17, 63, 109), (40, 88)
ITEMS = 25
PACKET_HEADERS = 52

GZIP, BROTLI = "Accept-Encoding: gzip\r\n", "Accept-Encoding: br, gzip\r\n"
DELTA = GZIP + "A-IM: feed\r\n"
BOTH, DATE = ("etag", "last-modified"), ("last-modified",)
CONDITIONS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


def post(number: int, date: float) -> str:
    """Text with markup and links, as in a blog's feed."""
    source = random.Random(number)
    link = f"https://blog.example/posts/{number}"
    paragraphs = "".join(
        f'&lt;p class="text"&gt;{prose.text(source, source.randrange(60, 300)).decode()} &lt;a href="{link}#note-{note}" '
        f'rel="noopener noreferrer" class="footnote-reference"&gt;{note}&lt;/a&gt;&lt;/p&gt;\n'
        for note in range(source.randrange(3, 14))
    )
    return (
        f"<item><title>{prose.text(source, 40).decode()}</title><link>{link}</link><guid>{link}</guid>"
        f"<pubDate>{formatdate(date)}</pubDate><description>{paragraphs}</description></item>\n"
    )


def publish(file: Path, start: float, hour: int) -> None:
    """Builds the site as it is at this hour. Before the start it had a post every two days."""
    hours = [POST_HOURS[0] - 48 * back for back in range(ITEMS, 0, -1)] + [it for it in POST_HOURS if it <= hour]
    posts = [post(number, start + at * HOUR) for number, at in enumerate(hours)][::-1][:ITEMS]
    now = start + hour * HOUR
    head = f"<title>Notes</title><link>https://blog.example/</link><lastBuildDate>{formatdate(now)}</lastBuildDate>"
    file.write_text(f'<?xml version="1.0"?>\n<rss version="2.0"><channel>{head}\n{"".join(posts)}</channel></rss>')
    os.utime(file, (now, now))


def get(port: int, address: str, target: str, headers: str) -> tuple[int, dict[str, str], int]:
    """Returns the status, the headers, and the bytes of all packets from the server."""
    with socket.socket() as connection:
        # As on a link with an MTU of 1,500.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1460)
        connection.settimeout(60)
        connection.bind((address, 0))
        connection.connect(("127.0.0.1", port))
        connection.sendall(
            f"GET {target} HTTP/1.1\r\nHost: blog.example\r\nConnection: close\r\n{headers}\r\n".encode()
        )
        response = b"".join(iter(lambda: connection.recv(1 << 20), b""))
        info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 144)
    (packets,) = struct.unpack_from("I", info, 140)  # tcpi_segs_in
    status, *lines = response.split(b"\r\n\r\n")[0].decode().split("\r\n")
    fields = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
    return int(status.split()[1]), fields, len(response) + packets * PACKET_HEADERS


@dataclass
class Subscriber:
    agent: str
    headers: str = ""
    keeps: tuple[str, ...] = ()
    # The statuses after which it waits for as long as `max-age` says.
    obeys_after: tuple[int, ...] = ()
    validators: dict[str, str] = field(default_factory=dict)
    next_hour: float = 0

    def poll(self, port: int, address: str, hour: int) -> int:
        conditions = "".join(f"{CONDITIONS[name]}: {value}\r\n" for name, value in self.validators.items())
        status, fields, size = get(
            port, address, "/feed.xml", f"User-Agent: {self.agent}\r\n{self.headers}{conditions}"
        )
        assert status in (200, 226, 304, 429)
        if status in (200, 226):
            self.validators = {name: fields[name] for name in self.keeps if name in fields}
        if status in self.obeys_after:
            self.next_hour = hour + int(fields.get("cache-control", "").partition("max-age=")[2] or 0) / HOUR
        return size


def subscribers() -> list[Subscriber]:
    """30% send no validator, 55% do, and 15% ask for deltas too."""
    always = (200, 226, 304)
    miniflux = "Mozilla/5.0 (compatible; Miniflux/2.2.6; +https://miniflux.app)"
    freshrss = "FreshRSS/1.26.1 (Linux; https://freshrss.org)"
    return [
        Subscriber("curl/8.5.0"),
        Subscriber("python-requests/2.32.3", GZIP),
        Subscriber("Go-http-client/1.1", GZIP),
        Subscriber("axios/1.7.2", BROTLI),
        Subscriber("Slackbot 1.0 (+https://api.slack.com/robots)", GZIP),
        Subscriber("Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0", BROTLI),
        Subscriber(miniflux, BROTLI, BOTH, (200,)),
        Subscriber(miniflux, BROTLI, BOTH, (200,)),
        Subscriber(freshrss, BROTLI, BOTH, always),
        Subscriber(freshrss, GZIP, BOTH, always),
        Subscriber("NetNewsWire (RSS Reader; https://netnewswire.com/)", BROTLI, BOTH, always),
        Subscriber("Tiny Tiny RSS/24.12 (https://tt-rss.org/)", GZIP, DATE),
        Subscriber("Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Thunderbird/128.5.0", BROTLI, DATE),
        Subscriber("Feedbin feed-id:34 - 5 subscribers", GZIP, BOTH),
        Subscriber("Feedly/1.0 (+http://www.feedly.com/fetcher.html; 16 subscribers)", GZIP, BOTH),
        Subscriber("Emacs Elfeed 3.4.1", GZIP, BOTH),
        Subscriber("Nextcloud-News/25.0", GZIP, DATE),
        Subscriber("Newsboat/2.36.0 (Linux x86_64)", DELTA, BOTH),
        Subscriber("Liferea/1.15.8 (Linux; https://lzone.de/liferea/)", DELTA, BOTH, always),
        Subscriber("feedparser/6.0.11 +https://github.com/kurtmckee/feedparser/", DELTA, BOTH),
    ]


def run(port: int, feed: Path, start: float, advance: Callable[[int], None]) -> tuple[int, int]:
    """Each subscriber polls hourly, from an address of its own. Returns the bytes sent, and the number of polls."""
    audience, sizes = subscribers(), []
    for hour in range(HOURS):
        if hour in (0, *POST_HOURS, *REBUILD_HOURS):
            publish(feed, start, hour)
        for number, subscriber in enumerate(audience):
            if hour >= subscriber.next_hour:
                sizes.append(subscriber.poll(port, f"127.0.0.{10 + number}", hour))
        advance(HOUR)
    return sum(sizes), len(sizes)
