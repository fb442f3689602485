"""The files in deploy/, as systemd reads them."""

import subprocess
from pathlib import Path

from harness import BINARY

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_the_units_are_valid_and_the_service_is_confined(tmp_path: Path) -> None:
    units = [tmp_path / "deltafeed.service", tmp_path / "deltafeed.socket"]
    for unit in units:
        unit.write_text((DEPLOY / unit.name).read_text().replace("/usr/local/bin/deltafeed", str(BINARY)))
    verified = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", *units], capture_output=True, text=True, check=False
    )
    assert (verified.returncode, verified.stderr) == (0, "")
    # systemd's scale of exposure runs from 0 to 100.
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=20", units[0]], check=True)
