"""nginx and Varnish on loopback, each in a folder of its own."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(program: str, arguments: list[str], port: int, log: Path) -> Iterator[None]:
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    assert path, f"{program} is not installed"
    with log.open("w") as output:
        process = subprocess.Popen([path, *arguments], stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 60
        while not listening(port):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def nginx(folder: Path, port: int, http: str) -> Iterator[None]:
    """Runs `http` as the body of the http block."""
    temporary = "".join(f"{kind}_temp_path tmp;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    # Under root the workers would run as nobody, who cannot enter pytest's folders.
    user = "user root;" if os.getuid() == 0 else ""
    config = folder / "nginx.conf"
    config.write_text(f"{user} daemon off; pid nginx.pid; events {{}} http {{ access_log off; {temporary}\n{http}\n}}")
    with running("nginx", ["-p", f"{folder}/", "-c", str(config), "-e", "stderr"], port, folder / "nginx.log"):
        yield


@contextmanager
def varnish(folder: Path, port: int, vcl: str) -> Iterator[None]:
    config = folder / "default.vcl"
    config.write_text(vcl)
    arguments = ["-F", "-j", "none", "-T", "none", "-n", str(folder / "varnish"), "-f", str(config)]
    arguments += ["-a", f"127.0.0.1:{port}", "-s", "malloc,16m", "-p", "vsl_space=1M"]
    with running("varnishd", arguments, port, folder / "varnish.log"):
        yield
