"""`deltafeed bench` predicts the bytes that the kernel counts for real nginx and real deltafeed."""

import json
import random
import subprocess
import sys
from email.utils import formatdate
from pathlib import Path

import pytest
from bill import READERS, START, TOLERANCE

NEWEST_POSTS = [20, 21, 21, 23]


def post(number: int) -> str:
    choose = random.Random(number)
    text = " ".join(f"word{int(choose.paretovariate(0.4)) % 5000}" for _ in range(1500))
    date = formatdate(START - (30 - number) * 3 * 86400, usegmt=True)
    return f"<item><guid>{number}</guid><pubDate>{date}</pubDate><description>{text}</description></item>"


# On a busy machine, strong compression gets no turn, and the real proxy sends more than is predicted.
@pytest.mark.alone
@pytest.mark.parametrize(
    "flags", [[], ["--plain-http"], ["--settings", 'window = "7d"']], ids=["https", "http", "window"]
)
def test_the_predicted_bill_is_within_five_percent_of_the_kernels_count(tmp_path: Path, flags: list[str]) -> None:
    for number, newest in enumerate(NEWEST_POSTS):
        items = "".join(post(newest - age) for age in range(20))
        channel = f"<title>Blog</title><lastBuildDate>{formatdate(START + number)}</lastBuildDate>{items}"
        (tmp_path / f"{number}.xml").write_text(f'<rss version="2.0"><channel>{channel}</channel></rss>')
    (tmp_path / "times.tsv").write_text("".join(f"{n}.xml\t{START + n}\n" for n in range(len(NEWEST_POSTS))))

    command = [sys.executable, str(Path(__file__).with_name("bill.py")), "--json", *flags, str(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(rows) == 2 * len(READERS), done.stderr
    for row in rows:
        assert row["predicted"] == pytest.approx(row["counted"], rel=TOLERANCE), row
