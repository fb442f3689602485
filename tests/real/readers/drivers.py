"""Each reader, subscribed to one URL, with its own store in a folder."""

import json
import os
import shlex
import sqlite3
import subprocess
from abc import ABC, abstractmethod
from contextlib import closing
from pathlib import Path

import feedparser
import reader

# Id and text. A list, so that a duplicate shows.
Items = list[tuple[str, str]]


class Reader(ABC):
    asks_for_deltas = False
    sends_validators = True
    takes_edits = True
    keeps_absent_items = True

    def __init__(self, folder: Path, url: str) -> None:
        folder.mkdir()
        self.folder = folder
        self.url = url
        self.subscribe()

    @property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def subscribe(self) -> None: ...

    @abstractmethod
    def poll(self) -> None:
        """Fetch once. A failed fetch is not raised: the store shows its effect."""

    @abstractmethod
    def items(self) -> Items: ...

    def close(self) -> None:  # noqa: B027 - most readers hold nothing between polls
        """Give up what it holds between polls."""

    def environment(self) -> dict[str, str]:
        """A bare one, which keeps the user's own settings and proxies out."""
        return {"HOME": str(self.folder), "PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8"}

    def run(self, *command: str, check: bool = True) -> str:
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment(), capture_output=True, text=True, timeout=60, check=False
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done.stdout


class Newsboat(Reader):
    asks_for_deltas = True

    def subscribe(self) -> None:
        (self.folder / "urls").write_text(f"{self.url}\n")
        (self.folder / "config").touch()

    def poll(self) -> None:
        self.run("newsboat", "-u", "urls", "-c", "cache.db", "-C", "config", "-x", "reload")

    def sql(self, statement: str, *values: str) -> list[tuple]:
        with closing(sqlite3.connect(self.folder / "cache.db")) as db, db:
            return db.execute(statement, values).fetchall()

    def items(self) -> Items:
        return sorted(self.sql("SELECT guid, content FROM rss_item WHERE NOT deleted"))

    def last_modified(self) -> int:
        return self.sql("SELECT lastmodified FROM rss_feed")[0][0]

    def delete(self, guid: str) -> None:
        """Set the flag behind the delete key, which has no batch command."""
        self.sql("UPDATE rss_item SET deleted = 1 WHERE guid = ?", guid)


class Sfeed(Reader):
    sends_validators = False
    # Its merge keeps the line that it already has.
    takes_edits = False
    overrides = ""

    def subscribe(self) -> None:
        feeds = f"feeds() {{ feed blog {shlex.quote(self.url)}; }}"
        (self.folder / "sfeedrc").write_text(f'sfeedpath="$HOME/feeds"\n{self.overrides}\n{feeds}\n')

    def poll(self) -> None:
        self.run("sfeed_update", "sfeedrc", check=False)

    def items(self) -> Items:
        rows = (line.split("\t") for line in (self.folder / "feeds" / "blog").read_text().splitlines())
        return sorted((row[5], row[3]) for row in rows)


class SfeedConditional(Sfeed):
    """With the curl options that sfeed's manual suggests. The date is the tag file's, not one that we issued."""

    sends_validators = True
    overrides = 'fetch() { curl -fs -m 15 --compressed --etag-compare tag --etag-save tag -z tag "$2"; }'


class Feedparser(Reader):
    """The library has no store, so this is the least that a program on top of it keeps."""

    asks_for_deltas = True

    def subscribe(self) -> None:
        self.entries: dict[str, str] = {}
        self.validators: dict[str, str | None] = {}

    def poll(self) -> None:
        feed = feedparser.parse(self.url, **self.validators)
        if feed.get("status") in (200, 226):
            assert not feed.bozo, feed.bozo_exception
            assert len({entry.id for entry in feed.entries}) == len(feed.entries), "an item came twice"
            self.entries.update((entry.id, entry.summary) for entry in feed.entries)
            self.validators = {"etag": feed.get("etag"), "modified": feed.get("modified")}

    def items(self) -> Items:
        return sorted(self.entries.items())


class PythonReader(Reader):
    asks_for_deltas = True

    def open(self) -> reader.Reader:
        return reader.make_reader(str(self.folder / "db.sqlite"))

    def subscribe(self) -> None:
        with self.open() as store:
            store.add_feed(self.url)

    def poll(self) -> None:
        with self.open() as store:
            store.update_feeds(scheduled=False)

    def items(self) -> Items:
        with self.open() as store:
            return sorted((entry.id, entry.summary or entry.content[0].value) for entry in store.get_entries())


class SimplePie(Reader):
    # Its cache is the last document.
    keeps_absent_items = False

    def subscribe(self) -> None:
        self.shown: Items = []

    def poll(self) -> None:
        said = self.run("php", str(Path(__file__).with_name("simplepie.php")), self.url, str(self.folder))
        self.shown = sorted((guid, text) for guid, text in json.loads(said))

    def items(self) -> Items:
        return self.shown


class SimplePieWithStore(SimplePie):
    """As under a program that keeps what SimplePie has shown it."""

    keeps_absent_items = True

    def poll(self) -> None:
        kept = dict(self.shown)
        super().poll()
        assert len(dict(self.shown)) == len(self.shown), "an item came twice"
        self.shown = sorted((kept | dict(self.shown)).items())
