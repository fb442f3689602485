"""A Valkey Cluster on loopback: three primaries, each with a replica."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness import ROOT

from .world import free_port, wait_for

PROGRAMS = ROOT / "target" / "conda" / "bin"


def ask(port: int, *command: str) -> str:
    line = [PROGRAMS / "valkey-cli", "-h", "127.0.0.1", "-p", str(port), *command]
    return subprocess.run(line, check=False, capture_output=True, text=True, timeout=90).stdout


class Cluster:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder = folder
        self.servers: dict[int, subprocess.Popen[bytes]] = {}
        self.buses: dict[int, int] = {}
        stack.callback(lambda: [self.kill(port) for port in list(self.servers)])
        for _ in range(6):
            port = free_port()
            self.buses[port] = free_port()
            self.start(port)
        addresses = [f"127.0.0.1:{port}" for port in self.servers]
        said = ask(port, "--cluster", "create", *addresses, "--cluster-replicas", "1", "--cluster-yes")
        assert "All 16384 slots covered" in said, said
        self.urls = [f"redis://{address}" for address in addresses]
        self.wait_until_whole()

    def start(self, port: int) -> None:
        folder = self.folder / f"valkey-{port}"
        folder.mkdir(exist_ok=True)
        settings = {
            "bind": "127.0.0.1",
            "port": port,
            "cluster-enabled": "yes",
            "cluster-port": self.buses[port],
            "cluster-node-timeout": 3000,
            "repl-diskless-sync-delay": 0,
            "save": "",
            "logfile": "valkey.log",
        }
        options = [part for name, value in settings.items() for part in (f"--{name}", str(value))]
        self.servers[port] = subprocess.Popen([PROGRAMS / "valkey-server", *options], cwd=folder)
        wait_for("Valkey to start", lambda: "PONG" in ask(port, "ping"))

    def kill(self, port: int) -> None:
        server = self.servers.pop(port)
        server.kill()
        server.wait()

    def primaries(self) -> list[int]:
        return [port for port in self.servers if "role:master" in ask(port, "info", "replication")]

    def busiest_primary(self) -> int:
        return max(self.primaries(), key=lambda port: int(ask(port, "dbsize")))

    def is_up(self) -> bool:
        is_agreed = all("cluster_state:ok" in ask(port, "cluster", "info") for port in self.servers)
        return is_agreed and len(self.primaries()) == 3

    def wait_until_whole(self) -> None:
        def replicas() -> int:
            return sum("master_link_status:up" in ask(port, "info", "replication") for port in self.servers)

        wait_for("three primaries with replicas", lambda: self.is_up() and replicas() == 3)
