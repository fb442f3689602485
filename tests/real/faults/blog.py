"""A blog that publishes, edits and deletes, and remembers every document that it had."""

import random
import time
from dataclasses import dataclass
from email.utils import formatdate

WINDOW = 6
TAIL = b"</channel></rss>"


@dataclass
class Edition:
    number: int
    born: float
    posts: dict[int, int]  # The revision of each post, newest post first.
    sent: bool = False


class Blog:
    """`refresh` is how long the proxy may go without asking for it. A `visitor`'s blog shares its path with others."""

    def __init__(self, path: str, seed: int, visitor: str = "", refresh: float = 0, window: int = WINDOW) -> None:
        self.path, self.visitor, self.refresh, self.window = path, visitor, refresh, window
        self.name = f"{visitor or 'public'}{path}"
        self.random = random.Random(f"{seed} {self.name}")
        self.posts = dict.fromkeys(range(2 * window), 0)
        self.editions: list[Edition] = []
        self.deleted: set[int] = set()
        self.failed_until = float("-inf")
        self._issue()

    def publish(self, count: int = 1) -> None:
        first = max(*self.posts, *self.deleted) + 1
        self.posts |= dict.fromkeys(range(first, first + count), 0)
        self._issue()

    def edit(self, post: int) -> None:
        self.posts[post] += 1
        self._issue()

    def delete(self, post: int) -> None:
        """An older post fills the gap, as in WordPress."""
        self.deleted.add(post)
        del self.posts[post]
        self._issue()

    def change(self) -> None:
        roll, post = self.random.random(), self.random.choice(list(self.editions[-1].posts))
        if roll < 0.25:
            self.edit(post)
        elif roll < 0.45 and len(self.posts) > self.window:
            self.delete(post)
        else:
            self.publish(self.window + 2 if roll > 0.93 else self.random.randint(1, 2))

    def _issue(self) -> None:
        window = {post: self.posts[post] for post in sorted(self.posts, reverse=True)[: self.window]}
        edition = Edition(len(self.editions), float("inf"), window)
        self.editions.append(edition)
        self._upload(edition)
        # Only now can the origin serve it.
        edition.born = time.monotonic()

    def _upload(self, edition: Edition) -> None:
        """For an origin that serves files, instead of calling `send`."""

    def edition_at(self, moment: float) -> int:
        return next((edition.number for edition in reversed(self.editions) if edition.born <= moment), 0)

    def item(self, post: int, revision: int) -> bytes:
        date = formatdate(1_600_000_000 + 3600 * post, usegmt=True)
        text = random.Random(f"{self.name} {post} {revision}").randbytes(200).hex()
        return (
            f'<item><guid isPermaLink="false">{self.name}#{post}</guid><title>Revision {revision}</title>'
            f"<pubDate>{date}</pubDate><description>{text}</description></item>"
        ).encode()

    def head(self, number: int) -> bytes:
        """The frame names the edition, so that any answer tells which it was made from."""
        return (
            f'<?xml version="1.0" encoding="utf-8"?><rss version="2.0"><channel><title>{self.name}</title>'
            f"<link>http://blog.example/</link><description>Edition {number}</description>"
        ).encode()

    def document(self, number: int, posts: dict[int, int] | None = None) -> bytes:
        posts = self.editions[number].posts if posts is None else posts
        return self.head(number) + b"".join(self.item(*post) for post in posts.items()) + TAIL

    def send(self) -> tuple[int, bytes]:
        edition = self.editions[-1]
        edition.sent = True
        return edition.number, self.document(edition.number)
