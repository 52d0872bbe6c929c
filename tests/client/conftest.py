import pytest

from tests.support.proxy import Proxy


@pytest.fixture
def ada(site):
    """Return an admin's account on a server that has no roots, and so cannot touch the client's files."""
    return site.start(files__roots=[], packs__max_entries=10, logging__level="warning").account(
        "ada", "admin"
    )


@pytest.fixture
def remote(ada, remote_for):
    return remote_for(ada)


@pytest.fixture
def proxy(site, closer):
    closer.callback((proxy := Proxy(site.port)).close)
    return proxy
