"""Several readers of one feed, and what each must have in its store."""

from collections.abc import Callable

from readers.answers import Answers
from readers.blog import Blog, guid
from readers.drivers import Reader


class Audience:
    """`is_caught_up` says who is owed the posts that came and went between two polls. The others get the blog's feed."""

    def __init__(
        self, blog: Blog, answers: Answers, readers: list[Reader], is_caught_up: Callable[[Reader], bool]
    ) -> None:
        self.blog, self.answers, self.readers, self.is_caught_up = blog, answers, readers, is_caught_up
        self.expected: dict[Reader, dict[str, str]] = {reader: {} for reader in readers}
        # Posts that were edited outside a short window, which only delta readers are told.
        self.edited_for_deltas: set[int] = set()

    def poll(self, is_awake: Callable[[Reader], bool] = lambda _: True) -> set[str]:
        """Checks the store of each reader that polled, and names those that got a 304."""
        unchanged = set()
        for reader in filter(is_awake, self.readers):
            if self.answers.to(reader) == 304:
                unchanged.add(reader.name)
            assert reader.items() == self._owed(reader), reader.name
        return unchanged

    def names(self, condition: Callable[[Reader], bool]) -> set[str]:
        return {reader.name for reader in self.readers if condition(reader)}

    def missed(self) -> dict[str, list[int]]:
        """The blog's posts that each reader lacks, if any."""
        missed = {}
        for reader in self.readers:
            stored = dict(reader.items())
            if posts := [post for post in self.blog.posts if guid(post) not in stored]:
                missed[reader.name] = posts
        return missed

    def _owed(self, reader: Reader) -> list[tuple[str, str]]:
        expected = self.expected[reader]
        for post, body in self.blog.posts.items() if self.is_caught_up(reader) else self.blog.window:
            takes_edit = reader.takes_edits and (reader.asks_for_deltas or post not in self.edited_for_deltas)
            if takes_edit or guid(post) not in expected:
                expected[guid(post)] = body
        return sorted(expected.items())
