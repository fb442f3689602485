"""Things break while readers check the promises on every answer. docs/architecture.md says how to run it."""

import json
import os
import resource
import signal
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from email.utils import parsedate_to_datetime
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

import pytest
from faults import flood
from faults.cluster import Cluster
from faults.disk import Disk
from faults.origin import FAULTS
from faults.podcasts import cases, pages
from faults.podcasts.checker import LoadChecker
from faults.podcasts.feed import Size
from faults.podcasts.node import Node, hosting, restart_on_hung_disk
from faults.reader import HOST, PATIENCE
from faults.world import SEED, SETTINGS, World, running, wait_for
from harness import Proxy

FLOOD = int(os.environ.get("DELTAFEED_FLOOD", "4000"))
MIB = 1 << 20
Scenario = AbstractContextManager[World]


@pytest.fixture
def report(capsys: pytest.CaptureFixture[str]) -> Callable[[str], None]:
    def show(line: str) -> None:
        with capsys.disabled():
            # pytest-xdist drops a worker's standard output.
            print(f"\n{line}", end=" ", file=sys.stderr, flush=True)

    return show


@pytest.fixture
def scenario(request: pytest.FixtureRequest, tmp_path: Path, report: Callable[[str], None]) -> Scenario:
    return running(request.node.name.removeprefix("test_"), tmp_path, report)


def get(node: Proxy, path: str) -> HTTPResponse:
    with closing(HTTPConnection("127.0.0.1", node.port, timeout=PATIENCE)) as connection:
        connection.request("GET", path, headers={"Host": HOST})
        response = connection.getresponse()
        response.read()
        return response


def query(store: Path, sql: str) -> object:
    with closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as database:
        return database.execute(sql).fetchone()[0]


def wait_for_more(world: World, figure: str, amount: int) -> None:
    goal = world.checker.figures[figure] + amount
    wait_for(f"{amount} more {figure}", lambda: world.checker.figures[figure] >= goal)


def test_a_hundred_kills_lose_nothing(scenario: Scenario) -> None:
    with scenario as world:
        node = world.node()
        world.begin()
        for kill in range(100):
            world.kill(node)
            if kill % 10 == 4:
                # While it opens the store, and recovers it.
                node.launch()
                time.sleep(world.random.uniform(0, 0.03))
            else:
                node.start()
                time.sleep(world.random.uniform(0, 0.7))
        world.settle()
        assert query(node.config.with_name("deltafeed.db"), "PRAGMA integrity_check") == "ok"
        assert world.checker.figures["caught up"]


def test_a_full_disk_costs_only_full_feeds(scenario: Scenario) -> None:
    with scenario as world:
        disk = Disk(world.folder / "disk", world.stack)
        world.checker.count(f"disks ({disk.kind})")
        store = disk.folder / "deltafeed.db"
        node = world.node(f'[store]\npath = "{store}"', wrapper=disk.wrapper)
        world.begin()
        world.checker.store_may_fail = True
        for with_restart in (False, True):
            disk.fill(node)
            world.checker.count("faults")
            wait_for_more(world, "undated", 60)
            if with_restart:
                world.kill(node)
                node.start()
                disk.fill(node)
                wait_for_more(world, "polls", 150)
            disk.free(node)
            world.settle()
        assert query(store, "PRAGMA integrity_check") == "ok"


def test_an_origin_that_hangs_resets_drips_and_flaps_only_delays(scenario: Scenario) -> None:
    with scenario as world:
        node = world.node()
        world.begin()
        origin = world.origin
        origin.fail("")
        reload(node, '[[upstream.feed]]\npath = "*"\norigin_timeout = "2s"\nstale_wait = "500ms"\n')
        world.settle()
        for fault in FAULTS:
            origin.fail(fault)
            wait_for(f"the fault `{fault}` to be met", lambda fault=fault: origin.dealt[fault] >= 8)
            origin.fail("")
            wait_for_more(world, "deltas", 3)
        for _ in range(40):
            origin.fail(world.random.choice(["", world.random.choice(FAULTS)]))
            time.sleep(world.random.uniform(0, 0.3))
        origin.fail("")
        reload(node, "")
        origin.recover(timeout=6)
        world.checker.count("faults", origin.dealt.total())
        wait_for("the excuse to end", lambda: time.monotonic() > world.blogs[0].failed_until)
        assert world.checker.figures["delayed"]


def reload(node: Proxy, more: str, outcome: str = "reloaded the configuration") -> None:
    def times_said() -> int:
        return node.log.read_text().count(outcome)

    before = times_said()
    node.write_config(more)
    node.process.send_signal(signal.SIGHUP)
    wait_for(f"the log to say `{outcome}`", lambda: times_said() > before)


def test_reloads_good_and_bad_fail_no_request(scenario: Scenario) -> None:
    mistakes = ['refersh = "1s"', 'refresh = "soon"', "[[upstream", '[[upstream]]\nurl = "http://127.0.0.1:1"']
    with scenario as world, ThreadPoolExecutor() as pool:
        node = world.node()
        world.begin()
        done = threading.Event()

        def load() -> None:
            while not done.is_set():
                flood.flood(node, 40, lambda _: ("/cached/1", {}, b"public/cached/1"), at_once=4)
                world.checker.count("other requests", 40)

        loading = pool.submit(load)
        try:
            for number in range(40):
                rule = '[[upstream.feed]]\npath = "/old/{}"\ngone = true\n'
                reload(node, rule.format(number))
                reload(node, rule.format("refused") + mistakes[number % len(mistakes)], "is refused")
                statuses = [get(node, f"/old/{name}").status for name in (number, number - 1, "refused")]
                assert statuses == [410, 200, 200]
                world.checker.count("faults", 2)
                time.sleep(world.random.uniform(0, 0.2))
        finally:
            done.set()
        loading.result()


def test_a_clock_set_back_hides_no_post(scenario: Scenario) -> None:
    with scenario as world:
        offset = world.folder / "offset"
        offset.write_text("+0")
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        fake = [f"LD_PRELOAD={library}", f"FAKETIME_TIMESTAMP_FILE={offset}", "FAKETIME_NO_CACHE=1"]
        node = world.node(wrapper=["env", *fake, "FAKETIME_DONT_FAKE_MONOTONIC=1"])
        world.begin()
        for seconds in (-3, -3600, -30 * 86400, 0):
            offset.with_suffix(".new").write_text(f"{seconds:+}")
            offset.with_suffix(".new").replace(offset)
            world.checker.count("faults")
            if seconds == -3600:
                world.kill(node)
                node.start()
            world.settle()
            before = time.time()
            date = parsedate_to_datetime(get(node, f"/new/{seconds}").headers["Date"]).timestamp()
            assert before - 2 <= date - seconds <= time.time() + 1, "the proxy's clock was not moved"


def test_three_nodes_outlive_a_node_and_a_primary(scenario: Scenario) -> None:
    with scenario as world:
        cluster = Cluster(world.folder, world.stack)
        nodes = [world.node(f"[store]\nurl = {json.dumps(cluster.urls)}") for _ in range(3)]
        world.checker.store_may_fail = True
        world.begin()

        world.kill(nodes[0])
        world.settle()
        nodes[0].start()

        primary = cluster.busiest_primary()
        cluster.kill(primary)
        world.checker.may_have_lost(seconds=3)
        world.checker.count("faults")
        wait_for_more(world, "undated", 1)
        wait_for("a replica to take over", cluster.is_up)
        world.settle()
        cluster.start(primary)
        cluster.wait_until_whole()
        assert primary not in cluster.primaries()


@pytest.mark.alone
def test_floods_under_a_memory_cap_leave_real_feeds_their_deltas(scenario: Scenario) -> None:
    cap, feeds, store_size = 384 * MIB, 500, 32 * MIB
    connections = min(FLOOD // 2, 10_000)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with scenario as world:
        top = f'memory = "32MiB"\n[limits]\nfeeds = {feeds}\nnew_feeds_per_day = {feeds // 2}'
        # This limit also counts what the allocator and the threads only reserve, which is about as much again.
        node = world.node(top, SETTINGS + 'max_feed_size = "8MiB"\n', ["prlimit", f"--data={2 * cap}"])
        world.begin()

        def run(name: str, count: int, request: Callable[[int], flood.Request], at_once: int = 8) -> None:
            flood.flood(node, count, request, at_once)
            world.checker.count(name, count)

        run("huge feeds", 4, flood.urls("/huge/6/"), at_once=4)
        run("huge feeds", 16, flood.urls("/huge/40/"), at_once=16)
        run("made-up URLs", FLOOD, flood.urls("/made-up/"))
        # The second request for a URL gets it past `new_feeds_per_day`.
        run("repeated URLs", 4 * feeds, lambda number: flood.urls("/again/")(number % 8 + number // 16 * 8))
        run("made-up tags", FLOOD, flood.tags("/cached/1", "public/cached/1"))
        run("dripping feeds", 100, flood.urls("/drip/4/"), at_once=100)
        with ExitStack() as stack:
            for number in range(160):
                private = "?token=secret" if number % 2 else ""
                stack.enter_context(flood.stall(node, f"/huge/7/stalled-{number}{private}"))
                world.checker.count("stalled readers")
            for number in range(connections):
                stack.enter_context(flood.idle(node, number))
            world.checker.count("idle connections", connections)
            world.settle()

        store = node.config.with_name("deltafeed.db")
        kept, size = query(store, "SELECT count(*) FROM feed"), sum(map(os.path.getsize, store.parent.glob("*.db*")))
        for figure, amount in (
            ("feeds kept", kept),
            ("store KiB", size >> 10),
            ("peak RSS MiB", flood.peak_rss(node) >> 20),
        ):
            world.checker.count(figure, amount)
        # Those that were being taken on when the limit was reached may pass it.
        assert feeds <= kept <= feeds + 8
        assert size < store_size
        assert flood.peak_rss(node) < cap


@pytest.mark.alone
def test_podcasts_in_crowds_lose_nothing_within_twice_the_memory(tmp_path: Path, report: Callable[[str], None]) -> None:
    began, checker = time.monotonic(), LoadChecker()
    try:
        with hosting(tmp_path, checker) as host:
            cases.slow_origin(host)
            for case in (
                cases.cold_crowd,
                cases.cold_deltas,
                cases.first_sight,
                cases.changing_together,
                cases.stalled_downloads,
                cases.stalls_past_the_spool,
            ):
                result = case(host, 1)
                report(
                    f"{case.__name__}, at {time.monotonic() - began:.0f} s: {result.readers} readers, {result.refused}"
                    f" refused, {result.stale} stale, {result.lost} posts lost, peak RSS {result.peak >> 20} MiB"
                )
    finally:
        report(f"podcasts (seed {SEED}, {time.monotonic() - began:.0f} s): {checker.summary()}")
    assert not checker.violations, checker.summary()
    assert checker.figures["refused"], "memory never ran out"


@pytest.mark.alone
def test_podcasts_wait_for_a_hung_disk_and_pages_do_not(tmp_path: Path) -> None:
    checker = LoadChecker()
    with hosting(tmp_path, checker) as host, ThreadPoolExecutor(1) as pool:
        node, podcast = host.cache, host.podcast("short", cases.SHORT)
        assert isinstance(node, Node)
        reader = host.subscriber(podcast)
        for _ in range(2):
            podcast.publish(4)
            host.subscriber(podcast)
        disk = restart_on_hung_disk(host)
        with disk.hanging():
            polling = pool.submit(host.poll, [reader])
            wait_for("a read to hang", lambda: disk.flag.stat().st_size > 0)
            assert [pages.ask(HOST, node.port, f"/page/rss-{number}")[2] for number in range(5)] == [""] * 5
            # A page that had waited for the store would have come only after this error.
            assert "no answer within" not in node.proxy.log.read_text()
            assert not polling.done()
        polling.result()
        assert reader.lost() == 0
    assert not checker.violations, checker.summary()


@pytest.mark.alone
def test_a_crowd_of_polls_waits_for_a_slow_store_and_spares_the_origin(tmp_path: Path) -> None:
    checker = LoadChecker()
    with hosting(tmp_path, checker) as host, ThreadPoolExecutor(1) as pool:
        node, podcasts = host.cache, [host.podcast(str(number), Size(5, 10_000)) for number in range(40)]
        assert isinstance(node, Node)
        for podcast in podcasts:
            host.subscriber(podcast)
        disk = restart_on_hung_disk(host)
        before = host.origin.feed_requests()
        with disk.hanging():
            polling = pool.submit(host.poll, [host.reader(podcast, delta=False) for podcast in podcasts])
            wait_for("polls to be forwarded", lambda: host.origin.feed_requests() >= before + 16)
            assert pages.ask(HOST, node.port, "/page/plain")[2] == ""
            assert pages.ask(HOST, node.port, "/page/rss", accept="text/html,*/*;q=0.8")[2] == ""
            assert host.origin.feed_requests() == before + 16
        polling.result()
    assert not checker.violations, checker.summary()
