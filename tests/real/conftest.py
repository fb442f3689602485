"""What lets pytest-xdist run the files side by side, and the fixtures that several files use."""

from collections.abc import Iterator
from contextlib import nullcontext

import pytest
from chromium import browser, forgiven, page  # noqa: F401
from namespace import loopback_only


@pytest.fixture(scope="session", autouse=True)
def own_ports(worker_id: str) -> Iterator[None]:
    """A port that a test has found free stays so, since no other worker shares its network."""
    with nullcontext() if worker_id == "master" else loopback_only():
        yield


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "alone: needs the machine to itself, so tests/real/run starts it after the others"
    )
    # Marionette's driver imports it.
    config.addinivalue_line("filterwarnings", "ignore:'telnetlib' is deprecated:DeprecationWarning")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """The longest file starts first."""
    items.sort(key=lambda item: item.path.name != "test_faults.py")
