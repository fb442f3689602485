"""A network namespace that has only a loopback interface. Making one takes root."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

CLONE_NEWNET = 0x40000000
# Python has os.unshare and os.setns only from 3.12.
LIBC = ctypes.CDLL(None, use_errno=True)


@contextmanager
def loopback_only() -> Iterator[None]:
    """Moves this thread there, and with it the threads and programs that it starts meanwhile."""
    with open("/proc/thread-self/ns/net") as outside:
        _check(LIBC.unshare(CLONE_NEWNET))
        try:
            subprocess.run(["/bin/ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            _check(LIBC.setns(outside.fileno(), CLONE_NEWNET))


def _check(result: int) -> None:
    if result != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{os.strerror(code)}: a network namespace takes root")
