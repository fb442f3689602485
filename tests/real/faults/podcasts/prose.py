"""Seeded text that compresses about as English does, and is made fast enough for gigabytes."""

import random
from array import array
from functools import cache
from itertools import accumulate

LETTERS = "eeeeeetttttaaaaoooiiiinnnnsssrrrhhhllddcumfpgwybvk"
WORDS = 2500


@cache
def _phrases() -> list[bytes]:
    """One for each 16-bit number. As in a language, a few short words make up most of the text (Zipf's law)."""
    source = random.Random("phrases")
    ranks = range(1, WORDS + 1)
    words = ["".join(source.choices(LETTERS, k=2 + rank.bit_length() // 2)) for rank in ranks]
    weights = list(accumulate(1 / rank for rank in ranks))
    endings = [" "] * 6 + [", ", ". "]
    return [
        (" ".join(source.choices(words, cum_weights=weights, k=3)) + source.choice(endings)).encode()
        for _ in range(1 << 16)
    ]


def text(source: random.Random, length: int) -> bytes:
    phrases, made = _phrases(), b""
    while len(made) < length:
        picks = array("H", source.randbytes(2 * ((length - len(made)) // 16 + 1)))
        made += b"".join(map(phrases.__getitem__, picks))
    return made[:length]
