import gc
import os
import signal
import subprocess
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from longhold import Archive  # noqa: E402
from longhold.config.variables import KOALA  # noqa: E402
from longhold.util import clock  # noqa: E402
from tests.support import shared_cache, trees  # noqa: E402, F401
from tests.support.backends import ThroughWorkers, is_cluster  # noqa: E402
from tests.support.clamd import ClamdServer  # noqa: E402
from tests.support.commands import Commands  # noqa: E402
from tests.support.store_servers import toml  # noqa: E402
from tests.support.workers import Workers  # noqa: E402

pytest_plugins = [
    f"tests.support.{name}"
    for name in ("backends", "both_ways", "browser", "crash_seed", "mail", "stores", "web")
]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the tests that would be skipped")
    parser.addoption("--every-crash", action="store_true", help="cut each job short at every operation")
    parser.addoption("--crash-seed", help="the text that chooses the crash points (default: the commit hash)")
    parser.addoption("--soak-kills", type=int, default=12, help="processes that the soak kills")
    parser.addoption("--soak-jobs", type=int, default=0, help="the soak goes on until so many jobs are done")
    parser.addoption("--soak-users", type=int, default=3, help="users who work during the soak")
    parser.addoption("--soak-seed", type=int, default=1, help="for the soak's choices")
    parser.addoption("--parser-rounds", type=int, default=1, help="so many times the inputs for each parser")
    parser.addoption("--model-seeds", default="0-7", help="the model test's seed, or a range such as 0-99")
    parser.addoption("--model-steps", type=int, default=20, help="the length of each seed's sequence")
    parser.addoption("--model-shorten", action="store_true", help="shorten the model's failing sequences")


def pytest_collection_finish():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell ignores it for a background job.
    gc.freeze()  # Imported modules live for the whole run, so the garbage collector can skip them.


def pytest_terminal_summary(terminalreporter):
    passed = (dict(report.user_properties) for report in terminalreporter.stats.get("passed", ()))
    if lengths := [found["model_steps"] for found in passed if "model_steps" in found]:
        terminalreporter.write_line(
            f"The model test passed {sum(lengths):,} steps of {len(lengths):,} seeds."
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"may not be skipped: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path):
    """Hide the settings and the default home of the user who runs the tests."""
    for name in [name for name in os.environ if name.startswith("LONGHOLD_") or name in KOALA]:
        monkeypatch.delenv(name)
    for kind in ("DATA", "CONFIG", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / f"user-{kind.lower()}"))
    monkeypatch.setenv("LONGHOLD_JOBS_RETRY_DELAYS", "0")
    monkeypatch.setenv("LONGHOLD_DEPOSIT_QUIET_SECONDS", "0")
    monkeypatch.setenv("LONGHOLD_DEPOSIT_INTERVAL_SECONDS", "0.05")
    monkeypatch.setenv("LONGHOLD_DEPOSIT_HOLD_SECONDS", "0.05")
    monkeypatch.setenv("LONGHOLD_DEPOSIT_IDENTIFY", "false")  # It is slow to start, and has tests of its own.
    monkeypatch.setenv("LONGHOLD_STATS_INTERVAL_SECONDS", "0.1")
    # Raise no alert, however full this machine's disk is.
    monkeypatch.setenv("LONGHOLD_ALERTS_STORE_FILL", "1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def tree(tmp_path):
    return trees.build(tmp_path / "tree", trees.SAMPLE)


@pytest.fixture
def open_archive(home):
    """Return a function that opens the home. It first saves `settings`, if given, as longhold.toml."""
    opened = []

    def open_archive(settings=None, wrap_store=None, home=home):
        if settings is not None:
            home.mkdir(exist_ok=True)
            (home / "longhold.toml").write_text(settings)
        opened.append((ThroughWorkers if is_cluster() else Archive)(home, wrap_store=wrap_store))
        return opened[-1]

    yield open_archive
    for archive in opened:
        archive.close()


@pytest.fixture
def archive(open_archive):
    return open_archive()


@pytest.fixture
def longhold(home):
    commands = Commands(home)
    yield commands
    commands.stop_all()


@pytest.fixture
def as_root():
    if os.geteuid():
        pytest.skip("needs root")


@pytest.fixture
def volume(tmp_path):
    """Return a function that mounts a small RAM disk under the test's folder."""
    mounted = []

    def mount(name, size):
        path = tmp_path / name
        path.mkdir(exist_ok=True)
        options = f"size={size}" + (",remount" if path in mounted else "")
        if subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", path]).returncode:
            pytest.skip("needs the right to mount a RAM disk")
        if path not in mounted:
            mounted.append(path)
        return path

    yield mount
    for path in filter(os.path.ismount, mounted):
        subprocess.run(["umount", "--lazy", path], check=True)


@pytest.fixture
def corpora():
    """Return the folder of public packages, samples and schemas.

    The project may not distribute them, so they lie beside the checkout.
    """
    folder = Path(__file__).parents[2] / "shared" / "corpora"
    if not folder.is_dir():
        pytest.skip(f"needs the public corpora in {folder}")
    return folder


@pytest.fixture
def clamd(tmp_path):
    server = ClamdServer(tmp_path / "clamd")
    yield server
    server.stop()


@pytest.fixture
def workers(tmp_path, home):
    """Yield a manager of worker processes. The home's longhold.toml must contain `SHARED_PLACES`."""
    with closing(Workers(tmp_path / "workers", home / "longhold.toml")) as workers:
        yield workers


@pytest.fixture
def tape(xrootd):
    """Return the settings of a new tape store."""
    return xrootd.settings()


@pytest.fixture
def tiered(open_archive, tape):
    """Return a function that opens an archive with a disk cache and tape. Extra options go to the policy."""

    def tiered(disk=(), stores=(), wrap_store=None, **policy):
        disk = {"kind": "directory", "path": "store", **dict(disk)}
        policy = {"cache": ["disk"], "poll_seconds": 0.05} | policy
        settings = toml(disk=disk, tape=tape, **dict(stores), policy=policy, packs={"max_entries": 5})
        return open_archive(settings, wrap_store)

    return tiered


@pytest.fixture
def on_tape_only(tiered, xrootd, tape, tree):
    """Return a function that opens an archive in which the holding "tree" is offline on tape."""

    def on_tape_only(**options):
        archive = tiered(**options)
        archive.put(tree)
        archive.migrate()
        assert archive.evict(everything=True).state == "done"
        xrootd.take_offline(tape)
        return archive

    return on_tape_only


@pytest.fixture
def later(monkeypatch):
    """Return a function that puts the archive's clock forward."""

    class Clock(clock.datetime):
        ahead = timedelta()

        @classmethod
        def now(cls, zone):
            return real.now(zone) + cls.ahead

    def later(**span):
        Clock.ahead += timedelta(**span)

    real = clock.datetime
    monkeypatch.setattr(clock, "datetime", Clock)
    return later
