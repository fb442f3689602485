"""REDbot's opinion of the answers that the proxy makes itself."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from harness import Proxy, serving
from httplint import HttpResponseLinter
from subscriber import get

ITEMS = "".join(f"<item><guid>urn:post:{n}</guid><title>Post {n}</title></item>" for n in range(50))
FEED = f'<rss version="2.0"><channel><title>Tides</title>{ITEMS}</channel></rss>'.encode()


def redbot(url: str) -> dict[str, Any]:
    """REDbot's notes by name. It asks again with each validator, and for gzip."""
    command = [sys.executable, "-m", "redbot.cli", "-o", "har", url]
    report = json.loads(subprocess.run(command, check=True, capture_output=True, timeout=60).stdout)
    notes = report["log"]["entries"][0]["_red_messages"]
    for note in notes:
        notes.extend(note.get("subnotes", []))
    return {note["note_id"]: note for note in notes}


def complaints(notes: dict[str, Any]) -> set[str]:
    return {name for name, note in notes.items() if note["level"] in ("WARN", "BAD")}


@pytest.mark.parametrize("met", [False, True], ids=["first request", "known feed"])
@pytest.mark.parametrize("caching", [{}, {"Cache-Control": "max-age=300"}], ids=["no lifetime", "max-age"])
def test_redbot_finds_nothing_wrong(tmp_path: Path, caching: dict[str, str], met: bool) -> None:
    with serving() as origin, Proxy(tmp_path, origin.url, settings="") as proxy:
        origin.body = FEED
        origin.headers.update(caching)
        if met:
            get(f"{proxy.url}/feed")
        notes = redbot(f"{proxy.url}/feed")
        inherited = complaints(redbot(f"{origin.url}/feed"))

    # The proxy invents no lifetime, so the origin's lack of one shows through.
    assert complaints(notes) == (set() if caching else inherited & {"FRESHNESS_HEURISTIC"})
    assert {"INM_304", "IMS_304", "CONNEG_GZIP_GOOD"} <= notes.keys()


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_redbots_linter_finds_nothing_wrong_with_a_304(tmp_path: Path, coding: str) -> None:
    """REDbot's report compares a 304 with the 200, but leaves out the notes on its own headers."""
    with serving() as origin, Proxy(tmp_path, origin.url, settings="") as proxy:
        origin.body = FEED
        origin.headers["Cache-Control"] = "max-age=300"
        tag = get(f"{proxy.url}/feed", {"Accept-Encoding": coding}).headers["ETag"]
        answer = get(f"{proxy.url}/feed", {"Accept-Encoding": coding, "If-None-Match": tag})
    assert answer.status_code == 304

    linter = HttpResponseLinter()
    linter.process_response_topline(b"HTTP/1.1", b"304", answer.reason.encode())
    linter.process_headers([(name.encode(), value.encode()) for name, value in answer.headers.items()])
    linter.finish_content(True)
    assert [note.summary for note in linter.notes if note.level.name in ("WARN", "BAD")] == []
