"""Miniflux with a PostgreSQL of its own, driven through its API."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import requests
from harness import ROOT
from subscriber import browser
from webservers import free_port, running

from readers.blog import guid
from readers.drivers import Items, Reader

PROGRAM = ROOT / "target" / "miniflux" / "usr" / "bin" / "miniflux"
USER, PASSWORD = "admin", "tide-tables"


@contextmanager
def postgres(log: Path) -> Iterator[int]:
    """Yields its port."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    # PostgreSQL refuses to run as root, and its own user cannot enter pytest's folders.
    as_postgres = ["--reuid=postgres", "--regid=postgres", "--clear-groups"]
    port = free_port()

    def is_ready(port: int) -> bool:
        return (
            subprocess.run([programs / "pg_isready", "-qh", "127.0.0.1", "-p", str(port)], check=False).returncode == 0
        )

    with tempfile.TemporaryDirectory(prefix="postgres", dir="/tmp") as data:
        shutil.chown(data, "postgres")
        create = [programs / "initdb", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync", data]
        subprocess.run(["setpriv", *as_postgres, *create], cwd=data, check=True)
        serve = [str(programs / "postgres"), "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        with running("setpriv", [*as_postgres, *serve], port, log, is_ready):
            yield port


class Server:
    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}/v1"
        with browser() as session:
            session.auth = (USER, PASSWORD)
            self.category = session.get(f"{self.url}/categories", timeout=60).json()[0]["id"]

    def call(self, method: str, path: str, body: dict[str, Any] | None = None) -> requests.Response:
        with browser() as session:
            return session.request(method, self.url + path, json=body, auth=(USER, PASSWORD), timeout=60)


@contextmanager
def serving(folder: Path) -> Iterator[Server]:
    port = free_port()
    with postgres(folder / "postgres.log") as database:
        # Without its scheduler, Miniflux fetches only what a test asks for. It has no check for updates.
        settings = {
            "DISABLE_SCHEDULER_SERVICE": 1,
            "DATABASE_URL": f"host=127.0.0.1 port={database} user=postgres sslmode=disable",
            "LISTEN_ADDR": f"127.0.0.1:{port}",
            "RUN_MIGRATIONS": 1,
            "CREATE_ADMIN": 1,
            "ADMIN_USERNAME": USER,
            "ADMIN_PASSWORD": PASSWORD,
            # From 2.3 it refuses a feed on loopback otherwise.
            "FETCHER_ALLOW_PRIVATE_NETWORKS": 1,
        }
        config = folder / "miniflux.conf"
        config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        with running(str(PROGRAM), ["-c", str(config)], port, folder / "miniflux.log"):
            yield Server(port)


class Miniflux(Reader):
    def __init__(self, folder: Path, url: str, server: Server) -> None:
        self.server = server
        super().__init__(folder, url)

    def subscribe(self) -> None:
        """Adding a feed fetches it, so that is left to the first poll."""
        self.feed = ""

    def poll(self) -> None:
        if self.feed:
            self.server.call("PUT", f"{self.feed}/refresh")
        else:
            added = self.server.call("POST", "/feeds", {"feed_url": self.url, "category_id": self.server.category})
            assert added.ok, added.text
            self.feed = f"/feeds/{added.json()['feed_id']}"

    def items(self) -> Items:
        entries = self.server.call("GET", f"{self.feed}/entries?limit=1000").json()["entries"]
        # It keeps only a hash of the id. The link ends in the post's number.
        return sorted((guid(int(entry["url"].rpartition("/")[2])), entry["content"]) for entry in entries)

    def close(self) -> None:
        if self.feed:
            self.server.call("DELETE", self.feed)
