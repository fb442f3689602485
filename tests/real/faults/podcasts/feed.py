"""A podcast: a blog with a long window and large items, whose feed is a file."""

import os
import random
from dataclasses import dataclass
from email.utils import formatdate
from functools import lru_cache
from pathlib import Path

from ..blog import TAIL, Blog, Edition
from . import prose

EPOCH = 1_400_000_000
HEAD = """<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:itunes="http://www.itunes.com/dtds/podcast-1.0.dtd"
  xmlns:content="http://purl.org/rss/1.0/modules/content/">
<channel><title>{name}</title><link>https://blog.example/</link><description>Edition {number}</description>
  <language>en</language><itunes:author>{name}</itunes:author><itunes:type>episodic</itunes:type>
  <itunes:image href="https://media.example/{name}/cover.jpg"/><itunes:category text="Technology"/>"""
ITEM = """<item><guid isPermaLink="false">{name}#{post}</guid><title>Revision {revision}</title>
  <pubDate>{date}</pubDate><link>https://blog.example/{name}/{post}</link>
  <enclosure url="https://media.example/{media:032x}.mp3" length="{length}" type="audio/mpeg"/>
  <itunes:title>{title}</itunes:title><itunes:episode>{post}</itunes:episode><itunes:duration>{seconds}</itunes:duration>
  <itunes:episodeType>full</itunes:episodeType><itunes:explicit>false</itunes:explicit>
  <description>{summary}</description><itunes:summary>{summary}</itunes:summary>
  <content:encoded><![CDATA[<p>{summary}</p><p>"""
ITEM_END = b"</p>]]></content:encoded></item>"


@dataclass(frozen=True)
class Size:
    episodes: int
    bytes: int


class Podcast(Blog):
    def __init__(self, root: Path, path: str, size: Size, seed: int, visitor: str = "") -> None:
        self.root, self.size, self.seed = root, size, seed
        super().__init__(path, seed, visitor, window=size.episodes)

    def head(self, number: int) -> bytes:
        return HEAD.format(name=self.name, number=number).encode()

    def item(self, post: int, revision: int) -> bytes:
        return _episode(self.name, self.seed, post, revision, self.size.bytes // self.size.episodes)

    def document(self, number: int, posts: dict[int, int] | None = None) -> bytes:
        """Hundreds of feeds don't fit in memory, and the file is quicker to read than to make again."""
        if posts is None and number == len(self.editions) - 1:
            return _read(self.root / self.name, number)
        return super().document(number, posts)

    def _upload(self, edition: Edition) -> None:
        file = self.root / self.name
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(".new")
        kept = {}
        if edition.number:
            # Cutting up the last edition is much quicker than writing every episode again.
            items = file.read_bytes().removesuffix(TAIL).split(b"<item>")[1:]
            kept = dict(zip(self.editions[-2].posts.items(), items, strict=True))
        items = [b"<item>" + kept[post] if post in kept else self.item(*post) for post in edition.posts.items()]
        draft.write_bytes(b"".join([self.head(edition.number), *items, TAIL]))
        # nginx makes its validators of this time, in whole seconds.
        os.utime(draft, (EPOCH + edition.number,) * 2)
        edition.sent = True
        draft.replace(file)


@lru_cache(maxsize=1)
def _read(file: Path, _edition: int) -> bytes:
    return file.read_bytes()


@lru_cache(maxsize=256)
def _episode(name: str, seed: int, post: int, revision: int, mean_length: int) -> bytes:
    source = random.Random(f"{seed} {name} {post} {revision}")
    start = ITEM.format(
        name=name,
        post=post,
        revision=revision,
        date=formatdate(EPOCH + 6 * 3600 * post, usegmt=True),
        media=source.getrandbits(128),
        length=source.randrange(10**7, 10**8),
        seconds=source.randrange(600, 7200),
        title=prose.text(source, 40).decode(),
        summary=prose.text(source, 200).decode(),
    ).encode()
    notes = int(mean_length * source.uniform(0.8, 1.2)) - len(start) - len(ITEM_END)
    return start + prose.text(source, notes) + ITEM_END
