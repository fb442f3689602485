"""What a proxy that is short of memory or time may do, on top of the promises: refuse, and be late."""

import re
from email.message import Message

from ..blog import Blog
from ..checker import Checker

OUR_TAG = re.compile(r'(W/)?"[0-9A-Za-z]{11}(-\w+)*"')


class LoadChecker(Checker):
    def __init__(self) -> None:
        super().__init__()
        self.may_refuse = False
        # Whether a late answer may be put down to `stale_wait`. The proxy must then own up to it: see `unreported`.
        self.may_be_slow = True

    def judge_head(self, blog: Blog, status: int, headers: Message) -> None:
        if status == 503:
            self.count("refused")
            if not self.may_refuse:
                self.blame("refusal", f"{blog.name} is refused with no crowd about")
            if not headers.get("Retry-After", "").isdecimal() or "ETag" in headers or "Last-Modified" in headers:
                self.blame("refusal", f"{blog.name} needs Retry-After and no validator: {headers.items()}")
        elif status not in (200, 226, 304):
            self.blame("failed request", f"{blog.name}: {status}")
        elif not blog.visitor and not OUR_TAG.fullmatch(headers.get("ETag", "")):
            self.blame("tag lost", f"{blog.name}: {status} with the ETag {headers['ETag']}")

    def _may_be_late(self, blog: Blog, as_of: float) -> bool:
        return self.may_be_slow


def unreported(refused: int, late: int, log: str, counted_late: int) -> list[str]:
    """What readers saw of one process, and its log and metrics don't tell."""
    warnings = "\n".join(line for line in log.splitlines() if " WARN " in line)
    gaps = []
    if refused and "memory" not in warnings:
        gaps.append(f"{refused} refusals, and no warning about memory")
    if late and "stale_wait" not in warnings:
        gaps.append(f"{late} late answers, and no warning about stale_wait")
    if late > counted_late:
        gaps.append(f"{late} late answers, of which the metrics count {counted_late}")
    return gaps
