"""A real Prometheus with the files in deploy/prometheus, which differ only in the port and in scraping every second."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness import ROOT
from manual import replaced
from webservers import free_port, listening, running
from wire import Client

DEPLOY = ROOT / "deploy" / "prometheus"
BOARD = json.loads((ROOT / "deploy" / "grafana" / "deltafeed.json").read_text())
RULES = (DEPLOY / "alerts.yml").read_text()
# What Grafana puts in with "All" chosen.
VARIABLES = {"$instance": ".*", "$upstream": ".*", "$__rate_interval": "1m", "$__range": "10m"}


def board_queries() -> list[str]:
    queries = [target["expr"] for panel in BOARD["panels"] for target in panel["targets"]]
    for variable in BOARD["templating"]["list"]:
        if labels := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            queries.append(f"count by ({labels[2]}) ({labels[1]}) unless on ({labels[2]}) vector(0)")
    return [re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query) for query in queries]


class Prometheus:
    def __init__(self, port: int) -> None:
        self.client = Client(port)

    def api(self, route: str, **parameters: str) -> dict[str, Any]:
        answer = self.client.get(f"/api/v1/{route}?{urlencode(parameters)}")
        assert answer.status == 200, answer.text
        return json.loads(answer.text)["data"]

    def values(self, query: str) -> list[float]:
        return [float(series["value"][1]) for series in self.api("query", query=query)["result"]]

    def names(self, prefix: str) -> set[str]:
        return {
            series["metric"]["__name__"] for series in self.api("query", query=f'{{__name__=~"{prefix}.*"}}')["result"]
        }

    def alerts(self, state: str | None = None) -> list[dict[str, str]]:
        """The labels and annotations of those that are pending or firing."""
        alerts = self.api("alerts")["alerts"]
        return [alert["labels"] | alert["annotations"] for alert in alerts if state in (None, alert["state"])]


@contextmanager
def prometheus(folder: Path, admin_port: int, token: str) -> Iterator[Prometheus]:
    shutil.copytree(DEPLOY, folder)
    config, port = folder / "prometheus.yml", free_port()
    config.write_text(replaced(config.read_text(), {":8081": f":{admin_port}", "15s": "1s"}))
    (folder / "admin-token").write_text(f"{token}\n")
    arguments = [f"--config.file={config}", f"--storage.tsdb.path={folder / 'data'}"]
    arguments.append(f"--web.listen-address=127.0.0.1:{port}")

    def is_ready(port: int) -> bool:
        return listening(port) and Client(port).get("/-/ready").status == 200

    with running("prometheus", arguments, port, folder / "prometheus.log", is_ready):
        yield Prometheus(port)
