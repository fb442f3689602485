"""A disk whose reads hang, for one process: a preloaded library holds up each `pread` of the store's files."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SOURCE = """
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_store(int file) {
  char link[32], path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  return readlink(link, path, sizeof path - 1) > 0 && strncmp(path, STORE, strlen(STORE)) == 0;
}

ssize_t pread64(int file, void *buffer, size_t length, off64_t offset) {
  if (access(FLAG, F_OK) == 0 && is_store(file)) {
    /* A byte in the flag shows that a read was held up. */
    int flag = open(FLAG, O_WRONLY | O_APPEND);
    if (flag >= 0) write(flag, ".", 1), close(flag);
    while (access(FLAG, F_OK) == 0) usleep(10000);
  }
  return syscall(SYS_pread64, file, buffer, length, offset);
}

ssize_t pread(int file, void *buffer, size_t length, off_t offset) { return pread64(file, buffer, length, offset); }
"""


class HungDisk:
    def __init__(self, store: Path) -> None:
        self.flag, library = store.with_name("hung"), store.with_name("hung.so")
        names = [f"-DSTORE={json.dumps(str(store.resolve()))}", f"-DFLAG={json.dumps(str(self.flag))}"]
        command = ["cc", "-shared", "-fPIC", "-w", *names, "-o", str(library), "-x", "c", "-"]
        subprocess.run(command, input=SOURCE, text=True, check=True)
        self.wrapper = ["env", f"LD_PRELOAD={library}"]

    @contextmanager
    def hanging(self) -> Iterator[None]:
        self.flag.touch()
        try:
            yield
            if not self.flag.stat().st_size:
                raise RuntimeError("no read of the store was held up")
        finally:
            self.flag.unlink()
