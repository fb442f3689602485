"""A blog whose feed shows its newest posts, in each format."""

import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from harness import Origin

TITLE = "Tide tables"
WINDOW = 5

Posts = list[tuple[int, str]]


def guid(post: int) -> str:
    return f"urn:post:{post}"


def text(post: int) -> str:
    return f"High water, day {post}"


def stored(*posts: int) -> list[tuple[str, str]]:
    """What a reader holds of these posts, unedited."""
    return sorted((guid(post), text(post)) for post in posts)


def date(post: int) -> datetime:
    return datetime(2024, 3, 1, tzinfo=UTC) + timedelta(days=post)


def rss(posts: Posts) -> str:
    items = "".join(
        f'<item><guid isPermaLink="false">{guid(post)}</guid><title>Post {post}</title>'
        f"<link>http://blog.example/{post}</link><pubDate>{format_datetime(date(post))}</pubDate>"
        f"<description>{body}</description></item>\n"
        for post, body in posts
    )
    return f'<?xml version="1.0"?>\n<rss version="2.0"><channel><title>{TITLE}</title>\n{items}</channel></rss>'


def atom(posts: Posts) -> str:
    entries = "".join(
        f'<entry><id>{guid(post)}</id><title>Post {post}</title><link href="http://blog.example/{post}"/>'
        f"<updated>{date(post).isoformat()}</updated><content>{body}</content></entry>\n"
        for post, body in posts
    )
    head = f"<id>urn:blog</id><title>{TITLE}</title>"
    return f'<?xml version="1.0"?>\n<feed xmlns="http://www.w3.org/2005/Atom">{head}\n{entries}</feed>'


def json_feed(posts: Posts) -> str:
    items = [
        {"id": guid(post), "title": f"Post {post}", "date_published": date(post).isoformat(), "content_text": body}
        for post, body in posts
    ]
    return json.dumps({"version": "https://jsonfeed.org/version/1.1", "title": TITLE, "items": items})


FORMATS: dict[str, tuple[str, Callable[[Posts], str]]] = {
    "rss": ("application/rss+xml", rss),
    "atom": ("application/atom+xml", atom),
    "json": ("application/feed+json", json_feed),
}


class Blog:
    def __init__(self, origin: Origin, form: str = "rss", length: int = WINDOW) -> None:
        self.origin = origin
        self.length = length
        self.posts: dict[int, str] = {}
        media_type, self.render = FORMATS[form]
        origin.headers["Content-Type"] = f"{media_type}; charset=utf-8"

    @property
    def window(self) -> Posts:
        return sorted(self.posts.items(), reverse=True)[: self.length]

    def publish(self, *posts: int) -> None:
        self.posts.update((post, text(post)) for post in posts)
        self.serve()

    def edit(self, post: int, body: str) -> None:
        self.posts[post] = body
        self.serve()

    def delete(self, post: int) -> None:
        del self.posts[post]
        self.serve()

    def serve(self) -> None:
        self.origin.status, self.origin.body = 200, self.render(self.window).encode()

    def fail(self) -> None:
        self.origin.status, self.origin.body = 503, b"Back soon"
