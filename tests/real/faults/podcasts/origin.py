"""A healthy origin: nginx, with feeds in files and a page at any path under /page/."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from webservers import free_port, running

from .pages import PAGE


@dataclass(frozen=True)
class Origin:
    root: Path
    port: int
    pid: int

    def feed_requests(self) -> int:
        return (self.root / "feeds.log").read_text().count("\n")

    @contextmanager
    def paused(self) -> Iterator[None]:
        os.kill(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)


@contextmanager
def serving(folder: Path) -> Iterator[Origin]:
    """A visitor's feed shares its URL with a public one, and nothing says Vary."""
    folder.mkdir()
    port, config = free_port(), folder / "nginx.conf"
    temporary = "".join(f"{kind}_temp_path tmp;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    config.write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{ worker_connections 4096; }}
        http {{
          access_log off; sendfile on; types {{ }} {temporary}
          map $cookie_visitor $visitor {{ "" public; default $cookie_visitor; }}
          server {{
            listen 127.0.0.1:{port} backlog=4096;
            location /feed/ {{ root {folder}/$visitor; default_type application/rss+xml; access_log feeds.log; }}
            location /page/ {{ default_type text/html; return 200 "{PAGE.format("$uri")}"; }}
          }}
        }}""")
    pid_file = folder / "nginx.pid"

    def has_pid(_port: int) -> bool:
        """nginx writes the file once it listens."""
        return pid_file.exists() and bool(pid_file.read_text())

    with running("nginx", ["-p", f"{folder}/", "-c", str(config), "-e", "stderr"], port, folder / "nginx.log", has_pid):
        yield Origin(folder, port, int(pid_file.read_text()))
