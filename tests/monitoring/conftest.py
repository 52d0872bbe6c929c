from contextlib import contextmanager

import pytest

from longhold.monitoring.health_cycle import HealthCycle


@pytest.fixture
def away(home):
    """Return a context manager that makes a store's folder disappear, as if its volume were unmounted."""

    @contextmanager
    def away(name="store"):
        (home / name).rename(home / "away")
        yield
        (home / "away").rename(home / name)

    return away


@pytest.fixture
def watch():
    """Return a function that runs health cycles, sends the email, and returns the names of the alerts.

    Each archive keeps its `HealthCycle` from call to call.
    """
    watches = {}

    def watch(archive, cycles=1):
        for _ in range(cycles):
            watches.setdefault(archive, HealthCycle(archive._app.monitor)).cycle()
        archive.run([], once=True)
        return [alert.name for alert in archive.overview().alerts]

    return watch
