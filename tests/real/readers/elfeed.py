"""elfeed, in an Emacs that stays up between polls."""

import json
import subprocess
from pathlib import Path

from readers.drivers import Items, Reader


class Elfeed(Reader):
    def subscribe(self) -> None:
        self.stored: Items = []
        # With no init file, nothing asks a package archive. Emacs ends when its input does.
        command = ["emacs", "--batch", "--no-site-file", "--load", str(Path(__file__).with_name("elfeed.el"))]
        self.emacs = subprocess.Popen(
            command, env=self.environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def poll(self) -> None:
        assert self.emacs.stdin and self.emacs.stdout
        print(self.url, file=self.emacs.stdin, flush=True)
        self.stored = sorted((guid, text) for guid, text in json.loads(self.emacs.stdout.readline()))

    def items(self) -> Items:
        return self.stored

    def close(self) -> None:
        self.emacs.kill()
        self.emacs.communicate()
