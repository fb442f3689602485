"""The servers that are compared, each on loopback in a folder of its own."""

import http.client
import os
import shutil
import socket
import ssl
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

RELEASE = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).resolve().parents[2] / "target")) / "release"
BINARY = os.environ.get("DELTAFEED_BIN", str(RELEASE / "deltafeed"))
HOST = "blog.example"


@dataclass(frozen=True)
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes


@dataclass(frozen=True)
class Server:
    name: str
    pid: int
    port: int
    tls_port: int = 0
    # From its launch to its first connection.
    start_seconds: float = 0
    admin_port: int = 0

    def connect(self, secure: bool = False) -> http.client.HTTPConnection:
        if not secure:
            return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return http.client.HTTPSConnection("127.0.0.1", self.tls_port, timeout=120, context=context)

    def get(self, path: str, headers: dict[str, str] | None = None, secure: bool = False) -> Answer:
        connection = self.connect(secure)
        try:
            return ask(connection, path, headers or {})
        finally:
            connection.close()

    def purge(self, host: str) -> None:
        """Through the admin port, since PURGE requests in quick succession are coalesced."""
        urllib.request.urlopen(f"http://127.0.0.1:{self.admin_port}/api/purge", f"url={host}".encode()).close()

    def _processes(self) -> list[Path]:
        own = Path(f"/proc/{self.pid}")
        children = [stat.parent for stat in Path("/proc").glob("[0-9]*/stat") if _fields(stat)[1:2] == [str(self.pid)]]
        return [own, *children]

    def cpu_seconds(self) -> float:
        """User and system time of all its threads, and of its workers."""
        ticks = sum(int(field) for process in self._processes() for field in _fields(process / "stat")[11:13])
        return ticks / os.sysconf("SC_CLK_TCK")

    def mebibytes(self, field: str = "VmRSS", file: str = "status") -> float:
        lines = (line for process in self._processes() for line in (process / file).read_text().splitlines())
        return sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024


def _fields(stat: Path) -> list[str]:
    """Those after the name, from the state on."""
    try:
        return stat.read_text().rsplit(")", 1)[1].split()
    except OSError:
        return []


def ask(connection: http.client.HTTPConnection, path: str, headers: dict[str, str]) -> Answer:
    connection.request("GET", path, headers={"Host": HOST} | headers)
    answer = connection.getresponse()
    return Answer(answer.status, answer.headers, answer.read())


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def running(name: str, command: list[str], folder: Path, port: int, tls_port: int = 0) -> Iterator[Server]:
    program = shutil.which(command[0], path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        raise SystemExit(f"{command[0]} is missing; docs/benchmarks.md says what to build and install")
    log, began = folder / f"{name}.log", time.monotonic()
    with log.open("a") as output:
        process = subprocess.Popen([program, *command[1:]], stdout=output, stderr=output)
    try:
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if process.poll() is not None or time.monotonic() > began + 60:
                raise SystemExit(f"{name} did not start: {log.read_text()}")
            time.sleep(0.002)
        yield Server(name, process.pid, port, tls_port, time.monotonic() - began)
    finally:
        process.terminate()
        process.wait()


@contextmanager
def stand_in(folder: Path, role: str) -> Iterator[Server]:
    port = free_port()
    with running(role, [str(RELEASE / "examples" / "stand-in"), role, str(port)], folder, port) as server:
        yield server


def make_certificate(folder: Path) -> None:
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    name = ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}", "-days", "90"]
    subprocess.run(
        ["openssl", "req", "-x509", *key, *name, "-out", "cert.pem"], cwd=folder, check=True, capture_output=True
    )


@contextmanager
def deltafeed(
    folder: Path, origin: Server, refresh: str = "1h", top: str = "", binary: str = BINARY, days_ahead: int = 0
) -> Iterator[Server]:
    """With its statistics on. Feeds stay fresh for as long as the peers' do."""
    port, tls_port, admin_port = free_port(), free_port(), free_port()
    config = folder / "proxy.toml"
    config.write_text(f"""
        listen = "127.0.0.1:{port}"
        {top}
        admin.listen = "127.0.0.1:{admin_port}"
        limits.new_feeds_per_day = 1000000
        [tls]
        listen = "127.0.0.1:{tls_port}"
        redirect = false
        certificate = [{{ chain = "cert.pem", key = "key.pem" }}]
        [[upstream]]
        url = "http://127.0.0.1:{origin.port}"
        refresh = "{refresh}"
    """)
    command = [binary, "serve", "--config", str(config)]
    if days_ahead:
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        command = ["env", f"LD_PRELOAD={library}", f"FAKETIME=+{days_ahead}d", "DONT_FAKE_MONOTONIC=1", *command]
    with running("deltafeed", command, folder, port, tls_port) as server:
        yield replace(server, admin_port=admin_port)


@contextmanager
def nginx(folder: Path, origin: Server, fresh_for: str = "1h") -> Iterator[Server]:
    """A cache in front of an inner hop that compresses, so that it keeps the compressed bytes."""
    port, tls_port, inner = free_port(), free_port(), free_port()
    temporary = "".join(f"{kind}_temp_path tmp;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    config = folder / "nginx.conf"
    config.write_text(rf"""
        {"user root;" if os.getuid() == 0 else ""} daemon off; pid nginx.pid;
        worker_processes 1; events {{ worker_connections 4096; }}
        http {{
          access_log off; server_tokens off; sendfile on; tcp_nopush on; keepalive_requests 1000000;
          open_file_cache max=1000; {temporary}
          ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.2 TLSv1.3;
          ssl_session_cache shared:tls:10m;
          proxy_cache_path cache keys_zone=feeds:1m max_size=256m inactive=7d use_temp_path=off;
          map $http_accept_encoding $enc {{ default ""; ~\bgzip\b gzip; }}
          map $http_cookie $private {{ default ""; ~(wordpress_logged_in|wp-postpass|comment_author|visitor) 1; }}
          upstream origin {{ server 127.0.0.1:{origin.port}; keepalive 64; keepalive_requests 1000000; }}
          upstream squeeze {{ server 127.0.0.1:{inner}; keepalive 8; }}
          proxy_http_version 1.1; proxy_cache_valid 200 {fresh_for}; proxy_cache_revalidate on; proxy_cache_lock on;
          proxy_cache_bypass $private $http_authorization; proxy_no_cache $private $http_authorization;
          proxy_set_header Host $http_host; proxy_set_header Connection ""; proxy_set_header Accept-Encoding $enc;
          proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
          server {{
            listen 127.0.0.1:{port} backlog=4096; listen 127.0.0.1:{tls_port} ssl backlog=4096;
            location /feed/ {{
              proxy_pass http://squeeze; proxy_cache feeds; proxy_cache_key $host$request_uri|$enc;
              proxy_ignore_headers Vary; if_modified_since before;
            }}
            location / {{ proxy_pass http://origin; }}
          }}
          server {{
            listen 127.0.0.1:{inner};
            gzip on; gzip_comp_level 9; gzip_vary on; gzip_proxied any; gzip_types application/rss+xml;
            location / {{ proxy_pass http://origin; }}
          }}
        }}""")
    with running(
        "nginx", ["nginx", "-p", f"{folder}/", "-c", str(config), "-e", "stderr"], folder, port, tls_port
    ) as it:
        yield it


@contextmanager
def varnish(folder: Path, origin: Server) -> Iterator[Server]:
    port, config = free_port(), folder / "default.vcl"
    config.write_text(f"""vcl 4.1;
        backend default {{ .host = "127.0.0.1"; .port = "{origin.port}"; }}
        sub vcl_recv {{ if (req.url !~ "^/feed/") {{ return (pass); }} }}
        sub vcl_backend_response {{
          if (!bereq.uncacheable) {{ set beresp.do_gzip = true; set beresp.do_stream = false; set beresp.ttl = 1h; }}
        }}
        sub vcl_deliver {{ unset resp.http.Via; unset resp.http.X-Varnish; }}""")
    command = ["varnishd", "-F", "-j", "none", "-T", "none", "-n", str(folder / "varnish"), "-f", str(config)]
    command += ["-a", f"127.0.0.1:{port}", "-s", "malloc,64m"]
    tuning = "thread_pools=1 thread_pool_min=40 thread_pool_max=100 gzip_level=9 vsl_space=1M listen_depth=4096"
    with running("Varnish", command + [f"-p{setting}" for setting in tuning.split()], folder, port) as server:
        yield server
