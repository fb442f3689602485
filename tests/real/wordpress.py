"""A throw-away WordPress from wordpress.sh, and Debian's Apache to serve it as a host would."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from webservers import APACHE_MODULES, apache, apache_modules, free_port
from wire import Answer, Client


class WordPress:
    """PHP's own server has it at `origin`."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.www = Path(folder) / "www"
        self.port = free_port()
        self.origin = f"http://127.0.0.1:{self.port}"

    def run(self, *arguments: str) -> str:
        command = [str(Path(__file__).with_name("wordpress.sh")), self.folder, *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def call(self, function: str, argument: object) -> int:
        code = f"$result = {function}(json_decode($argv[1], true)); echo $result->ID ?? (int) $result;"
        result = int(self.run("eval", code, json.dumps(argument)))
        assert result, function
        return result

    def publish(self, title: str, **fields: str) -> int:
        post = {"post_title": title, "post_content": "High water at noon.", "post_status": "publish", **fields}
        return self.call("wp_insert_post", post)

    def update(self, post: int, **fields: str) -> None:
        self.call("wp_update_post", {"ID": post, **fields})

    def configure(self, php: str) -> None:
        """Sets the lines that wp-config.php has besides its own."""
        (self.www / "more-config.php").write_text(f"<?php\n{php}")

    @contextmanager
    def started(self, url: str) -> Iterator[None]:
        """Installs it with `url` as its public address."""
        try:
            self.run("start", str(self.port), url)
            # So that tests can date their posts after the sample, and still in the past.
            self.update(1, post_date="2020-01-01 12:00:00", post_date_gmt="2020-01-01 12:00:00")
            yield
        finally:
            self.run("stop")

    @contextmanager
    def under_apache(self, folder: Path, logs: dict[int, Path]) -> Iterator[None]:
        """Serves it with Debian's settings for PHP and compression, on each port of `logs`."""
        if os.getuid() == 0:
            os.chmod(self.folder, 0o755)
            subprocess.run(["chown", "-R", "www-data", self.www / "wp-content"], check=True)
        php = next(APACHE_MODULES.glob("libphp*.so"))
        config = apache_modules("dir", "mime", "filter", "deflate") + f"LoadModule php_module {php}\n"
        for module in ("dir", "mime", "deflate", php.stem.removeprefix("lib")):
            config += f"Include /etc/apache2/mods-available/{module}.conf\n"
        config += f"DocumentRoot {self.www}\nFallbackResource /index.php\n"
        for port, log in logs.items():
            config += f"Listen 127.0.0.1:{port}\n<VirtualHost *:{port}>\n"
            config += f'CustomLog {log} "%>s %B %r"\n</VirtualHost>\n'
        with apache(folder, next(iter(logs)), config, "prefork"):
            yield


def short_folder() -> tempfile.TemporaryDirectory[str]:
    """pytest's own folders can be too long for a socket's path."""
    return tempfile.TemporaryDirectory(prefix="wp", dir="/tmp")


class Author:
    """The administrator's browser."""

    def __init__(self, client: Client) -> None:
        self.client = client
        client.jar = {}

    def log_in(self) -> Answer:
        self.client.get("/wp-login.php")
        answer = self.client.submit("/wp-login.php", {"log": "admin", "pwd": "admin", "testcookie": "1"})
        self.nonce = self.client.get("/wp-admin/admin-ajax.php?action=rest-nonce").text
        return answer

    def send(self, method: str, route: str, body: bytes, headers: dict[str, str]) -> Answer:
        """Calls the REST API, through which the editor saves."""
        return self.client.ask(method, f"/wp-json/wp/v2/{route}", {"X-WP-Nonce": self.nonce, **headers}, body)

    def save(self, route: str, **fields: str) -> Answer:
        return self.send("POST", route, json.dumps(fields).encode(), {"Content-Type": "application/json"})
