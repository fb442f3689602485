"""Asks for ordinary pages at a steady rate. It is a process of its own, so that no reader's thread holds it up."""

import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException

PAGE = "<!doctype html><title>{0}</title><p>The notes of {0}</p>"
INTERVAL = 0.05
PATIENCE = 90


@dataclass
class Pages:
    seconds: dict[float, float] = field(default_factory=dict)  # By when each was asked for, on the monotonic clock.
    wrong: list[str] = field(default_factory=list)


@contextmanager
def probing(host: str, port: int) -> Iterator[Pages]:
    """The figures are there once the block has ended."""
    pages = Pages()
    # -P keeps this folder's modules from hiding Python's own.
    command = [sys.executable, "-P", __file__, host, str(port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as prober:
        assert prober.stdin and prober.stdout
        prober.stdout.readline()
        try:
            yield pages
        finally:
            prober.stdin.close()
        for began, seconds, mistake in json.load(prober.stdout):
            pages.seconds[began] = seconds
            pages.wrong += [mistake] if mistake else []


def ask(host: str, port: int, path: str, accept: str = "*/*") -> tuple[float, float, str]:
    """Returns when the page was asked for, the time that it took, and what was wrong with it."""
    began = time.monotonic()
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        try:
            connection.request("GET", path, headers={"Host": host, "Accept": accept})
            response = connection.getresponse()
            got = (response.status, response.read())
            mistake = "" if got == (200, PAGE.format(path).encode()) else f"{path}: {got!r:.200}"
        except (OSError, HTTPException) as error:
            mistake = f"{path}: {error!r}"
    return began, time.monotonic() - began, mistake


def _probe_until_input_ends(host: str, port: int) -> None:
    """Each URL is new, so it is looked up in the store. No request waits for another, which would hide a stall."""
    print("ready", flush=True)
    with ThreadPoolExecutor(int(PATIENCE / INTERVAL)) as pool:
        asked = [pool.submit(ask, host, port, f"/page/{os.getpid()}/first")]
        while not select.select([sys.stdin], [], [], INTERVAL)[0]:
            asked.append(pool.submit(ask, host, port, f"/page/{os.getpid()}/{len(asked)}"))
    json.dump([each.result() for each in asked], sys.stdout)


if __name__ == "__main__":
    _probe_until_input_ends(sys.argv[1], int(sys.argv[2]))
