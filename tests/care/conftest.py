import pytest

from tests.support.store_servers import toml


@pytest.fixture
def tape(xrootd):
    """Its settings."""
    return xrootd.settings()


@pytest.fixture
def tiered(open_archive, tape):
    """Opens an archive with a cache in the home, and tape. Keys other than these are the policy's."""

    def tiered(disk=(), stores=(), wrap_store=None, **policy):
        disk = {"kind": "directory", "path": "store", **dict(disk)}
        policy = {"cache": ["disk"], "poll_seconds": 0.05} | policy
        settings = toml(disk=disk, tape=tape, **dict(stores), policy=policy, packs={"max_entries": 5})
        return open_archive(settings, wrap_store)

    return tiered


@pytest.fixture
def on_tape_only(tiered, xrootd, tape, tree):
    """An archive whose holding "tree" is offline."""

    def on_tape_only(**options):
        archive = tiered(**options)
        archive.put(tree)
        archive.migrate()
        assert archive.evict(everything=True).state == "done"
        xrootd.take_offline(tape)
        return archive

    return on_tape_only
