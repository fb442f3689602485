"""Web servers and proxies on loopback, each in a folder of its own, and with its calls home turned off."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

CONDA = Path(__file__).resolve().parents[2] / "target" / "fronts"
# Debian's nginx speaks HTTP/1.0 to its upstream unless told otherwise, and the current one HTTP/1.1.
NGINX = {"debian": "nginx", "current": str(CONDA / "sbin" / "nginx")}
APACHE_MODULES = Path("/usr/lib/apache2/modules")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def certificate(folder: Path) -> Path:
    """Makes blog.pem and blog.key, for blog.example and 127.0.0.1."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout blog.key -out blog.pem"
    command += " -subj /CN=blog.example -addext subjectAltName=DNS:blog.example,IP:127.0.0.1"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "blog.pem"


@contextmanager
def running(
    program: str, arguments: list[str], port: int, log: Path, ready: Callable[[int], bool] = listening
) -> Iterator[None]:
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    assert path, f"{program} is not installed: run tests/real/install"
    # A bare environment keeps the user's own settings and proxies out.
    env = {"HOME": str(log.parent), "PATH": os.environ["PATH"]}
    with log.open("w") as output:
        # Apache signals its whole process group when it stops.
        process = subprocess.Popen([path, *arguments], stdout=output, stderr=output, env=env, process_group=0)
    try:
        deadline = time.monotonic() + 60
        while not ready(port):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def nginx(folder: Path, port: int, http: str, version: str = "debian") -> Iterator[None]:
    """Runs `http` as the body of the http block."""
    temporary = "".join(f"{kind}_temp_path tmp;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    # Under root the workers would run as nobody, who cannot enter pytest's folders.
    user = "user root;" if os.getuid() == 0 else ""
    config = folder / "nginx.conf"
    config.write_text(f"{user} daemon off; pid nginx.pid; events {{}} http {{ access_log off; {temporary}\n{http}\n}}")
    with running(NGINX[version], ["-p", f"{folder}/", "-c", str(config), "-e", "stderr"], port, folder / "nginx.log"):
        yield


@contextmanager
def varnish(folder: Path, port: int, vcl: str) -> Iterator[None]:
    config = folder / "default.vcl"
    config.write_text(vcl)
    arguments = ["-F", "-j", "none", "-T", "none", "-n", str(folder / "varnish"), "-f", str(config)]
    arguments += ["-a", f"127.0.0.1:{port}", "-s", "malloc,16m", "-p", "vsl_space=1M", "-p", "thread_pool_min=10"]
    with running("varnishd", arguments, port, folder / "varnish.log"):
        yield


@contextmanager
def caddy(folder: Path, port: int, sites: str) -> Iterator[None]:
    options = ["admin off", "auto_https off", "skip_install_trust", "ocsp_stapling off", "persist_config off"]
    config = folder / "Caddyfile"
    config.write_text("\n".join(["{", *options, "default_bind 127.0.0.1", "}", sites]))
    with running(str(CONDA / "bin" / "caddy"), ["run", "--config", str(config)], port, folder / "caddy.log"):
        yield


@contextmanager
def traefik(folder: Path, port: int, routes: str) -> Iterator[None]:
    """Runs `routes` in the file provider. The entry point on `port` is called websecure."""
    provider, ping = folder / "traefik", free_port()
    provider.mkdir()
    (provider / "routes.yml").write_text(routes)
    # Traefik listens before it has read its routes, so this one tells when it has.
    route = "{rule: 'Path(`/ping`)', entryPoints: [ping], service: ping@internal, priority: 1000}"
    (provider / "ping.yml").write_text(f"http: {{routers: {{ping: {route}}}}}")

    def has_routes(port: int) -> bool:
        if not listening(port):
            return False
        connection = HTTPConnection("127.0.0.1", port, timeout=30)
        try:
            connection.request("GET", "/ping")
            return connection.getresponse().status == 200
        finally:
            connection.close()

    arguments = ["--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--ping.manualRouting=true"]
    arguments += [f"--entryPoints.websecure.address=127.0.0.1:{port}", f"--entryPoints.ping.address=127.0.0.1:{ping}"]
    arguments += [f"--providers.file.directory={provider}"]
    with running(str(CONDA / "bin" / "traefik"), arguments, ping, folder / "traefik.log", has_routes):
        yield


@contextmanager
def haproxy(folder: Path, port: int, sections: str) -> Iterator[None]:
    config = folder / "haproxy.cfg"
    config.write_text(f"global\n    maxconn 100\n{sections}")
    with running("haproxy", ["-db", "-f", str(config)], port, folder / "haproxy.log"):
        yield


def apache_modules(*names: str) -> str:
    return "".join(f"LoadModule {name}_module {APACHE_MODULES}/mod_{name}.so\n" for name in names)


@contextmanager
def apache(folder: Path, port: int, directives: str, mpm: str = "event") -> Iterator[None]:
    """`CACHE` in `directives` stands for a folder that the workers may write to."""
    # Apache's workers refuse to run as root, and www-data cannot enter pytest's folders.
    with tempfile.TemporaryDirectory(prefix="apache", dir="/tmp") as cache:
        if os.getuid() == 0:
            shutil.chown(cache, "www-data")
        config = folder / "apache.conf"
        basics = "ServerName front.test\nPidFile apache.pid\nErrorLog /dev/stderr\nUser www-data\nGroup www-data\n"
        config.write_text(basics + apache_modules(f"mpm_{mpm}", "authz_core") + directives.replace("CACHE", cache))
        with running("apache2", ["-d", str(folder), "-f", str(config), "-DFOREGROUND"], port, folder / "apache.log"):
            yield


@contextmanager
def squid(folder: Path, port: int, directives: str) -> Iterator[None]:
    # Squid's own user cannot enter pytest's folders.
    with tempfile.NamedTemporaryFile("w", prefix="hosts", dir="/tmp") as hosts:
        # Squid cannot run without a name server, and would ask it for the site's name if this file did not have that.
        print("127.0.0.1 blog.example", file=hosts, flush=True)
        os.chmod(hosts.name, 0o644)
        lines = [f"hosts_file {hosts.name}", "dns_nameservers 127.0.0.1", "udp_incoming_address 127.0.0.1"]
        lines += ["pinger_enable off", "visible_hostname front.test", "shutdown_lifetime 0 seconds"]
        lines += ["pid_filename none", "access_log none", "cache_log /dev/null", "netdb_filename none"]
        config = folder / "squid.conf"
        config.write_text("\n".join([*lines, directives]))
        # The service's name keeps the shared memory of two Squids apart.
        with running("squid", ["-N", "-d1", "-n", f"test{port}", "-f", str(config)], port, folder / "squid.log"):
            yield
