"""Waits for real programs, whose clocks a test cannot move."""

import time
from collections.abc import Callable


def until(condition: Callable[[], object], seconds: float = 40, what: str = "it holds") -> None:
    """Fails unless `condition` holds by the first look that starts after `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        late = time.monotonic() > deadline
        if condition():
            return
        assert not late, f"gave up after {seconds} s of waiting until {what}"
        time.sleep(0.1)
