"""The alert rules, as promtool reads them. test_hosts_day.py runs them, and the board's queries, in Prometheus."""

import re
import subprocess

from harness import ROOT
from prometheus import DEPLOY, RULES

ALERTS = set(re.findall(r"- alert: (\w+)", RULES))


def test_promtool_finds_no_fault_and_the_rules_pass_their_tests() -> None:
    for command in ["check rules --lint-fatal alerts.yml", "test rules alerts.test.yml"]:
        subprocess.run(["promtool", *command.split()], cwd=DEPLOY, check=True)


def test_each_alert_fires_in_a_test_and_has_advice_in_the_manual() -> None:
    tests = (DEPLOY / "alerts.test.yml").read_text()
    assert set(re.findall(r"- alertname: (\w+)\n +eval_time: \w+\n +exp_alerts", tests)) == ALERTS
    assert set(re.findall(r"`(Deltafeed[A-Z]\w+)`", (ROOT / "docs" / "alerts.md").read_text())) == ALERTS
