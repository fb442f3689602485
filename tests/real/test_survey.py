"""`deltafeed survey`, over loopback sites that watch how it behaves."""

import gzip
import re
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import pytest
from harness import BINARY, ROOT
from survey_sites import Reply, Route, Web, feed, link, moved, page, rss, thrifty, with_deltas

MIB = 1 << 20
LOCAL = ["--allow-private"]


class Survey:
    def __init__(self, db: Path) -> None:
        self.db = db

    def command(self, step: str, *more: str | Path) -> list[str | Path]:
        return [BINARY, "survey", step, self.db, *more]

    def run(self, step: str, *more: str | Path, status: int = 0) -> str:
        done = subprocess.run(self.command(step, *more), capture_output=True, text=True, timeout=80, check=False)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def kill_when(self, ready: Callable[[], object], step: str, *more: str) -> None:
        with subprocess.Popen(self.command(step, *more)) as process:
            try:
                while not ready():
                    assert process.poll() is None
                    time.sleep(0.02)
                assert "another step is running" in self.run(step, *more, status=1)
            finally:
                process.kill()

    def draw(self, sites: list[str], *more: str) -> None:
        listed = self.db.with_suffix(".txt")
        listed.write_text("\n".join(sites))
        self.run("list", "--from", listed)
        self.run("sample", *more)

    def rows(self, query: str, *values: str) -> list[tuple]:
        with closing(sqlite3.connect(self.db)) as sql, sql:
            return sql.execute(query, values).fetchall()

    def of(self, site: str, columns: str, table: str) -> list[tuple]:
        return self.rows(f"SELECT {columns} FROM {table} WHERE site_url = ?", site)


@pytest.fixture
def web() -> Iterator[Web]:
    with closing(Web()) as web:
        yield web


@pytest.fixture
def survey(tmp_path: Path) -> Survey:
    return Survey(tmp_path / "survey.db")


def kinds(web: Web) -> dict[str, dict[str, Route]]:
    plain: dict[str, Route] = {"/": Reply(page()), "/feed": feed()}
    closed = Reply("User-agent: *\nAllow: /\n\nUser-agent: deltafeed\nDisallow: /")
    elsewhere = web.site({"/blog/": Reply(page(head=link("feed"))), "/blog/feed": feed()})
    gzipped = {"Content-Encoding": "gzip"}
    both = link("/atom", "atom") + link("/feed/?from=head")
    return {
        "plain": plain,
        "thrifty": plain | {"/feed": thrifty},
        "deltas": plain | {"/feed": with_deltas},
        "slow": plain | {"/": Reply(page(), delay=1)},
        "stuck": {"/": Reply(page(), delay=30)},
        "redirect": {"/": moved(f"{elsewhere}/blog/")},
        "huge": {
            "/": Reply(page("The first post | A blog", body="x" * 2 * MIB)),
            "/feed": feed(rss(text="y" * 2 * MIB)),
        },
        "bomb": plain | {"/": Reply(gzip.compress(page(body=" " * 8 * MIB).encode()), headers=gzipped)},
        "garbage": {"/": Reply(b"\0\1 no HTTP\r\n\r\n", raw=True)},
        "short": {"/": Reply(page(), headers={"Content-Length": "9999"})},
        "damaged": {"/": Reply(b"not gzip", headers=gzipped)},
        "missing": {},
        "japanese": {
            "/": Reply(page("日本の日記", '<meta charset="shift_jis">' + link("/feed")).encode("shift_jis")),
            "/feed": feed(('<?xml version="1.0" encoding="EUC-JP"?>' + rss("日本の日記")).encode("euc_jp")),
        },
        "wide": {"/": Reply(page("Café").encode("utf-16")), "/feed": feed(rss("Café").encode("utf-16"))},
        "forbidden": plain | {"/robots.txt": closed},
        "forbidden beyond": {"/": moved(web.site(plain | {"/robots.txt": closed}) + "/")},
        "forbidden feed": plain | {"/robots.txt": Reply("User-agent: *\nDisallow: /feed")},
        "robots down": plain | {"/robots.txt": Reply(status=500)},
        "two feeds": {"/": Reply(page(head=both)), "/atom": feed(), "/feed/?from=head": feed()},
        "late link": {"/": Reply(page(head="", body='<link rel="icon" href="i"><a href="/a">A</a>' + link("/feed")))},
        "anchor": {"/": Reply(page(head="", body='<a href="/about">About</a><a href="/feed.xml">RSS</a>'))},
    }


def test_a_whole_survey_survives_kills_and_stays_polite(web: Web, survey: Survey, tmp_path: Path) -> None:
    each = 12
    sites: dict[str, list[str]] = {}
    for _ in range(each):
        for kind, routes in kinds(web).items():
            sites.setdefault(kind, []).append(web.site(routes) + "/")
    big = web.site({f"/{n}": Reply(page()) for n in range(6)} | {"/feed": feed()})
    everything = [site for some in sites.values() for site in some] + [f"{big}/{n}" for n in range(6)]
    survey.draw(everything)
    flags = [*LOCAL, "--hosts", "40", "--timeout", "3s"]

    survey.kill_when(lambda: survey.rows("SELECT count(*) FROM fetch")[0][0] > 100, "fetch", *flags)
    kept = {site: len(web.asked(site)) for (site,) in survey.rows("SELECT site_url FROM fetch") if big not in site}
    assert len(kept) < len(everything) - 6
    survey.run("fetch", *flags)
    assert kept == {site: len(web.asked(site)) for site in kept}
    others = [request.start for request in web.log if request not in web.asked(big)]
    assert max(others) < web.asked(big)[-1].start, "the small hosts do not wait for the big one"
    survey.kill_when(lambda: survey.rows("SELECT count(*) FROM feed_fetch")[0][0] > 60, "feeds", *flags)
    survey.run("feeds", *flags)
    asked = len(web.log)
    for step in ["fetch", "feeds"]:
        survey.run(step, *flags)
    assert len(web.log) == asked, "nothing is asked twice, not even what failed"
    assert survey.run("analyze") == survey.run("analyze")

    assert web.shortest_pause() >= 2 and web.most_at_once() <= 40
    assert all(request.headers["user-agent"].startswith("deltafeed/") for request in web.log)
    assert survey.rows("SELECT count(*) FROM fetch") == [(len(everything),)]
    assert survey.rows("PRAGMA integrity_check") == [("ok",)]
    assert Counter(request.path for request in web.asked(big))["/feed"] <= 3, "six pages share it; one kill"

    def expect(kind: str, columns: str, table: str, *rows: tuple) -> None:
        for site in sites[kind]:
            assert survey.of(site, columns, table) == list(rows), kind

    expect("slow", "status, error, is_cut, body", "fetch", (200, None, 0, page().encode()))
    expect("plain", "json_extract(headers, '$.content-type')", "fetch", ("text/html",))
    expect("missing", "status, error", "fetch", (404, None))
    expect("stuck", "error LIKE '%within 3s'", "fetch", (1,))
    for kind in ["huge", "bomb"]:
        expect(kind, "is_cut, length(body)", "fetch", (1, MIB))
    for kind in ["garbage", "short", "damaged", "forbidden", "forbidden beyond", "robots down"]:
        expect(kind, "error IS NOT NULL, body", "fetch", (1, None))
        expect(kind, "1", "page")
    for site in sites["forbidden"] + sites["robots down"]:
        assert {request.path for request in web.asked(site)} == {"/robots.txt"}
    expect("forbidden beyond", "error LIKE 'robots.txt forbids%'", "fetch", (1,))
    expect("forbidden feed", "error LIKE 'robots.txt forbids%'", "feed_fetch", (1,))
    assert not any(request.path == "/feed" for site in sites["forbidden feed"] for request in web.asked(site))
    expect("redirect", "feed_url LIKE '%/blog/feed', status, again_status", "feed_fetch", (1, 200, 200))
    expect("thrifty", "status, again_status", "feed_fetch", (200, 304))
    expect("deltas", "status, again_status", "feed_fetch", (200, 226))
    titles = "page_title, feed_title, page_is_item"
    expect("plain", "page_description, feed_description", "meta", ("About things", "About things"))
    expect("huge", titles, "meta", ("The first post | A blog", "A blog", 1))
    expect("japanese", titles, "meta", ("日本の日記", "日本の日記", 0))
    expect("wide", titles, "meta", ("Café", "Café", 0))
    expect("two feeds", "feed_parrot = site_url || 'feed', feed_first = site_url || 'atom'", "page", (1, 1))
    expect("late link", "position, in_head, href, is_feed", "page_link", (0, 0, "i", 0), (1, 0, "/feed", 1))
    expect("anchor", "href, text", "page_anchor", ("/feed.xml", "RSS"))
    assert (survey.of(f"{big}/0", "from_feed", "page"), survey.of(f"{big}/0", "1", "meta")) == ([(0,)], [])

    report = survey.run("report", "--html", tmp_path / "report.html")
    for label in ["compress", "answer 304", "send or offer deltas", "give hints in the feed"]:
        assert re.search(rf"^  {label} +{each} ", report, re.MULTILINE), report
    assert f"Different feeds: {10 * each + 1}\n" in report and "warning" not in report
    assert f"<th>answer 304</th><td>{each}</td>" in (tmp_path / "report.html").read_text()
    examples = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "survey.md").read_text(), re.DOTALL)
    assert examples and all(survey.rows(query) for query in examples)


def test_eight_hosts_are_asked_at_once_by_default(web: Web, survey: Survey) -> None:
    survey.draw([web.site({"/": Reply(page())}, delay=0.3) for _ in range(20)])
    survey.run("fetch", *LOCAL)
    assert web.most_at_once() == 8


def test_the_pauses_that_hosts_ask_for_are_kept_also_by_the_next_run(web: Web, survey: Survey) -> None:
    busy = web.site({f"/{n}": Reply(status=429, headers={"Retry-After": "3600"}) for n in range(3)})
    brief = web.site({f"/{n}": Reply(status=503, headers={"Retry-After": "3"}) for n in range(2)})
    slow = web.site({"/robots.txt": Reply("User-agent: *\nCrawl-delay: 3")})
    survey.draw([f"{busy}/0", f"{busy}/1", f"{busy}/2", f"{brief}/0", f"{brief}/1", slow])
    for _ in range(2):
        assert "2 left for the next run" in survey.run("fetch", *LOCAL)
    assert len(web.asked(busy)) == 2
    assert survey.rows("SELECT status FROM fetch ORDER BY 1") == [(404,), (429,), (503,), (503,)]
    for site in [brief, slow]:
        assert web.asked(site)[-1].start - web.asked(site)[-2].end >= 3


def test_a_listed_loopback_site_is_not_asked_until_that_is_allowed_and_its_row_deleted(
    web: Web, survey: Survey
) -> None:
    site = web.site({"/": Reply(page())})
    survey.draw([site])
    survey.run("fetch")
    survey.run("fetch", *LOCAL)
    assert not web.log and "--allow-private" in survey.of(site, "error", "fetch")[0][0]
    survey.rows("DELETE FROM fetch")
    survey.run("fetch", *LOCAL)
    assert survey.of(site, "status", "fetch") == [(200,)]


def test_parrots_listing_is_read_page_by_page_and_resumed(web: Web, survey: Survey) -> None:
    def listing(number: int) -> Reply:
        visit = f'<span>[<a href="https://b{number}.example/?a&amp;b">visit</a>]</span>' if number else ""
        pager = "".join(f'<a href="/web/feeds?page={n}">{n + 1}</a>' for n in range(1, 4))
        return Reply(
            f'<h3>No feed</h3><article class="feed"><div><h3>https://b{number}.example/rss</h3>{visit}</div>'
            f'<p class="info">As <a href="/u">@b{number}</a></p><p class="title">Tom &amp;\n {number}</p></article>'
            f'<nav class="pager"><a href="/web/feeds">1</a>{pager}</nav>'
        )

    routes: dict[str, Route] = {f"/web/feeds?page={n}": listing(n) for n in range(1, 3)} | {"/web/feeds": listing(0)}
    source = web.site(routes) + "/web/feeds"
    survey.kill_when(lambda: web.log and survey.rows("SELECT 1 FROM listing"), "list", "--from", source)
    assert "page=3 answers 404" in survey.run("list", "--from", source, status=1)
    assert "not read to its end" in survey.run("sample", status=2)
    routes["/web/feeds?page=3"] = listing(3)
    for _ in range(2):
        survey.run("list", "--from", source)
    assert survey.rows("SELECT * FROM listing") == [
        (f"b{n}", f"https://b{n}.example/rss", f"https://b{n}.example/?a&b" if n else None, f"Tom & {n}")
        for n in range(4)
    ]
    assert web.shortest_pause() >= 1 and [request.path for request in web.log].count("/web/feeds") == 1


def test_opml_is_listed_once_and_what_is_no_list_is_refused(survey: Survey, tmp_path: Path) -> None:
    source = tmp_path / "list"
    outline = '<outline text="A & B" xmlUrl="http://a.example/rss" htmlUrl="http://a.example"/>'
    source.write_text(f"<opml><body>{outline}</body></opml>", encoding="utf-16")
    for _ in range(2):
        survey.run("list", "--from", source)
    for text in ["", page(), "a.example\n\x1b[2J"]:
        source.write_text(text)
        assert "cannot list" in survey.run("list", "--from", source, status=1)
    assert survey.rows("SELECT * FROM listing") == [(None, "http://a.example/rss", "http://a.example", "A & B")]


def test_the_sample_is_varied_fixed_and_drawn_once(survey: Survey, tmp_path: Path) -> None:
    crowd = [f"https://video.example/channel/{n * 2654435761:x}" for n in range(2000)]
    loners = [f"https://{name}.example/" for name in ["anna", "birdwatching", "cooking-at-home", "zyx", "old.maps"]]
    other = Survey(tmp_path / "other.db")
    survey.draw(crowd + loners, "-n", "6")
    other.draw((crowd + loners)[::-1], "-n", "6")
    drawn = survey.rows("SELECT * FROM sample ORDER BY position")
    assert drawn == other.rows("SELECT * FROM sample ORDER BY position")
    assert {row[0] for row in drawn} > set(loners)
    assert survey.of(loners[0], "simhash", "sample") == [("e07c797fdda10663",)], "the same on every machine"
    assert "already drawn" in survey.run("sample", "-n", "50")
    assert drawn == survey.rows("SELECT * FROM sample ORDER BY position")


def test_a_step_that_is_too_early_names_the_one_that_comes_first(survey: Survey) -> None:
    assert "survey list` comes first" in survey.run("fetch", status=2) and not survey.db.exists()
    survey.draw(["http://a.example/"])
    for step in ["feeds", "analyze", "report"]:
        assert "survey fetch` comes first" in survey.run(step, status=2)


def test_a_foreign_or_newer_file_is_left_alone(survey: Survey, tmp_path: Path) -> None:
    survey.draw(["http://a.example/"])
    survey.rows("PRAGMA user_version = 2")
    foreign, text = Survey(tmp_path / "foreign.db"), Survey(tmp_path / "survey.txt")
    foreign.rows("CREATE TABLE mine (a)")
    for each, cause in [(survey, "has format 2"), (foreign, "is not a survey's"), (text, "is not a survey's")]:
        before = each.db.read_bytes()
        assert f"{each.db} {cause}" in each.run("list", "--from", text.db, status=1) and cause in each.run(
            "report", status=1
        )
        assert each.db.read_bytes() == before


def test_other_peoples_text_stays_text(web: Web, survey: Survey, tmp_path: Path) -> None:
    site = web.site({"/": Reply(page(head=link("/atom", "atom") + link("/feed")))})
    survey.draw([f"{site}/#<script>\x1b[2J';--"])
    survey.run("fetch", *LOCAL)
    assert "survey feeds` comes first" in survey.run("analyze")
    said, html = survey.run("report", "--html", tmp_path / "r.html"), (tmp_path / "r.html").read_text()
    assert "<script>\\u{1b}[2J" in said and "&lt;script&gt;" in html
    assert "\x1b" not in said + html and "<script" not in html
    assert "own file" in survey.run("report", "--html", survey.db, status=2)
