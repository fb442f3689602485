"""Judges each answer by the promises in docs/protocol.md, and by no more than they say."""

import re
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from .blog import Blog

ITEM = re.compile(rb"<item><guid[^>]*>[^#<]*#(\d+)</guid><title>Revision (\d+)<.*?</item>", re.DOTALL)
OWNER = re.compile(rb"<channel><title>([^<]*)<|<guid[^>]*>([^#<]*)#")
EDITION = re.compile(rb"<description>Edition (\d+)<")
TROUBLE = re.compile(r"(\S+Z) +(?:ERROR|WARN .*so all items are sent again feed=(\S+))")

# `refresh` counts from the end of a fetch, whose length a reader cannot see. Where it is zero, nothing is allowed.
FETCH_ALLOWANCE = 10.0
# How far a line in the log may be from the poll that it explains.
LOG_LAG = 3.0


@dataclass
class Copy:
    """What one reader has."""

    blog: Blog
    edition: int = -1
    posts: dict[int, int] = field(default_factory=dict)
    dated: bool = True  # As `Answer.dated`, of the answer that brought this edition.


@dataclass
class Answer:
    status: int
    body: bytes  # Decoded.
    began: float
    asked_for_delta: bool = False
    named_version: bool = False  # The request had the tag or date of the reader's last answer.
    dated: bool = True  # It has a Last-Modified, which a version gets only once it is stored.


class Checker:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.figures: Counter[str] = Counter()
        self.violations: list[tuple[str, str]] = []
        # The editions that the proxy was seen to serve from its store.
        self.stored: defaultdict[Blog, set[int]] = defaultdict(set)
        self.lost: set[tuple[Blog, int]] = set()
        self.store_may_fail = False
        self.awaiting_excuse: list[tuple[tuple[float, float], str, str]] = []
        self.several_nodes = False

    def count(self, figure: str, amount: int = 1) -> None:
        with self.lock:
            self.figures[figure] += amount

    def blame(self, promise: str, detail: str) -> None:
        with self.lock:
            self.violations.append((promise, detail))

    def summary(self) -> str:
        """The figures, and the first few violations of each promise."""
        figures = [f"{figure} {count}" for figure, count in sorted(self.figures.items()) if count]
        lines = [", ".join([*figures, f"violations {len(self.violations)}"])]
        shown: Counter[str] = Counter()
        for promise, detail in self.violations:
            shown[promise] += 1
            if shown[promise] <= 4:
                lines.append(f"  [{promise}] {detail}")
        return "\n".join(lines)

    def may_have_lost(self, seconds: float) -> None:
        """A replica lacks the last writes of its primary."""
        with self.lock:
            for blog, stored in self.stored.items():
                for number in range(blog.edition_at(time.monotonic() - seconds), len(blog.editions)):
                    self.lost.add((blog, number))
                    stored.discard(number)

    def judge(self, copy: Copy, answer: Answer, reader: str = "") -> None:
        """Also brings `copy` up to date."""
        with self.lock:
            self.figures["polls"] += 1
            self.figures[{200: "whole", 226: "deltas", 304: "unchanged"}[answer.status]] += 1
            held = copy.edition
            for promise, detail in self._broken(copy, answer):
                self.blame(promise, f"{copy.blog.name}, {reader}, {answer.status} after edition {held}: {detail}")

    def _broken(self, copy: Copy, answer: Answer) -> list[tuple[str, str]]:
        blog = copy.blog
        if answer.status != 200 and not (answer.named_version and (answer.status == 304 or answer.asked_for_delta)):
            return [("5", "the reader did not ask for this, or named no version of ours")]
        if answer.status == 304:
            return self._late(copy, answer)
        named = EDITION.search(answer.body)
        number = int(named[1]) if named else len(blog.editions)
        posts = _publishers_posts(blog, number, answer)
        if posts is None:
            if others := {(title or guid).decode() for title, guid in OWNER.findall(answer.body)} - {blog.name}:
                return [("6", f"it has content of {others}")]
            return [("4", f"the origin never sent this: {answer.body[:200]!r}")]

        broken = []
        base, edition = copy.edition, blog.editions[number]
        is_older = number < base or any(revision < copy.posts.get(post, 0) for post, revision in posts.items())
        if is_older and not self._cannot_know_it_is_behind(copy, answer):
            broken.append(("never backwards", f"edition {number} with {posts}"))
        copy.edition, copy.dated = number, answer.dated
        copy.posts |= posts
        if lacking := [post for post, revision in edition.posts.items() if copy.posts.get(post, -1) < revision]:
            broken.append(("1", f"edition {number} leaves it without the newest form of {lacking}"))
        broken += self._late(copy, answer)

        scrolled_off = posts.keys() - edition.posts.keys()
        self.figures["caught up"] += len(scrolled_off)
        if back := [post for post in scrolled_off & blog.deleted if self._was_seen_withdrawn(blog, post, number)]:
            broken.append(("3", f"edition {number} brings back {back}"))
        if answer.asked_for_delta and answer.named_version:
            broken += self._short_of_delta(copy, base, answer)
        if answer.dated and (blog, number) not in self.lost:
            self.stored[blog].add(number)
        if not answer.dated and not blog.visitor:
            self.figures["undated"] += 1
        return broken

    def _cannot_know_it_is_behind(self, copy: Copy, answer: Answer) -> bool:
        """A node learns of another's version only from a reader who names it, and only if the store has it."""
        is_unstored = not copy.blog.visitor and (not copy.dated or (copy.blog, copy.edition) in self.lost)
        return self.several_nodes and (not answer.named_version or is_unstored)

    def _late(self, copy: Copy, answer: Answer) -> list[tuple[str, str]]:
        blog = copy.blog
        as_of = answer.began - (blog.refresh and blog.refresh + FETCH_ALLOWANCE)
        due = blog.edition_at(as_of)
        if copy.edition >= due:
            return []
        if self._may_be_late(blog, as_of) and not blog.visitor:
            self.figures["delayed"] += 1
            return []
        return [("1", f"it is left at edition {copy.edition}, and {due} is due")]

    def _may_be_late(self, blog: Blog, as_of: float) -> bool:
        return blog.failed_until >= as_of

    def _short_of_delta(self, copy: Copy, base: int, answer: Answer) -> list[tuple[str, str]]:
        blog, broken = copy.blog, []
        if missed := self._missed(copy, base):
            broken.append(("2", f"edition {copy.edition} leaves out {missed}"))
        if answer.status != 200:
            return broken
        windows = [edition.posts.items() for edition in blog.editions[base : copy.edition + 1]]
        if base in self.stored[blog] and windows and set(windows[0]).intersection(*windows):
            broken.append(("history lost", f"edition {copy.edition} came whole, with posts that the reader had"))
        if not self.store_may_fail:
            return broken
        span = blog.editions[base].born, time.monotonic()
        self.awaiting_excuse += [(span, promise, f"{blog.name}, after {base}: {detail}") for promise, detail in broken]
        return []

    def close(self, errors: list[float]) -> None:
        """A whole feed in place of a delta needs an error of the store between the reader's version and its poll."""
        for (since, until), promise, detail in self.awaiting_excuse:
            if any(since - LOG_LAG <= error <= until + LOG_LAG for error in errors):
                self.count("whole for the store")
            else:
                self.blame(promise, detail)

    def _missed(self, copy: Copy, base: int) -> set[int]:
        blog = copy.blog
        between = [blog.editions[number] for number in range(base + 1, copy.edition) if number in self.stored[blog]]
        owed = set().union(*(edition.posts.items() - copy.posts.items() for edition in between))
        return {post for post, revision in owed if copy.posts.get(post, -1) < revision} - blog.deleted

    def _was_seen_withdrawn(self, blog: Blog, post: int, by: int) -> bool:
        """Whether it left between two stored editions, with no fetch in between in which it could have scrolled off."""
        stored = sorted(number for number in self.stored[blog] if number <= by)
        last = max((number for number in stored if post in blog.editions[number].posts), default=by)
        following = next((number for number in stored if number > last), None)
        if following is None:
            return False
        return all(min(each.posts) <= post for each in blog.editions[last : following + 1] if each.sent)


def store_errors(log: str) -> list[float]:
    """When a node logged an error, or made up for one by sending a feed's items again, which it may do once."""
    moments: list[float] = []
    made_up_for: set[str] = set()
    for stamp, feed in TROUBLE.findall(log):
        if not feed:
            made_up_for.clear()
        elif moments and feed not in made_up_for:
            made_up_for.add(feed)
        else:
            continue
        moments.append(datetime.fromisoformat(stamp).timestamp())
    return moments


def _publishers_posts(blog: Blog, number: int, answer: Answer) -> dict[int, int] | None:
    """The answer's posts, if all its bytes are the origin's. A whole feed is only compared: it may be huge."""
    if number >= len(blog.editions) or not blog.editions[number].sent:
        return None
    current = blog.editions[number].posts
    if answer.status == 200:
        return current if answer.body == blog.document(number) else None
    posts = {int(post): int(revision) for post, revision in ITEM.findall(answer.body)}

    def was_sent(post: int, revision: int) -> bool:
        editions = [blog.editions[number]] if post in current else reversed(blog.editions[:number])
        return any(edition.sent and edition.posts.get(post) == revision for edition in editions)

    is_exact = answer.body == blog.document(number, posts) and all(was_sent(*post) for post in posts.items())
    return posts if is_exact else None
