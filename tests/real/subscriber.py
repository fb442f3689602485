"""A minimal delta reader, which shows each answer as it came."""

from pathlib import Path

import feedparser
import requests


def browser() -> requests.Session:
    session = requests.Session()
    # Otherwise a proxy named in the environment would stand in between.
    session.trust_env = False
    return session


def get(url: str, headers: dict[str, str] | None = None, certificate: Path | None = None) -> requests.Response:
    """One request, with no cookies."""
    with browser() as session:
        verify = str(certificate) if certificate else True
        return session.get(url, headers=headers, verify=verify, allow_redirects=False, timeout=30)


def titles(answer: requests.Response) -> list[str]:
    if answer.status_code == 304:
        return []
    assert answer.status_code in (200, 226), answer.text
    feed = feedparser.parse(answer.content)
    assert feed.version and not feed.bozo, answer.text
    return [entry.title for entry in feed.entries]


class Subscriber:
    def __init__(self, url: str, certificate: Path | None = None) -> None:
        self.url = url
        self.certificate = certificate
        self.headers = {"A-IM": "feed"}
        self.seen: set[str] = set()
        self.statuses: list[int] = []

    def poll(self) -> requests.Response:
        answer = get(self.url, self.headers, self.certificate)
        self.seen.update(titles(answer))
        self.statuses.append(answer.status_code)
        if answer.status_code != 304:
            self.headers["If-None-Match"] = answer.headers["ETag"]
        return answer

    def news(self) -> tuple[int, list[str]]:
        answer = self.poll()
        return answer.status_code, titles(answer)
