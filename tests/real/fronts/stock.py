"""Servers in front as they come, or as people commonly set them up. Each is a file in this folder.

In a file, FRONT is the port to listen on and BACK the upstream's. The `plain` ones don't cache.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from webservers import NGINX, apache, caddy, haproxy, nginx, squid, traefik, varnish

# Takes a folder, the port to listen on, and the upstream's port.
Front = Callable[[Path, int, int], AbstractContextManager[None]]
# Takes a folder, the port to listen on, and a configuration.
Server = Callable[[Path, int, str], AbstractContextManager[None]]

SERVERS: dict[str, dict[str, Server]] = {
    ".apache": {"": apache},
    ".caddy": {"": caddy},
    ".haproxy": {"": haproxy},
    ".nginx": {f"-{version}": partial(nginx, version=version) for version in NGINX},
    ".squid": {"": squid},
    ".traefik": {"": traefik},
    ".varnish": {"": varnish},
}


def start(file: Path, server: Server, folder: Path, port: int, back: int) -> AbstractContextManager[None]:
    return server(folder, port, file.read_text().replace("FRONT", str(port)).replace("BACK", str(back)))


def named(pattern: str) -> dict[str, Front]:
    return {
        file.name + version: partial(start, file, server)
        for file in sorted(Path(__file__).parent.glob(pattern))
        for version, server in SERVERS[file.suffix].items()
    }


PLAIN = named("plain*")
CACHES = named("cache*")
# The current nginx speaks HTTP/1.1 and adds no header, so only `trusted_proxies` tells it from a reader.
UNSEEN = {"plain.nginx-current", "cache.nginx-current"}
