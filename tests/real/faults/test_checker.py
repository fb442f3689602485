"""The checker must be able to fail: it is shown a wrong answer for each promise, and the right one."""

import time

import pytest

from .blog import WINDOW, Blog
from .checker import Answer, Checker, Copy, store_errors


class Story:
    """A reader has edition 0, with posts 11 to 6."""

    def __init__(self) -> None:
        self.blog, self.checker = Blog("/feed", 1), Checker()
        self.copy = Copy(self.blog)
        assert self.answer(200, self.blog.send()[1]) == set()

    def serve_another(self, dated: bool = True) -> None:
        self.checker.judge(Copy(self.blog), Answer(200, self.blog.send()[1], time.monotonic(), dated=dated))

    def answer(self, status: int, body: bytes = b"", asked: bool = True, named: bool = True) -> set[str]:
        self.checker.judge(self.copy, Answer(status, body, time.monotonic(), asked, named))
        return {promise for promise, _ in self.checker.violations}

    def delta(self, *posts: int, asked: bool = True, named: bool = True) -> set[str]:
        revisions = {post: self.blog.posts.get(post, 0) for post in posts}
        return self.answer(226, self.blog.document(self.blog.send()[0], revisions), asked, named)

    def burst(self, dated: bool = True) -> range:
        """Post 12 comes and scrolls off. Returns the posts that are current then."""
        self.blog.publish()
        self.serve_another(dated)
        self.blog.publish(WINDOW)
        return range(12 + WINDOW, 12, -1)


@pytest.fixture
def story() -> Story:
    return Story()


@pytest.mark.parametrize(("posts", "broken"), [((12, 9), set()), ((12,), {"1"}), ((9,), {"1"})])
def test_a_delta_needs_each_new_and_edited_post(story: Story, posts: tuple[int, ...], broken: set[str]) -> None:
    story.blog.publish()
    story.blog.edit(9)
    assert story.delta(*posts) == broken


@pytest.mark.parametrize("status", [200, 304])
@pytest.mark.parametrize(("failed_until", "broken"), [(0, {"1"}), (float("inf"), set())])
def test_only_a_failing_origin_delays(story: Story, status: int, failed_until: float, broken: set[str]) -> None:
    story.blog.publish()
    story.blog.failed_until = failed_until
    assert story.answer(status, story.blog.document(0), asked=False) == broken


@pytest.mark.parametrize(("stored", "more", "broken"), [(True, [12], set()), (True, [], {"2"}), (False, [], set())])
def test_a_stored_post_that_scrolled_off_is_owed(story: Story, stored: bool, more: list[int], broken: set[str]) -> None:
    assert story.delta(*story.burst(stored), *more) == broken


@pytest.mark.parametrize(("ago", "broken"), [(0, []), (60, ["2"])])
def test_only_an_error_of_the_store_excuses_a_whole_feed(story: Story, ago: float, broken: list[str]) -> None:
    story.checker.store_may_fail = True
    story.burst()
    story.answer(200, story.blog.send()[1])
    story.checker.close([time.monotonic() - ago])
    assert [promise for promise, _ in story.checker.violations] == broken


def test_an_error_excuses_one_resending_of_each_feed() -> None:
    resent = " WARN readers were sent a version that the store lacks, so all items are sent again feed="
    lines = [f"{resent}a", "ERROR down", f"{resent}a", f"{resent}b", f"{resent}a", " WARN other", "ERROR", f"{resent}a"]
    log = "".join(f"1970-01-01T00:00:0{second}.0Z {line}\n" for second, line in enumerate(lines))
    assert store_errors(log) == [1, 2, 3, 6, 7]


def test_a_stored_version_must_stay_a_base(story: Story) -> None:
    story.blog.publish()
    assert story.answer(200, story.blog.send()[1]) == {"history lost"}


@pytest.mark.parametrize(("seen", "broken"), [(True, {"3"}), (False, set())])
def test_a_post_seen_withdrawn_must_not_return(story: Story, seen: bool, broken: set[str]) -> None:
    story.blog.publish()
    story.serve_another()
    story.blog.delete(12)
    if seen:
        story.serve_another()
    story.blog.publish(WINDOW)
    assert story.delta(*range(12 + WINDOW, 11, -1)) == broken


@pytest.mark.parametrize("status", [200, 226])
@pytest.mark.parametrize("change", [(b"GMT", b"UTC"), (b"blog.example", b"other.example"), (b"</rss>", b"")])
def test_rewritten_bytes_are_noticed(story: Story, status: int, change: tuple[bytes, bytes]) -> None:
    assert story.answer(status, story.blog.document(0).replace(*change)) == {"4"}


def test_a_subset_must_not_pass_for_the_whole_feed(story: Story) -> None:
    assert story.answer(200, story.blog.document(0, {11: 0})) == {"4"}


@pytest.mark.parametrize(("asked", "named"), [(False, True), (True, False)])
def test_a_delta_needs_a_request_for_one_and_a_known_version(story: Story, asked: bool, named: bool) -> None:
    story.blog.publish()
    assert story.delta(12, asked=asked, named=named) == {"5"}


def test_one_item_of_another_visitor_is_noticed(story: Story) -> None:
    theirs = Blog("/feed", 1, "ann").item(11, 0)
    assert story.answer(226, story.blog.document(0).replace(story.blog.item(11, 0), theirs)) == {"6"}


def test_an_earlier_edition_is_wrong_even_while_the_origin_fails(story: Story) -> None:
    story.blog.publish()
    story.blog.failed_until = float("inf")
    assert story.delta(12) == set()
    assert story.answer(200, story.blog.document(0)) == {"never backwards"}


@pytest.mark.parametrize("several_nodes", [False, True])
@pytest.mark.parametrize("stored", [False, True])
def test_only_another_node_may_be_behind_a_version_that_was_never_stored(
    story: Story, several_nodes: bool, stored: bool
) -> None:
    story.checker.several_nodes, story.blog.refresh = several_nodes, 60
    story.blog.publish()
    story.checker.judge(story.copy, Answer(200, story.blog.send()[1], time.monotonic(), dated=stored))
    broken = set() if several_nodes and not stored else {"never backwards"}
    assert story.answer(200, story.blog.document(0), asked=False) == broken
