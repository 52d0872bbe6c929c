"""Fixtures for each kind of store."""

from contextlib import ExitStack, closing

import msgspec
import pytest

from longhold.config.stores import StoreSettings
from longhold.stores import open_store
from tests.support.proxy import Proxy
from tests.support.s3_proxy import S3Proxy
from tests.support.store_servers import Minio, Rclone, Sftp, TsmStandIn, WebDav, XrootdServer, compiled


@pytest.fixture
def minio(service):
    return service(Minio)


@pytest.fixture
def rclone(service):
    return service(Rclone)


@pytest.fixture
def sftp(service):
    return service(Sftp)


@pytest.fixture
def webdav(service):
    return service(WebDav)


@pytest.fixture
def xrootd(service):
    return service(XrootdServer)


@pytest.fixture(scope="session")
def tsm_library(tmp_path_factory):
    return compiled("tsm_stand_in", tmp_path_factory.mktemp("tsm"))


@pytest.fixture
def tsm(tsm_library, tmp_path):
    stand_in = TsmStandIn(tsm_library, tmp_path / "tsm")
    yield stand_in
    assert stand_in.violations == ""


@pytest.fixture
def hsm(volume):
    """Return the settings of a new HSM store."""
    mount = volume("hsm", "64m")
    return {"kind": "hsm", "mount": str(mount), "path": str(mount / "store")}


@pytest.fixture
def closer():
    with ExitStack() as closer:
        yield closer


@pytest.fixture
def proxy_to(closer):
    """Return a function that starts a proxy to a server, and changes the settings to lead through it."""

    def proxy_to(server, settings):
        proxy = closer.enter_context(closing(Proxy(server.port)))
        settings["url"] = settings["url"].replace(f":{server.port}", f":{proxy.port}")
        return proxy

    return proxy_to


@pytest.fixture
def proxied_s3(minio, closer):
    """An `S3Proxy` in front of MinIO, with the `settings` of a new bucket behind it."""
    proxy = closer.enter_context(closing(S3Proxy(minio.port)))
    proxy.settings = minio.settings(url=f"http://127.0.0.1:{proxy.port}")
    return proxy


@pytest.fixture
def make_store(closer):
    def make_store(settings, create=True):
        store = closer.enter_context(closing(open_store("far", msgspec.convert(settings, StoreSettings))))
        if create:
            store.create()
        return store

    return make_store
