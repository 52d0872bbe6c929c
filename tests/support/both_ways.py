"""Fixtures that run a test once on a home and once through a server."""

import pytest

from longhold import connect
from tests.support.commands import Commands

_ROLES = ("web", "index", "transfer-put", "transfer-get")


@pytest.fixture(params=["home", "server"])
def start_either(request, site, monkeypatch, closer):
    """Return a function that opens the archive. It also sets the environment, for commands and fsspec."""

    def start(wrap_store=None, more_roles=(), **settings):
        if request.param == "home":
            monkeypatch.setenv("LONGHOLD_HOME", str(site.home))
            return site.open(wrap_store, **settings).archive
        token = (
            site.start([*_ROLES, *more_roles], wrap_store=wrap_store, **settings)
            .account("ada", "admin")
            .token
        )
        monkeypatch.setenv("LONGHOLD_URL", site.url)
        monkeypatch.setenv("LONGHOLD_TOKEN", token)
        monkeypatch.setattr("longhold.client.connection.DELAYS", (0,) * 4)
        return closer.enter_context(connect())

    return start


@pytest.fixture
def either(start_either):
    return start_either()


@pytest.fixture
def run():
    """Return a runner of commands on the archive that the environment names."""
    return Commands(None)
