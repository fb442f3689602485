"""The feed that costs the most memory for its size: 500,000 items of 32 bytes."""

import os
import time
from contextlib import closing
from http.client import HTTPConnection

from faults.podcasts.host import Host, Result

from .servers import Answer, ask

COUNT = 500_000
PATH = "/feed/tiny"
ITEM = b"<item><guid>%06d</guid></item>"
SIZE = COUNT * len(ITEM % 0)
TRIES = 20


def measure(host: Host, _scale: int) -> Result:
    """One reader takes a first version, and then asks for a delta after a change."""
    host.restart()
    headers = {"A-IM": "feed"}
    with host.crowd([]) as result:
        for newest in (COUNT, COUNT + 1):
            _publish(host, newest)
            host.cache.await_expiry()
            began, statuses = time.monotonic(), []
            for _ in range(TRIES):
                answer = _poll(host, headers)
                if answer.status in (200, 226):
                    headers["If-None-Match"] = answer.headers["ETag"]
                if ITEM % newest in answer.body:
                    break
                statuses.append(answer.status)
                time.sleep(int(answer.headers.get("Retry-After", 0)))
            # Whether the change came as a delta, or the proxy declined to split the feed.
            host.checker.count(f"tiny items with status {answer.status}")
            result.seconds += time.monotonic() - began
            result.refused |= 503 in statuses
            result.stale |= any(status != 503 for status in statuses)
            result.lost += len(statuses) == TRIES
    result.readers = 1
    return result


def _publish(host: Host, newest: int) -> None:
    file = host.origin.root / f"public{PATH}"
    file.parent.mkdir(parents=True, exist_ok=True)
    items = b"".join(ITEM % number for number in range(newest, newest - COUNT, -1))
    file.write_bytes(b'<rss version="2.0"><channel><title>Tiny</title>%b</channel></rss>' % items)
    # Both versions have the same size, so only this time tells their ETags apart.
    os.utime(file, (newest, newest))


def _poll(host: Host, headers: dict[str, str]) -> Answer:
    with closing(HTTPConnection("127.0.0.1", host.cache.port, timeout=120)) as connection:
        return ask(connection, PATH, headers)
