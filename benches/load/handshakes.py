"""Which TLS handshakes a load really makes with a server, as seen from a relay between them."""

import select
import socket
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from . import wrk
from .servers import Server

# These numbers are from RFC 8446 §4.2 and §4.2.7.
PRE_SHARED_KEY, KEY_SHARE = 41, 51
X25519 = b"\x00\x1d"
X25519_KEY_SIZE = 32


def _extensions(server_hello: bytes) -> dict[int, bytes]:
    """Takes the record of a ServerHello (RFC 8446 §4.1.3)."""
    session_id = 5 + 4 + 2 + 32
    at = session_id + 1 + server_hello[session_id] + 2 + 1 + 2
    end, found = 5 + int.from_bytes(server_hello[3:5]), {}
    while at < end:
        kind, length = struct.unpack_from(">HH", server_hello, at)
        found[kind] = server_hello[at + 4 : at + 4 + length]
        at += 4 + length
    return found


def _relay(client: socket.socket, port: int) -> bytes:
    """Carries one connection, and returns what the server sent."""
    sent = b""
    with client, socket.create_connection(("127.0.0.1", port)) as server:
        try:
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                (client if source is server else server).sendall(data)
                sent += data if source is server else b""
        except ConnectionError:
            pass
    return sent


def require_x25519(server: Server, load: wrk.Load, run: Callable[[Server, wrk.Load, int], wrk.Round]) -> None:
    """Stops the benchmark unless every handshake is of TLS 1.3 with X25519, in one round trip, and resumed as is meant."""
    hellos = []
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        relayed = replace(server, tls_port=listener.getsockname()[1])
        running = pool.submit(run, relayed, replace(load, connections=1), 1)
        while not running.done():
            if select.select([listener], [], [], 0.1)[0] and (sent := _relay(listener.accept()[0], server.tls_port)):
                hellos.append(_extensions(sent))
        running.result()
    # A HelloRetryRequest names a group too, but has no key.
    shares = {(hello.get(KEY_SHARE, b"")[:2], len(hello.get(KEY_SHARE, b"")) - 4) for hello in hellos}
    resumed = sum(PRE_SHARED_KEY in hello for hello in hellos)
    is_as_meant = resumed > 0.9 * len(hellos) if load.resumes else not resumed
    if len(hellos) < 2 or shares != {(X25519, X25519_KEY_SIZE)} or not is_as_meant:
        raise SystemExit(f"of {len(hellos)} handshakes, {server.name} resumed {resumed}; its key shares were {shares}")
