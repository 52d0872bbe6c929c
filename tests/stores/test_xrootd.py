import re
import zlib

import psutil
import pytest

from longhold.errors import Offline, StoreUnavailable
from tests.support.trees import noise
from tests.support.waiting import wait_for

CHUNKS = [noise(2**20, number) for number in range(6)]


def test_the_test_server_listens_on_loopback_only(xrootd):
    listening = (one for one in psutil.net_connections() if one.status == "LISTEN")
    assert {one.laddr.ip for one in listening if one.laddr.port == xrootd.port} == {"127.0.0.1"}


def test_an_object_goes_to_tape_and_is_staged_and_released(xrootd, make_store):
    store = make_store(settings := xrootd.settings(pool="pool-1"))
    with xrootd.being("slow"):
        store.write("a", [b"kept"], 4)
        assert not store.is_on_tape("a")
    assert store.is_on_tape("a")
    assert store.adler32("a") == zlib.adler32(b"kept")
    assert xrootd.objects(settings) == [xrootd.folder_of(settings) / "pool-1/a"]
    store.release(["a"])
    wait_for(lambda: not store.is_ready("a"))
    with pytest.raises(Offline):
        store.read_all("a")
    store.recall(["a"])
    wait_for(lambda: store.is_ready("a"))
    assert store.read_all("a") == b"kept"


def test_an_object_with_a_wrong_checksum_is_removed(xrootd, make_store, proxy_to):
    proxy = proxy_to(xrootd, settings := xrootd.settings())
    store = make_store(settings)
    proxy.alter = lambda data, _: re.sub(rb"adler32 [0-9a-f]{8}", b"adler32 00000bad", data)
    with pytest.raises(StoreUnavailable, match=r"reports a checksum for .* that does not match"):
        store.write("a", [b"kept"], 4)
    assert xrootd.objects(settings) == []


def test_without_the_checksum_query_an_object_is_read_back(xrootd, make_store, proxy_to):
    proxy = proxy_to(xrootd, settings := xrootd.settings(query_checksum=False))
    store, asked = make_store(settings), []
    proxy.alter = lambda data, _: asked.append(data) or data
    store.write("a", [b"payload"], 7)
    assert (sum(b"payload" in data for data in asked), any(b"adler32" in data for data in asked)) == (
        2,
        False,
    )


def test_a_stalled_writer_leaves_its_successors_object_alone(xrootd, make_store):
    store = make_store(settings := xrootd.settings())

    def stalled():
        yield b"ke"
        (file := xrootd.folder_of(settings) / "a").unlink()
        file.write_bytes(b"kept")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.write("a", stalled(), 4)
    assert store.read_all("a") == b"kept"


def test_a_cut_write_leaves_no_object_and_a_cut_read_goes_on(xrootd, make_store, proxy_to):
    proxy = proxy_to(xrootd, settings := xrootd.settings(chunk_bytes=2**20))
    store, whole = make_store(settings), b"".join(CHUNKS)
    proxy.cut_after(3 * 2**20, upward=True)
    with pytest.raises(StoreUnavailable):
        store.write("in/a", CHUNKS, len(whole))
    assert list(store.list("in")) == []
    store.write("in/b", CHUNKS, len(whole))
    cuts = proxy.cut_after(3 * 2**20, upward=False)
    assert (store.read_all("in/b") == whole, len(cuts)) == (True, 1)


@pytest.mark.parametrize("mode", [0o000, 0o444])
def test_a_folder_that_the_server_may_not_read_is_an_outage(xrootd, make_store, closer, mode):
    store = make_store(settings := xrootd.settings())
    store.write("in/a/b", [b"kept"], 4)
    (folder := xrootd.folder_of(settings) / "in/a").chmod(mode)
    closer.callback(folder.chmod, 0o755)
    for call in (store.stat, store.read_all, lambda _: list(store.list("in"))):
        with pytest.raises(StoreUnavailable):
            call("in/a/b")


def test_a_recall_that_is_under_way_is_not_requested_again(xrootd, make_store):
    store = make_store(settings := xrootd.settings())
    for key in "ab":
        store.write(key, [b"kept"], 4)
    xrootd.take_offline(settings)
    with xrootd.being("stuck"), xrootd.being("queued"):
        store.recall(["a"])
        wait_for(lambda: xrootd.requests(settings, "stage"))
        store.recall(["a", "b"])
        wait_for(lambda: len(xrootd.requests(settings, "stage")) == 2)
    assert [[path[-1] for path in paths] for paths in xrootd.requests(settings, "stage")] == [["a"], ["b"]]
