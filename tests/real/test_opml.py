"""`opml diff` against an independent count, `opml sync` through the proxy, and `df-changes` in feedparser."""

import json
import os
import random
import re
import subprocess
import urllib.request
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path

import feedparser
import pytest
from harness import BINARY, Proxy, serving

LISTS = sorted(Path(os.environ["DELTAFEED_OPML"]).glob("*.opml")) if "DELTAFEED_OPML" in os.environ else []
PAIRS = [(old, new) for old in LISTS for new in LISTS if new.name == old.name.replace("-1.", "-2.") != old.name]
assert LISTS or "DELTAFEED_OPML" not in os.environ, "DELTAFEED_OPML names no folder with *.opml files"
needs_lists = pytest.mark.skipif(not LISTS, reason="needs real lists, in the folder that DELTAFEED_OPML names")
needs_pairs = pytest.mark.skipif(not PAIRS, reason="needs NAME-1.opml and NAME-2.opml in DELTAFEED_OPML")
KINDS = ["added", "removed", "renamed", "moved", "readdressed"]


def run(*args: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([BINARY, "opml", *map(str, args)], capture_output=True, text=True, check=False)


def diff(old: object, new: object) -> dict:
    done = run("diff", "--json", old, new)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def key(url: str) -> str:
    host, path, query = re.fullmatch(r"(?:\w+://)?([^/?#]*)([^?#]*)\??([^#]*).*", url.strip()).groups()
    return f"{host.lower()}{path.rstrip('/')}?{query}"


def parse(path: Path) -> ET.Element:
    return ET.fromstring(re.sub(r"&(?!#?\w+;)", "&amp;", path.read_text()))


def feeds(path: Path) -> dict[str, tuple[str, set]]:
    """Each feed's title and folders."""
    found: dict[str, tuple[str, set]] = {}

    def walk(parent: ET.Element, folders: tuple) -> None:
        for outline in parent:
            title = " ".join((outline.get("title") or outline.get("text") or "").split())
            if url := outline.get("xmlUrl"):
                other, places = found.get(key(url), (title, set()))
                found[key(url)] = (min(title, other), places | {folders})
            walk(outline, folders if url else (*folders, title))

    walk(parse(path).find("body"), ())
    return found


def saved_otherwise(path: Path) -> Iterator[bytes]:
    root = parse(path)
    for parent in [root.find("body"), *root.iter("outline")]:
        parent[:] = random.Random(1).sample(list(parent), len(parent))
        parent.attrib = dict(reversed(parent.attrib.items()))
    for encoding in ["utf-8", "utf-16", "iso-8859-1", "us-ascii", "shift_jis"]:
        yield ET.tostring(root, encoding, xml_declaration=True, short_empty_elements=False)
    text = path.read_text()
    yield text.replace("\n", "\r\n").encode("utf-8-sig")
    yield text.encode("utf-16")
    yield text.encode("cp1252", "xmlcharrefreplace")
    yield re.sub(r">\s+<", "><", text).encode()
    yield text.replace("xmlUrl=", "xmlurl=").replace("htmlUrl=", "HTMLURL=").encode()
    yield re.sub(r"&amp;(?!#?\w+;)", "&", text).replace("&quot;", '"').replace("&lt;", "<").encode()
    yield re.sub(r'(xmlUrl=")https?://([^/"]+)', lambda found: f"{found[1]} http://{found[2].upper()}", text).encode()


@needs_pairs
@pytest.mark.parametrize(("old", "new"), PAIRS + [pair[::-1] for pair in PAIRS], ids=lambda path: path.stem)
def test_diff_agrees_with_an_independent_count(old: Path, new: Path) -> None:
    was, now, found = feeds(old), feeds(new), diff(old, new)
    pairs = {key(each["old"]["url"]): key(each["new"]["url"]) for each in found["readdressed"]}
    assert sorted([key(each["url"]) for each in found["added"]] + [*pairs.values()]) == sorted(now.keys() - was)
    assert sorted([key(each["url"]) for each in found["removed"]] + [*pairs]) == sorted(was.keys() - now)
    for each in found["readdressed"]:
        before, after = each["old"], each["new"]
        assert before["title"].lower() == after["title"].lower() or key(before["site"]) == key(after["site"])
    pairs |= {each: each for each in was.keys() & now}
    for kind, part in [("renamed", 0), ("moved", 1)]:
        expected = [before for before, after in pairs.items() if was[before][part] != now[after][part]]
        assert sorted(key(each["old"]["url"]) for each in found[kind]) == sorted(expected)


@needs_lists
@pytest.mark.parametrize("path", LISTS, ids=lambda path: path.stem)
def test_a_list_saved_in_another_way_has_not_changed(path: Path, tmp_path: Path) -> None:
    other = tmp_path / "other.opml"
    other.write_bytes(roll())
    assert len(diff(other, path)["added"]) == len(feeds(path)) > 0
    for number, saved in enumerate(saved_otherwise(path)):
        other.write_bytes(saved)
        assert (number, diff(path, other)) == (number, {kind: [] for kind in KINDS})


@needs_pairs
@pytest.mark.parametrize(("old", "new"), PAIRS, ids=lambda path: path.stem)
def test_sync_turns_a_copy_of_the_old_list_into_the_new(old: Path, new: Path, tmp_path: Path) -> None:
    mine = tmp_path / "mine.opml"
    mine.write_bytes(old.read_bytes())
    with serving() as origin:
        for version in [old, new]:
            origin.body = version.read_bytes()
            assert run("sync", origin.url, mine).returncode == 0
            assert feeds(mine) == feeds(version)


def roll(*names: str) -> bytes:
    outlines = "".join(f'<outline text="{name} &lt;i>" xmlUrl="https://{name}.example/?a&b"/>' for name in names)
    return f"<opml><head><title>Roll</title></head><body>{outlines}</body></opml>".encode()


def test_diff_has_the_exit_codes_of_git_and_writes_the_additions(tmp_path: Path) -> None:
    old, new, cut = (tmp_path / name for name in ["old", "new", "cut"])
    for path, body in [(old, roll("a")), (new, roll("a", "b")), (cut, roll("a")[:-9])]:
        path.write_bytes(body)
    assert [run("diff", "--exit-code", old, other).returncode for other in [old, new, cut]] == [0, 1, 2]
    assert [run("diff", old, other).returncode for other in [old, new, cut]] == [0, 0, 1]
    assert "cut short" in run("diff", old, cut).stderr
    added = ET.fromstring(run("diff", "--opml", old, new).stdout).iter("outline")
    assert [(each.get("text"), each.get("xmlUrl")) for each in added] == [("b <i>", "https://b.example/?a&b")]


def test_a_list_behind_the_proxy_is_followed_by_sync_and_by_feedparser(tmp_path: Path) -> None:
    mine, link = tmp_path / "mine.opml", tmp_path / "link.opml"
    mine.write_bytes(roll("own"))
    mine.chmod(0o640)
    link.symlink_to(mine.name)
    with serving() as origin, Proxy(tmp_path, origin.url, 'refresh = "0s"\nviews = true') as proxy:
        url = f"{proxy.url}/roll.opml"
        origin.headers = {"Content-Type": "text/x-opml"}
        for names in ["ab", "bc"]:
            origin.body = roll(*names)
            urllib.request.urlopen(url).close()
            assert run("sync", url, link).returncode == 0
        assert run("sync", url, link).stdout == "not modified\n"
        assert sorted(feeds(mine)) == [f"{name}.example?a&b" for name in ["b", "c", "own"]]
        assert link.is_symlink() and mine.stat().st_mode & 0o777 == 0o640
        assert [each["title"] for each in diff(url, mine)["added"]] == ["own <i>"]

        changes = feedparser.parse(f"{url}?df-changes")
        assert (changes.bozo, changes.version) == (False, "atom10")
        assert [(entry.title, entry.title_detail.type, entry.link) for entry in changes.entries] == [
            ("Added: c <i>", "text/plain", "https://c.example/?a&b"),
            ("Removed: a <i>", "text/plain", "https://a.example/?a&b"),
        ]
        assert feedparser.parse(f"{url}?df-changes", etag=changes.etag, modified=changes.modified).status == 304
        pull = subprocess.run([BINARY, "pull", url, tmp_path / "copy"], capture_output=True, text=True, check=False)
        assert pull.returncode == 1 and "opml sync" in pull.stderr


def test_a_failed_sync_changes_nothing(tmp_path: Path) -> None:
    mine = tmp_path / "mine.opml"
    with serving() as origin:
        origin.body = roll("a")
        assert run("sync", origin.url, mine).returncode == 0
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        for status, body in [(200, b"<html></html>"), (200, b""), (200, roll("b")[:-9]), (404, roll("b"))]:
            origin.status, origin.body = status, body
            assert run("sync", origin.url, mine).returncode == 1
            assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
