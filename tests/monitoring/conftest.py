from contextlib import contextmanager

import pytest

from longhold.monitoring.health_cycle import HealthCycle


@pytest.fixture
def away(home):
    """While the block runs, the store's volume is not there."""

    @contextmanager
    def away(name="store"):
        (home / name).rename(home / "away")
        yield
        (home / "away").rename(home / name)

    return away


@pytest.fixture
def watch():
    """Runs cycles of the `stats` role, each time of the same one, and sends the mail."""
    watches = {}

    def watch(archive, cycles=1):
        for _ in range(cycles):
            watches.setdefault(archive, HealthCycle(archive._app.monitor)).cycle()
        archive.run([], once=True)
        return [alert.name for alert in archive.overview().alerts]

    return watch
