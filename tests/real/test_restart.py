"""Several addresses for a port, and restarts without systemd."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from namespace import loopback_only
from restarts import FEED, Polls, Site, ask
from subscriber import Subscriber
from webservers import free_port, listening

BOTH = ("0.0.0.0", "[::]")
# Asks for the sockets as a new process does, and prints how many came.
ASK = """
import os, socket, sys
os.setuid(int(sys.argv[1]))
peer = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
peer.connect("\\0" + sys.argv[2])
try:
    peer.send(sys.argv[3].encode())
    print(len(socket.recv_fds(peer, 1000, 10)[1]))
except ConnectionError:
    print(0)
"""


@pytest.fixture
def site(tmp_path: Path) -> Iterator[Site]:
    """Its network has only loopback, so that it may listen on every address."""
    with loopback_only(), ExitStack() as stack:
        yield Site(tmp_path, stack)


def serves(site: Site, ip: str) -> bool:
    try:
        return site.get(site.plain, "/feed", ip) == (200, FEED)
    except ConnectionRefusedError:
        return False


@pytest.mark.parametrize("order", ["start, then SIGTERM", "SIGTERM, then start"])
def test_a_restart_fails_no_poll_and_loses_no_figure_while_a_download_drains(site: Site, order: str) -> None:
    site.configure(listen=BOTH)
    old = site.serve().ready()
    with site.download(), Polls(site) as polls:
        site.configure('memory = "300MiB"\nthreads = 2', listen=BOTH)
        if order.startswith("SIGTERM"):
            old.terminate()
            old.logged("stopping")
            polls.go_on()
            assert site.get(site.admin, "/readyz")[0] == 503
        new = site.serve().ready()
        if order.startswith("start"):
            old.terminate()
        old.logged(f"process {new.process.pid} has taken the ports over")
        polls.go_on()
        assert old.is_running() and serves(site, "127.0.0.1") and site.get(site.admin, "/readyz")[0] == 200
    assert (old.status(), polls.failures) == (0, [])
    total = json.loads(site.get(site.admin, "/api/summary")[1])["total"]
    assert total["requests"] == sum(polls.sent.values()) - polls.sent["admin"] + 1
    assert serves(site, "::1")


def test_restarts_in_a_row_fail_no_poll_even_as_the_addresses_change(site: Site) -> None:
    old = site.serve().ready()
    with Polls(site) as polls:
        for listen in [("127.0.0.1", "[::1]"), ("127.0.0.1",), BOTH, ("0.0.0.0",), ("[::]",), BOTH, ("127.0.0.1",)]:
            site.configure(listen=listen)
            new = site.serve().ready()
            assert old.status() == 0
            assert serves(site, "::1") == any(":" in ip for ip in listen), listen
            assert serves(site, "127.0.0.2") == ("127.0.0.1" not in listen), listen
            old = new
    assert polls.failures == []


@pytest.mark.parametrize("listen", [("127.0.0.1", "0.0.0.0"), ("0.0.0.0", "127.0.0.1"), ("127.0.0.1", "[::]")])
def test_a_client_that_has_yet_to_speak_survives_a_change_of_address(site: Site, listen: tuple[str, str]) -> None:
    site.configure(listen=listen[:1])
    old = site.serve().ready()
    site.configure(listen=listen[1:])
    with closing(site.connect(site.plain)) as early:
        early.connect()
        site.serve().ready()
        old.logged("has taken the ports over")
        assert ask(early, "/feed") == (200, FEED)


def test_a_reader_that_slept_through_restarts_gets_every_post(site: Site) -> None:
    with (site.folder / "proxy.toml").open("a") as config:
        config.write(f'[[upstream]]\nurl = "{site.blog.url}"\nhosts = ["127.0.0.1"]\nrefresh = "0s"')
    sleeper, regular = (Subscriber(f"http://127.0.0.1:{site.plain}/feed") for _ in range(2))

    def publish(newest: int) -> None:
        items = "".join(f"<item><guid>{n}</guid><title>{n}</title></item>" for n in (newest, newest - 1))
        site.blog.body = f"<rss version='2.0'><channel><title>T</title>{items}</channel></rss>".encode()

    publish(1)
    old = site.serve().ready()
    sleeper.poll()
    for newest in range(2, 6):
        publish(newest)
        # A version waits for the next second, so the old process commits this one while the new one starts.
        with ThreadPoolExecutor() as pool:
            polled = pool.submit(regular.poll)
            new = site.serve().ready()
            assert polled.result().ok and regular.poll().ok
        assert old.status() == 0
        old = new
    assert sleeper.news() == (226, ["5", "4", "3", "2"])


def test_the_old_process_carries_on_if_the_new_one_cannot_start(site: Site) -> None:
    old = site.serve().ready()
    (site.folder / "other.db").write_text("This is no store." * 100)
    with Polls(site) as polls:
        site.configure('[store]\npath = "other.db"')
        assert site.serve().logged("other.db").status() == 1
        old.logged("did not start, so the ports stay")
        polls.go_on()
        site.configure()
        site.serve().ready()
        assert old.status() == 0
    assert polls.failures == []


def test_an_unrelated_proxy_is_refused_the_port(site: Site) -> None:
    first = site.serve().ready()
    site.configure(name="other.toml")
    for options in [
        ["--config", "other.toml"],
        ["--upstream", site.films.url, "--listen", f"0.0.0.0:{site.plain}"],
        ["--listen", f"127.0.0.1:{free_port()}"],
    ]:
        cause = f"in use by another deltafeed (process {first.process.pid}), which was started with {site.folder}/proxy"
        assert site.serve(*options).logged(cause).status() == 1
    # Another address with the same port number is no conflict.
    site.serve("--upstream", site.blog.url, "--listen", f"127.0.0.2:{site.plain}", "--store", "2.db").ready()
    assert first.is_running() and serves(site, "127.0.0.1") and "stopping" not in first.log.read_text()


def test_another_user_gets_no_socket(site: Site) -> None:
    site.serve().ready()
    [name] = re.findall(rf"@(deltafeed/{site.plain}/\w+)", Path("/proc/thread-self/net/unix").read_text())
    file = (site.folder / "proxy.toml").stat()
    request = {"identity": f"{file.st_dev}:{file.st_ino} ", "is_managed": False, "addresses": [f"0.0.0.0:{site.plain}"]}
    for user, sockets in [(1234, 0), (os.getuid(), 1)]:
        assert (
            int(subprocess.check_output([sys.executable, "-c", ASK, str(user), name, json.dumps(request)])) == sockets
        )


def test_a_process_that_systemd_or_a_container_depends_on_keeps_its_ports(site: Site) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0manager")
        managed = site.serve(env={"NOTIFY_SOCKET": "@manager"}).ready()
        assert site.serve().logged("systemctl restart").status() == 1
        managed.process.send_signal(signal.SIGINT)
        assert managed.status() == 0

    container = site.serve(wrapper=("unshare", "--pid", "--kill-child")).ready()
    inside = ("nsenter", f"--pid=/proc/{container.process.pid}/ns/pid_for_children")
    assert site.serve(wrapper=inside).logged("restart the container instead").status() == 1
    # A new container in the same network may take over.
    site.serve(wrapper=("unshare", "--pid", "--kill-child")).ready()
    assert container.status() == 0


def test_sigterm_alone_serves_until_the_download_ends_and_a_second_one_cuts_it(site: Site) -> None:
    proxy = site.serve().ready()
    with site.download(), Polls(site) as polls:
        proxy.terminate()
        proxy.logged("stopping")
        polls.go_on()
    assert (proxy.status(), polls.failures, listening(site.plain)) == (0, [], False)

    proxy = site.serve().ready()
    with pytest.raises(Exception, match="IncompleteRead|reset"), site.download():
        proxy.terminate()
        proxy.logged("stopping").terminate()
        proxy.logged("stopping at once").status()


@pytest.mark.parametrize("listen", [BOTH, BOTH[::-1], ("[::]",)])
def test_both_families_are_served_and_an_ipv4_client_has_its_own_address(site: Site, listen: tuple[str, ...]) -> None:
    site.configure(listen=listen)
    log = site.serve().logged(f"listening on http://{listen[-1]}:{site.plain}").log.read_text()
    assert all(f"listening on https://{ip}:{site.secure}" in log for ip in listen)
    site.blog.headers = {"Content-Type": "text/plain"}
    for ip in ["127.0.0.1", "::1"]:
        site.blog.body = ip.encode()
        assert site.get(site.plain, "/page", ip) == (200, ip.encode())
        assert site.blog.last_request["X-Forwarded-For"] == ip


def test_it_starts_without_ipv6_unless_nothing_else_is_listed(site: Site) -> None:
    Path("/proc/sys/net/ipv6/conf/all/disable_ipv6").write_text("1")
    site.configure(listen=("[::1]",))
    assert site.serve().logged("cannot listen on [::1]").status() == 1
    site.configure(listen=BOTH)
    proxy = site.serve("--admin", f"[::1]:{site.admin}", "--admin", f"127.0.0.1:{site.admin}").ready()
    proxy.logged(f"IPv6 is turned off on this machine, so [::1]:{site.admin} is left out")
    assert serves(site, "127.0.0.1") and site.get(site.admin, "/healthz")[0] == 200


@pytest.mark.parametrize("unit", ["{port}", "0.0.0.0:{port}"])
def test_activated_sockets_serve_the_addresses_that_they_cover_and_the_rest_is_bound(site: Site, unit: str) -> None:
    site.configure(listen=BOTH)
    sockets = [f"--listen={unit.format(port=port)}" for port in (site.secure, site.plain)]
    proxy = site.serve(wrapper=("systemd-socket-activate", *sockets)).logged("as 4")
    assert serves(site, "127.0.0.1") and proxy.ready() and serves(site, "::1")
    assert site.get(site.secure, "/feed") == (200, FEED)
