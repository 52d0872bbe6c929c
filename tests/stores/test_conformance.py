"""What every store must do. A new kind of store is added to `settings_and_outage`."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from longhold.errors import ObjectExists, ObjectMissing, StoreError, StoreUnavailable
from longhold.stores.base import CHUNK_SIZE
from tests.support.trees import noise
from tests.support.waiting import PATIENCE

CONTENT = noise(2 * CHUNK_SIZE + 17)


@pytest.fixture(params=["directory", "hsm", "s3", "s3-by-rclone", "sftp", "webdav", "xrootd", "tsm"])
def settings_and_outage(request, tmp_path, closer):
    """Return a store's settings, and a function that takes the store down."""
    if request.param == "directory":
        settings = {"kind": "directory", "path": str(tmp_path / "store")}
        return settings, lambda: (tmp_path / "store").rename(tmp_path / "away")
    servers = {"s3": "minio", "s3-by-rclone": "rclone"}
    found = request.getfixturevalue(servers.get(request.param, request.param))
    if request.param == "hsm":
        return found, lambda: subprocess.run(["umount", found["mount"]], check=True)
    if request.param == "tsm":
        return found.settings, lambda: closer.enter_context(found.being("down"))
    return found.settings(), lambda: closer.enter_context(found.stopped())


@pytest.fixture
def store(settings_and_outage, make_store):
    return make_store(settings_and_outage[0])


def put(store, key, content):
    store.write(
        key, [content[at : at + CHUNK_SIZE] for at in range(0, len(content), CHUNK_SIZE)], len(content)
    )


@pytest.mark.parametrize(
    "content",
    [b"", b"x", CONTENT, bytes(2 * CHUNK_SIZE), bytes(CHUNK_SIZE) + b"end"],
    ids=["empty", "one byte", "several chunks", "zeros", "zeros first"],
)
def test_an_object_reads_back_as_written(store, content):
    put(store, "a/b", content)
    assert store.read_all("a/b") == content
    assert store.stat("a/b") == ("a/b", len(content))


@pytest.mark.parametrize(
    ("offset", "size"),
    [(0, 0), (0, 1), (5, None), (CHUNK_SIZE - 1, 2), (7, CHUNK_SIZE + 9), (len(CONTENT) - 3, 99), (2**30, 5)],
)
def test_a_range_gives_those_bytes_and_stops_at_the_end(store, offset, size):
    put(store, "a", CONTENT)
    assert store.read_all("a", offset, size) == CONTENT[offset:][:size]


def test_a_stream_may_be_shorter_than_its_bound_but_not_longer(store):
    store.write("short", [b"abc"], 1000)
    with pytest.raises(StoreError, match="larger than its declared size"):
        store.write("in/long", [b"abc", b"def"], 5)
    assert store.read_all("short") == b"abc"
    assert list(store.list("in")) == []


def test_an_object_is_written_once(store):
    put(store, "a", b"first")
    with pytest.raises(ObjectExists):
        put(store, "a", b"second")
    assert store.read_all("a") == b"first"


def test_of_two_writers_of_one_key_one_wins_whole(store):
    """A store may refuse the second writer before it has sent anything."""
    both_under_way = threading.Semaphore(0), threading.Semaphore(0)

    def write(letter):
        own, others = both_under_way[:: 1 if letter == b"x" else -1]

        def chunks():
            yield letter
            own.release()
            others.acquire()
            yield letter

        try:
            store.write("a", chunks(), 2)
        except (ObjectExists, StoreUnavailable):
            return None
        finally:
            own.release()
        return letter * 2

    with ThreadPoolExecutor() as pool:
        assert [won for won in pool.map(write, [b"x", b"y"]) if won] == [store.read_all("a")]


def test_an_object_is_not_seen_before_it_is_whole_and_a_broken_write_leaves_nothing(store):
    def chunks():
        yield CONTENT[:CHUNK_SIZE]
        assert list(store.list("in")) == []
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.write("in/a", chunks(), len(CONTENT))
    assert list(store.list("in")) == []
    put(store, "in/a", b"again")
    assert store.read_all("in/a") == b"again"


@pytest.mark.parametrize("content", [b"", b"new", CONTENT], ids=["empty", "short", "several chunks"])
def test_replace_works_on_a_free_key_and_on_a_taken_one(store, content):
    store.replace("in/deep/a", [b"first"], 5)
    assert store.read_all("in/deep/a") == b"first"
    store.replace("in/deep/a", [content], len(content))
    assert store.read_all("in/deep/a") == content
    assert (list(store.list("in")), list(store.unfinished())) == ([("in/deep/a", len(content))], [])


@pytest.mark.parametrize("error", [KeyboardInterrupt, StoreError])
def test_replace_keeps_the_old_object_if_the_chunks_raise_at_their_end(store, error):
    def chunks():
        yield CONTENT
        assert store.read_all("in/a") == b"old"
        raise error("the source is damaged")

    put(store, "in/a", b"old")
    with pytest.raises(error):
        store.replace("in/a", chunks(), len(CONTENT))
    assert store.read_all("in/a") == b"old"
    assert (list(store.list("in")), list(store.unfinished())) == ([("in/a", 3)], [])


KILLED_WRITER = """
import json, os, sys, threading, msgspec
from longhold.config.stores import StoreSettings
from longhold.stores import open_store

store = open_store("far", msgspec.convert(json.loads(sys.argv[1]), StoreSettings))
all_under_way = threading.Barrier(5, action=lambda: os._exit(9))

def chunks():
    yield from [b"x" * 2**20] * 9
    all_under_way.wait()

for send, key in (store.replace, "in/a"), (store.replace, "in/b"), (store.write, "in/c"), (store.write, "d"):
    threading.Thread(target=send, args=(key, chunks(), 2**25)).start()
all_under_way.wait()
"""


def test_what_a_killed_process_leaves_is_listed_as_unfinished_and_can_be_removed(store, settings_and_outage):
    settings = settings_and_outage[0]
    put(store, "in/a", b"old")
    put(store, "in/b", b"old")
    killed = subprocess.run([sys.executable, "-c", KILLED_WRITER, json.dumps(settings)], timeout=PATIENCE)
    assert killed.returncode == 9
    assert list(store.list("in")) == [("in/a", 3), ("in/b", 3)]
    # Spectrum Protect rolls the transactions of a lost session back by itself.
    left = [] if settings["kind"] == "tsm" else ["d", "in/a", "in/b", "in/c"]
    if settings["kind"] == "rclone":
        # rclone may not have begun an upload yet, or may have removed it before it was killed.
        assert set(store.unfinished()) <= set(left)
        left = [key for key in left if key in ("d", "in/a") or key in store.unfinished()]
    else:
        assert list(store.unfinished()) == left
    store.discard_unfinished("d")
    store.discard_unfinished("in/a")
    assert list(store.unfinished()) == left[2:]
    store.delete("in/b")
    store.delete("in/c")
    assert list(store.unfinished()) == []
    assert (store.read_all("in/a"), list(store.list("in"))) == (b"old", [("in/a", 3)])
    put(store, "d", b"again")


def test_a_missing_object_has_its_own_error(store):
    for call in (
        store.stat,
        store.read_all,
        store.is_ready,
        store.is_on_tape,
        lambda key: store.recall([key]),
    ):
        with pytest.raises(ObjectMissing):
            call("no/such")


def test_a_listing_is_in_key_order_and_goes_on_after_any_key(store):
    keys = sorted(["p/a", "p/a.b/c", "p/a-b", "p/b/1", "p/b/10", "p/b/2", "p/b0", "p/c/d/e"])
    for key in (*reversed(keys), "pq/other"):
        put(store, key, key.encode())
    assert list(store.list("p")) == [(key, len(key)) for key in keys]
    for place, key in enumerate(keys):
        assert [found.key for found in store.list("p", after=key)] == keys[place + 1 :]
    assert list(store.list("nothing")) == []


def test_delete_removes_one_object_and_may_be_repeated(store):
    put(store, "p/a", b"1")
    put(store, "p/ab", b"2")
    store.delete("p/a")
    store.delete("p/a")
    assert [found.key for found in store.list("p")] == ["p/ab"]


def test_creating_a_store_again_keeps_its_objects(store):
    put(store, "a", b"kept")
    store.create()
    assert store.read_all("a") == b"kept"


def test_a_recalled_object_can_be_read_and_released(store):
    put(store, "a", b"kept")
    store.recall(["a"])
    assert store.is_ready("a")
    assert store.read_all("a") == b"kept"
    store.release(["a"])
    assert store.stat("a").size == 4


@pytest.mark.parametrize("key", ["", "/a", "../a", "a/../../b", "a//b", ".hidden", "a b", "a\n"])
def test_only_generated_keys_are_taken(store, key):
    with pytest.raises(StoreError, match="not a valid name for an object"):
        put(store, key, b"x")


def test_a_store_that_is_down_is_never_taken_for_an_empty_one(store, settings_and_outage):
    take_down = settings_and_outage[1]
    put(store, "p/a", b"x")
    assert store.health().up
    take_down()
    for call in (store.stat, store.read_all, store.delete, lambda key: put(store, key + "b", b"x")):
        with pytest.raises(StoreUnavailable):
            call("p/a")
    with pytest.raises(StoreUnavailable):
        list(store.list("p"))
    assert not store.health().up
    assert store.name in store.health().reason
