"""The manual's examples, so that tests run them as printed."""

import re

from harness import ROOT


def example(page: str, heading: str, changes: dict[str, str] | None = None, number: int = 0) -> str:
    """A code block under `heading` in docs/`page`.md, with the example's ports and paths replaced."""
    text = (ROOT / "docs" / f"{page}.md").read_text()
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^##+ |\Z)", text, re.DOTALL | re.MULTILINE)
    assert section, heading
    block = re.findall(r"^```\w+\n(.*?)^```", section[1], re.DOTALL | re.MULTILINE)[number]
    return replaced(block, changes or {})


def replaced(text: str, changes: dict[str, str]) -> str:
    """In one pass, since a new port may begin with the digits of an old one."""
    for old in changes:
        assert old in text, old
    return re.sub("|".join(map(re.escape, changes)), lambda old: changes[old[0]], text) if changes else text
