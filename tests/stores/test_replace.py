"""The part of the conformance suite that needs a store to be full, or to change bytes on their way in."""

import os

import pytest

from longhold.errors import DiskFull, StoreUnavailable
from tests.support.s3_proxy import s3_error
from tests.support.trees import noise

NEW = b"zzzz" + noise(2**19)


def check_old_object_stays(store, break_store, error):
    store.write("in/a", [b"old"], 3)
    break_store()
    with pytest.raises(error):
        store.replace("in/a", [NEW], len(NEW))
    assert store.read_all("in/a") == b"old"
    assert (list(store.list("in")), list(store.unfinished())) == ([("in/a", 3)], [])


@pytest.mark.parametrize("kind", ["directory", "hsm", "rclone", "xrootd"])
def test_on_a_full_disk(request, make_store, volume, tmp_path, kind):
    folder, error = tmp_path / "small", DiskFull
    settings = {"kind": kind, "path": str(folder)} | ({"mount": str(folder)} if kind == "hsm" else {})
    if kind in ("rclone", "xrootd"):
        server = request.getfixturevalue(kind)
        make_store(settings := server.settings())
        folder = server.folder_of(settings)
        error = (DiskFull, StoreUnavailable)  # These servers do not always say that the disk is full.
    volume(folder, "256k")
    check_old_object_stays(make_store(settings), lambda: None, error)


@pytest.mark.parametrize("step", ["upload", "copy"])
def test_on_a_full_s3_server(proxied_s3, make_store, step):
    def answer(request, forward):
        is_hit = request.body == NEW if step == "upload" else "x-amz-copy-source" in request.headers
        return s3_error(507, "XMinioStorageFull") if is_hit else forward()

    proxied_s3.answer = answer
    check_old_object_stays(make_store(proxied_s3.settings), lambda: None, DiskFull)


@pytest.mark.parametrize(
    ("state", "error"), [("full", DiskFull), ("refuse", DiskFull), ("garble", StoreUnavailable)]
)
def test_on_a_tsm_server_that_is_full_or_changes_bytes(tsm, make_store, state, error):
    check_old_object_stays(make_store(tsm.settings), (tsm.folder / state).touch, error)


@pytest.mark.parametrize("kind", ["minio", "rclone", "xrootd"])
def test_when_the_network_changes_bytes(request, make_store, proxy_to, kind):
    server = request.getfixturevalue(kind)
    proxy = proxy_to(server, settings := server.settings())
    proxy.alter = lambda data, is_upward: data.replace(b"zzzz", b"zyzz") if is_upward else data
    check_old_object_stays(make_store(settings), lambda: None, StoreUnavailable)


@pytest.mark.parametrize("kind", ["directory", "hsm"])
def test_when_the_disk_changes_bytes(request, make_store, tmp_path, monkeypatch, kind):
    settings = request.getfixturevalue(kind) if kind == "hsm" else {"kind": kind, "path": str(tmp_path / "a")}

    def break_disk():
        monkeypatch.setattr(os, "fsync", lambda descriptor: os.pwrite(descriptor, b"y", 0))

    check_old_object_stays(make_store(settings), break_disk, StoreUnavailable)
