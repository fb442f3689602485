"""A Hugo site, and Debian's nginx to serve it with the settings that it comes with."""

import os
import random
import re
import subprocess
from contextlib import AbstractContextManager
from datetime import date, timedelta
from pathlib import Path

from webservers import nginx

WORDS = [
    "high",
    "low",
    "water",
    "tide",
    "ebb",
    "flood",
    "moon",
    "harbour",
    "channel",
    "sand",
    "bank",
    "buoy",
    "chart",
    "wind",
    "swell",
    "slack",
    "spring",
    "neap",
]
PAGE = '<link rel="stylesheet" href="/style.css"><h1>{{ .Title }}</h1>{{ .Content }}'
LIST = '{{ range .Pages }}<h2><a href="{{ .Permalink }}">{{ .Title }}</a></h2>{{ .Content }}{{ end }}'


def prose(seed: int, words: int) -> str:
    choices = random.Random(seed)
    return " ".join(f"{choices.choice(WORDS)} {choices.randrange(1000)}" for _ in range(words // 2))


class Hugo:
    """Its feeds are Hugo's built-in ones, with the newest `window` posts."""

    def __init__(self, folder: Path, url: str, window: int) -> None:
        self.folder = folder
        self.builds = 0
        for part in ("content/posts", "layouts/_default", "static"):
            (folder / part).mkdir(parents=True)
        (folder / "layouts" / "_default" / "single.html").write_text(PAGE)
        (folder / "layouts" / "_default" / "list.html").write_text(LIST)
        (folder / "static" / "style.css").write_text("".join(f".c{n} {{ margin: {n}px }}\n" for n in range(500)))
        (folder / "static" / "photo.jpg").write_bytes(random.Random(1).randbytes(50_000))
        (folder / "config.toml").write_text(f'baseURL = "{url}/"\ntitle = "Tides"\nrssLimit = {window}\n')

    def source(self, week: int) -> Path:
        return self.folder / "content" / "posts" / f"week-{week}.md"

    def write(self, week: int, text: str = "") -> None:
        day = date(2020, 1, 1) + timedelta(weeks=week)
        self.source(week).write_text(f"---\ntitle: Week {week}\ndate: {day}\n---\n{text or prose(week, 600)}\n")

    def build(self) -> None:
        subprocess.run(["hugo", "--quiet", "--cacheDir", str(self.folder / "cache")], cwd=self.folder, check=True)
        # nginx's validators count whole seconds, and these builds come faster than a real site's.
        self.builds += 1
        moment = 1_600_000_000 + 60 * self.builds
        for file in (self.folder / "public").rglob("*"):
            os.utime(file, (moment, moment))

    def under_nginx(self, logs: dict[int, Path], more: str = "") -> AbstractContextManager[None]:
        """Serves it on each port of `logs`, with the http block of Debian's nginx.conf and `more`."""
        block = Path("/etc/nginx/nginx.conf").read_text().split("\nhttp {", 1)[1].split("\n}", 1)[0]
        http = re.sub(
            r"^\s*(access_log|error_log|include /etc/nginx/(conf.d|sites-enabled)).*", "", block, flags=re.MULTILINE
        )
        assert re.search(r"^\s*gzip on;", http, re.MULTILINE), "this is not the nginx.conf that Debian ships"
        http += f"\n{more} log_format work '$status $body_bytes_sent $request';"
        for port, log in logs.items():
            http += f"server {{ listen 127.0.0.1:{port}; root public; access_log {log} work;"
            http += " location / { try_files $uri $uri/ =404; } }"
        return nginx(self.folder, next(iter(logs)), http)
