"""The loads. Each ends in a process of its own, whose peak is the load's. `scale` multiplies readers and feeds."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

from .feed import Podcast, Size
from .host import Host, Result, together
from .listener import Listener
from .node import Node

LARGE = Size(episodes=3000, bytes=25_000_000)
USUAL = Size(episodes=1200, bytes=5_000_000)
# The last few episodes, with their transcripts.
SHORT = Size(episodes=5, bytes=1_000_000)

CROWD = 100
DELTA_READERS = 60
TAGS = 60
NEW = 60
CHANGING = 20
# Together they are larger than `memory`.
STALLED = 54


def cold_crowd(host: Host, scale: int) -> Result:
    """After a restart, new readers all ask for one large feed, compressed."""
    podcast = host.podcast("large", LARGE)
    host.poll([host.reader(podcast, host.cache.best_coding)])
    host.restart()
    readers = [host.reader(podcast, host.cache.best_coding, delta=False) for _ in range(CROWD * scale)]
    with host.crowd(readers) as result:
        result.seconds = host.poll(readers)
    return result


def cold_deltas(host: Host, scale: int) -> Result:
    """After a restart, delta readers of one large feed come with many different tags."""
    podcast = host.podcast("large", LARGE)
    leader = host.reader(podcast, host.cache.best_coding)
    host.poll([leader])
    # To a cache without a history, all old tags are alike.
    tags = TAGS if host.cache.keeps_history else 1
    readers = []
    for number in range(tags):
        readers += [leader.twin() for _ in range(DELTA_READERS * scale // tags)]
        if number % 10 == 3:
            podcast.edit(podcast.random.choice(list(podcast.editions[-1].posts)))
        elif number % 10 == 7:
            podcast.delete(max(podcast.posts))
        else:
            podcast.publish()
        host.cache.await_expiry()
        host.poll([leader])
    host.restart()
    with host.crowd(readers) as result:
        result.seconds = host.poll(readers)
    return result


def first_sight(host: Host, scale: int) -> Result:
    """Many feeds that the cache has never seen are asked for at once, so that all arrive side by side."""
    readers = [host.reader(host.podcast(f"new-{number}", SHORT)) for number in range(NEW * scale)]
    host.restart()
    with host.crowd(readers) as result:
        result.seconds = host.poll(readers)
    return result


def changing_together(host: Host, scale: int) -> Result:
    """Many feeds, two of them private, get an episode and are polled at once. The origin is quick, so none is late."""
    podcasts = usual(host, CHANGING * scale) + [host.podcast("0", USUAL, visitor) for visitor in ("ann", "bob")]
    host.restart()
    readers = [host.subscriber(podcast) for podcast in podcasts]
    for reader in readers:
        # Only now, so that no time goes on compressing the first version.
        reader.kind = replace(reader.kind, coding="gzip")
    for podcast in podcasts:
        podcast.publish()
    host.cache.await_expiry()
    # Ten times as many may take longer than a reader waits.
    host.checker.may_be_slow = scale > 1
    with host.crowd(readers) as result:
        result.seconds = host.poll(readers)
    host.checker.may_be_slow = True
    return result


def stalled_downloads(host: Host, scale: int) -> Result:
    """Stalled and slow downloads want all the memory, while others are owed posts that have scrolled off.

    The time is that of those others.
    """
    large, private = host.podcast("large", LARGE), host.podcast("0", USUAL, "ann")
    # The short feeds fill the room that the usual ones leave.
    waves = [usual(host, STALLED * scale), [host.podcast(f"filler-{number}", SHORT) for number in range(4 * scale)]]
    for podcast in [large, *waves[0], *waves[1]]:
        host.subscriber(podcast)
    owed = _owed_sixteen_posts(host, scale)
    host.restart()
    owed.append(host.subscriber(private))
    private.publish()

    slow = [host.reader(large, delta=False) for _ in range(2 * scale)]
    stalled = [[host.reader(podcast, delta=False) for podcast in wave] for wave in waves]
    downloaders, hurry = [*slow, *stalled[0], *stalled[1]], Event()

    def begin(reader: Listener) -> None:
        reader.ask(host.cache.port, may_stall=True)

    def finish(reader: Listener) -> None:
        reader.download()
        reader.check()

    with host.crowd(owed + downloaders) as result, ThreadPoolExecutor(len(slow)) as pool:
        together(begin, slow)
        trickles = [pool.submit(reader.download, lambda: hurry.wait(0.2)) for reader in slow]
        try:
            for wave in stalled:
                together(begin, wave)
            result.seconds = host.poll(owed)
        finally:
            hurry.set()
        for reader, trickle in zip(slow, trickles, strict=True):
            trickle.result()
            reader.check()
        # A few at a time, since each body is kept until it is checked.
        list(pool.map(finish, stalled[0] + stalled[1]))
        for reader in downloaders:
            if not reader.is_current:
                host.poll([reader])
    return result


def stalls_past_the_spool(host: Host, scale: int) -> Result:
    """The same with a spool too small to take the downloads, as the default one is at ten times the load."""
    assert isinstance(host.cache, Node)
    host.cache.proxy.rest = 'limits.spool = "100MB"\n' + host.cache.proxy.rest
    return stalled_downloads(host, scale)


def slow_origin(host: Host) -> None:
    """A reader gets the older version from an origin that outlasts `stale_wait`, and then the new one."""
    podcast = host.podcast("slow", SHORT)
    reader = host.subscriber(podcast)
    podcast.publish()
    with host.origin.paused():
        reader.ask(host.cache.port)
    reader.download()
    reader.check()
    assert reader.was_stale
    host.poll([reader])


def usual(host: Host, count: int) -> list[Podcast]:
    return [host.podcast(str(number), USUAL) for number in range(count)]


def _owed_sixteen_posts(host: Host, count: int) -> list[Listener]:
    """A reader each of `count` short feeds. Eleven of the posts scroll off, as other readers make the cache see."""
    podcasts = [host.podcast(f"short-{number}", SHORT) for number in range(count)]
    regulars = [host.subscriber(podcast) for podcast in podcasts]
    absent = [reader.twin() for reader in regulars]
    for _ in range(4):
        for podcast in podcasts:
            podcast.publish(4)
        host.cache.await_expiry()
        for reader in regulars:
            host.poll([reader])
    return absent
