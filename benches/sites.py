"""Start-up time, reload time and memory with a file for each of 10,000 sites, beside nginx with the same includes.

python3 benches/sites.py [SITES]
"""

import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from load import servers
from load.servers import Server

ROUNDS = 3
# The site that is asked for has ended, so that no origin is needed, and every answer comes from the site's own file.
ENDED = 410


@dataclass(frozen=True)
class Program:
    name: str
    # Writes the main file for a port, and returns the command.
    configure: Callable[[Path, int], list[str]]
    # The text of the file for a host and its origin's URL, which says whether the site has ended.
    site: Callable[[str, str, int, bool], str]


def deltafeed_main(folder: Path, port: int) -> list[str]:
    (folder / "main").write_text(f'listen = "127.0.0.1:{port}"\nthreads = 1\ninclude = ["sites/*.conf"]\n')
    return [servers.BINARY, "serve", "--config", str(folder / "main")]


def deltafeed_site(host: str, url: str, _port: int, has_ended: bool) -> str:
    upstream = f'[[upstream]]\nurl = "{url}"\nhosts = ["{host}", "www.{host}"]\ngone = {str(has_ended).lower()}\n'
    return upstream + '[[upstream.feed]]\npath = "/members/*"\nprivate = true\n'


def nginx_main(folder: Path, port: int) -> list[str]:
    temporary = "".join(f"{kind}_temp_path tmp;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    (folder / "main").write_text(f"""
        {"user root;" if os.getuid() == 0 else ""} daemon off; pid nginx.pid; worker_processes 1; events {{}}
        http {{
          access_log off; {temporary} server_names_hash_max_size 262144; server_names_hash_bucket_size 128;
          proxy_cache_path cache keys_zone=feeds:1m; proxy_cache feeds; proxy_ssl_protocols TLSv1.2 TLSv1.3;
          server {{ listen 127.0.0.1:{port} default_server; return 421; }}
          include sites/*.conf;
        }}""")
    return ["nginx", "-p", f"{folder}/", "-c", str(folder / "main"), "-e", "stderr"]


def nginx_site(host: str, url: str, port: int, has_ended: bool) -> str:
    return f"""server {{
      listen 127.0.0.1:{port}; server_name {host} www.{host}; {f"return {ENDED};" if has_ended else ""}
      location / {{ proxy_pass {url}; }}
      location /members/ {{ proxy_pass {url}; proxy_cache off; }}
    }}"""


PROGRAMS = [Program("deltafeed", deltafeed_main, deltafeed_site), Program("nginx", nginx_main, nginx_site)]
# Nothing connects to these origins.
ORIGINS: dict[str, Callable[[int], str]] = {
    "one http origin": lambda _: "http://127.0.0.1:9",
    "an https origin each": lambda number: f"https://127.1.{number // 250 % 250}.{number % 250 + 1}:9",
}


def seconds_until_served(server: Server, host: str) -> float:
    began = time.monotonic()
    while server.get("/", {"Host": host}).status != ENDED:
        if time.monotonic() > began + 300:
            raise SystemExit(f"{server.name} does not serve {host}")
        time.sleep(0.005)
    return time.monotonic() - began


def memory(server: Server) -> float:
    """In MiB, with pages that its processes share counted once. The pause lets nginx's old worker end."""
    time.sleep(2)
    return server.mebibytes("Pss", "smaps_rollup")


def measure(program: Program, folder: Path, sites: int, origin: Callable[[int], str]) -> list[float]:
    """Gives the seconds to start and to reload with one more site, and the memory after each."""
    port = servers.free_port()

    def add_site(number: int, has_ended: bool) -> str:
        host = f"site{number}.example"
        (folder / "sites" / f"{host}.conf").write_text(program.site(host, origin(number), port, has_ended))
        return host

    (folder / "sites").mkdir()
    hosts = [add_site(number, has_ended=number == 0) for number in range(sites)]
    with servers.running(program.name, program.configure(folder, port), folder, port) as server:
        start, at_start = server.start_seconds + seconds_until_served(server, hosts[0]), memory(server)
        reloads = []
        for number in range(sites, sites + ROUNDS):
            host = add_site(number, has_ended=True)
            os.kill(server.pid, signal.SIGHUP)
            reloads.append(seconds_until_served(server, host))
            after_reloads = memory(server)
        return [start, median(reloads), at_start, after_reloads]


def main() -> None:
    sites = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    print(
        f"| {sites:,} site files | Server | Start | Reload | Memory | After {ROUNDS} reloads |\n|---|---|---|---|---|---|"
    )
    for label, origin in ORIGINS.items():
        rows = []
        for program in PROGRAMS:
            with tempfile.TemporaryDirectory() as folder:
                rows.append(measure(program, Path(folder), sites, origin))
            print("| {} | {} | {:.2f} s | {:.2f} s | {:.0f} MiB | {:.0f} MiB |".format(label, program.name, *rows[-1]))
        print(
            f"| {label} | ratio |", *(f"{ours / theirs:.2f} |" for ours, theirs in zip(*rows, strict=True)), flush=True
        )


if __name__ == "__main__":
    main()
