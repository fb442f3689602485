"""A disk that can be filled."""

import errno
import resource
import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness import Proxy


class Disk:
    """A small tmpfs. Where we may not mount one, a limit on the size of the proxy's files stands in."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        folder.mkdir()
        self.folder, self.ballast = folder, folder / "ballast"
        mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder]
        self.is_mounted = subprocess.run(mount, check=False, capture_output=True).returncode == 0
        self.kind = "tmpfs" if self.is_mounted else "RLIMIT_FSIZE"
        # With the signal ignored, a write past the limit fails as on a full disk.
        self.wrapper = [] if self.is_mounted else ["env", "--ignore-signal=XFSZ"]
        if self.is_mounted:
            stack.callback(subprocess.run, ["umount", folder], check=True)

    def fill(self, node: Proxy) -> None:
        if not self.is_mounted:
            _limit_files(node, 0)
            return
        try:
            with self.ballast.open("ab", buffering=0) as ballast:
                while True:
                    ballast.write(bytes(1 << 16))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    def free(self, node: Proxy) -> None:
        if self.is_mounted:
            self.ballast.unlink()
        else:
            _limit_files(node, resource.RLIM_INFINITY)


def _limit_files(node: Proxy, size: int) -> None:
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
