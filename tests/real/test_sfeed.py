"""sfeed's suggested curl options send the time of its last poll, which can equal a new version's date."""

import time
from pathlib import Path

from harness import Proxy, serving
from readers.answers import ACCESS_LOG, PATH, Answers
from readers.blog import Blog, stored
from readers.drivers import SfeedConditional


def test_a_version_in_the_second_of_the_last_poll_is_not_lost(tmp_path: Path) -> None:
    with serving() as origin, Proxy(tmp_path, origin.url, top=ACCESS_LOG) as proxy:
        blog, answers = Blog(origin), Answers(proxy)
        sfeed = SfeedConditional(tmp_path / "sfeed", proxy.url + PATH)
        blog.publish(1)
        assert answers.to(sfeed) == 200

        def last_poll() -> int:
            return int((sfeed.folder / "tag").stat().st_mtime)

        collisions = 0
        for post in range(2, 6):
            # Poll into a second that has no version yet, or the proxy would date the next one later.
            taken = int(time.time())
            while last_poll() <= taken:
                assert answers.to(sfeed) == 304
            blog.publish(post)
            answers.look()
            collisions += int(time.time()) == last_poll()
            assert answers.to(sfeed) == 200
            assert answers.to(sfeed) == 304
            assert sfeed.items() == stored(*range(1, post + 1))
        assert collisions, "no version fell in the second of a poll"
