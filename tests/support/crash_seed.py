"""Choose the crash points of a test run from a seed, so that each commit tests other points."""

import hashlib
import random
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

_OPERATIONS_PER_POINT = 80
_SEED = pytest.StashKey[str]()


def default_seed(checkout):
    """Return the commit's hash. A copy without git gets a hash of its source code."""
    with suppress(OSError, subprocess.CalledProcessError):
        # With --git-dir, git neither looks in the folders above nor minds who owns the checkout.
        command = ["git", "--git-dir", checkout / ".git", "rev-parse", "--short=12", "HEAD"]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
    sources = sorted((checkout / "src").rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def sample(seed, test, operations):
    """Return the numbers of a few of the operations. The first operation has the number 1."""
    size = -(-len(operations) // _OPERATIONS_PER_POINT)
    return sorted(random.Random(f"{seed} {test}").sample(range(1, len(operations) + 1), size))


def seed_of(config):
    return config.stash[_SEED]


def pytest_collection_modifyitems(config, items):
    """Keep half of the ways to crash for each scenario, unless every crash point is wanted."""

    def is_chosen(item):
        if not (mark := item.get_closest_marker("some_ways")):
            return True
        chosen = item.callspec.params
        return chosen["how"] in random.Random(f"{config.stash[_SEED]} {chosen['scenario'].__name__}").sample(
            mark.args, len(mark.args) // 2
        )

    if not config.getoption("--every-crash"):
        items[:] = filter(is_chosen, items)


def pytest_configure(config):
    config.addinivalue_line("markers", "some_ways: the seed chooses half of these ways to crash")
    from_controller = getattr(config, "workerinput", {}).get("crash_seed")
    given = from_controller or config.getoption("--crash-seed")
    config.stash[_SEED] = given or default_seed(Path(__file__).parents[2])


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    """All xdist workers get the controller's seed, even if someone commits while they start."""
    node.workerinput["crash_seed"] = node.config.stash[_SEED]


def pytest_terminal_summary(terminalreporter, config):
    points = Counter()
    for report in (*terminalreporter.stats.get("passed", ()), *terminalreporter.stats.get("failed", ())):
        if "crash_points" in (found := dict(report.user_properties)):
            points[report.nodeid.rpartition("[")[2].rstrip("]")] = found["crash_points"]
    if points and config.getoption("--every-crash"):
        terminalreporter.write_line(f"{points.total():,} crash points: {dict(sorted(points.items()))}")
    elif points:
        arguments = f"--crash-seed {config.stash[_SEED]} tests/hazards/test_crashes.py"
        terminalreporter.write_line(f'To repeat this choice of crash points: make test ARGS="{arguments}"')


@pytest.fixture
def choose_crash_points(request, record_property):
    """Return a function that takes a job's operations, and returns the numbers of those to crash at."""

    def choose(operations):
        points = range(1, len(operations) + 1)
        if not request.config.getoption("--every-crash"):
            points = sample(request.config.stash[_SEED], request.node.name, operations)
        record_property("crash_points", len(points))
        return points

    return choose
