"""Each real reader follows a blog through the proxy, beside a twin that polls the origin."""

from pathlib import Path

import pytest
from harness import Proxy, serving
from readers.answers import ACCESS_LOG, PATH, Answers
from readers.blog import Blog, guid, text
from readers.drivers import Feedparser, Newsboat, PythonReader, Reader, Sfeed, SfeedConditional, SimplePie

READERS = [Newsboat, Sfeed, SfeedConditional, Feedparser, PythonReader, SimplePie]
CASES = [(kind, form) for kind in READERS for form in ("rss", "atom")] + [(PythonReader, "json")]


@pytest.mark.parametrize(("kind", "form"), CASES)
def test_a_reader_is_never_worse_off(kind: type[Reader], form: str, tmp_path: Path) -> None:
    changed = 226 if kind.asks_for_deltas else 200
    unchanged = 304 if kind.sends_validators else 200

    with serving() as origin, Proxy(tmp_path, origin.url, top=ACCESS_LOG) as proxy:
        blog, answers = Blog(origin, form), Answers(proxy)
        direct, proxied = kind(tmp_path / "direct", origin.url + PATH), kind(tmp_path / "proxied", proxy.url + PATH)
        caught_up: list[tuple[str, str]] = []
        expected: dict[str, str] = {}

        def poll() -> int:
            direct.poll()
            status = answers.to(proxied)
            if not kind.keeps_absent_items:
                expected.clear()
            for post, body in blog.window:
                if kind.takes_edits or guid(post) not in expected:
                    expected[guid(post)] = body
            # Or two readers that both took in nothing would agree.
            assert direct.items() == sorted(expected.items())
            assert proxied.items() == sorted(direct.items() + caught_up)
            return status

        blog.publish(1, 2, 3, 4, 5)
        assert poll() == 200
        # Newsboat 2.21 keeps validators only from its second poll on.
        assert poll() in ((200, 304) if kind is Newsboat else (unchanged,))
        assert poll() == unchanged

        blog.publish(6)
        assert poll() == changed
        assert poll() == unchanged

        blog.edit(4, "Corrected: low water")
        assert poll() == changed

        # One deleted post had been read, and one came and went between polls.
        blog.delete(5)
        assert poll() == changed
        blog.publish(7, 8)
        answers.look()
        blog.delete(7)
        assert poll() == changed

        # Posts 9 to 12 cross the window unread. 10 is deleted on the way, and 11 is edited.
        blog.publish(9, 10, 11)
        answers.look()
        blog.delete(10)
        blog.edit(11, "Corrected: neap tide")
        answers.look()
        blog.publish(12, 13, 14)
        answers.look()
        blog.publish(15, 16, 17)
        if kind.asks_for_deltas:
            caught_up += [(guid(9), text(9)), (guid(11), "Corrected: neap tide"), (guid(12), text(12))]
        assert poll() == changed
        assert not {guid(7), guid(10)} & dict(proxied.items()).keys()

        proxy.kill()
        proxy.start()
        assert poll() == unchanged

        # Post 18 is in no feed after this restart: only the store has it.
        blog.publish(18, 19, 20)
        answers.look()
        proxy.kill()
        blog.publish(21, 22, 23)
        proxied.poll()
        proxy.start()
        if kind.asks_for_deltas:
            caught_up.append((guid(18), text(18)))
        assert poll() == changed

        # The twin gets a 503 and may blank its view; through the proxy nothing changes.
        before = proxied.items()
        blog.fail()
        direct.poll()
        assert answers.to(proxied) == unchanged
        assert proxied.items() == before

        blog.publish(24)
        assert poll() == changed
        assert poll() == unchanged
