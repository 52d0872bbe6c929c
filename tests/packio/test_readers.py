"""What readers record about a copy, and how they follow a pack that a purge has replaced."""

import errno
import os
from contextlib import contextmanager, suppress

import fsspec
import pytest

from longhold.errors import LongholdError, NotFound
from tests.support import trees
from tests.support.faults import TWO_STORES, flip_at, pack_with

SMALL, LARGE = trees.noise(3000, 1), trees.noise(5 * 2**20, 2)
FILES = {"first": trees.noise(9000, 3), "large": LARGE, "small": SMALL}


@pytest.fixture
def tree(tmp_path):
    return trees.build(tmp_path / "tree", FILES)


@contextmanager
def packs_fail(number, store="store", after=0):
    """The kernel gives this error for reads of packs in that store, from the offset `after` on."""
    real = os.pread

    def pread(descriptor, size, offset):
        if offset >= after and f"/{store}/packs/" in os.readlink(f"/proc/self/fd/{descriptor}"):
            raise OSError(number, os.strerror(number))
        return real(descriptor, size, offset)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "pread", pread)
        yield


def states(archive):
    repo = archive._app.repo
    return {copy.store: copy.state for one in repo.packs() for copy in repo.locate(one.number)[1]}


def content(archive, name):
    return b"".join(archive.read("tree", f"tree/{name}"))


@pytest.mark.parametrize(
    ("start_either", "number", "state"),
    [("home", errno.EACCES, "good"), ("home", errno.EIO, "unreadable"), ("server", errno.EIO, "unreadable")],
    indirect=["start_either"],
)
def test_no_reader_records_a_failed_read_as_a_loss(either, site, tree, out, number, state):
    either.put(tree)
    files = fsspec.filesystem("longhold")
    readers = [
        lambda: either.get("tree", target=out),
        lambda: either.export("tree", "bagit", target="bag"),
        lambda: content(either, "small"),
        lambda: content(either, "large"),
        lambda: files.cat_file("tree/large", 10, 20),
        lambda: files.get("tree/small", "small"),
    ]
    with packs_fail(number):
        for read in readers:
            with pytest.raises(LongholdError):
                read()
            assert states(site.archive) == {"disk": state}
    assert site.archive.report().lost_files == 0
    assert either.get("tree", target=out).state == "done"
    assert (trees.files_in(out / "tree"), states(site.archive)) == (FILES, {"disk": "good"})


@pytest.mark.parametrize("name", ["small", "large"])
def test_a_lost_file_that_reads_correctly_again_is_no_longer_lost(archive, home, tree, name):
    archive.put(tree)
    pack = pack_with(home / "store", SMALL)
    flip_at(pack, position := pack.read_bytes().index(FILES[name]))
    archive.verify(repair=True)
    assert archive.report().lost_files == 1
    flip_at(pack, position)
    assert content(archive, name) == FILES[name]
    assert (archive.report().lost_files, states(archive)) == (0, {"disk": "good"})


def test_a_pack_that_is_back_is_no_longer_missing(archive, home, tree):
    archive.put(tree)
    (pack := pack_with(home / "store", SMALL)).rename("away")
    with suppress(LongholdError):
        content(archive, "large")
    assert states(archive) == {"disk": "missing"}
    os.rename("away", pack)
    assert (content(archive, "large"), states(archive)) == (LARGE, {"disk": "good"})


def test_the_next_copy_goes_on_where_a_read_has_failed(open_archive, tree):
    archive = open_archive(TWO_STORES)
    archive.put(tree)
    archive.migrate()
    with packs_fail(errno.ESTALE, after=2**21):
        assert content(archive, "large") == LARGE
    assert states(archive) == {"one": "good", "two": "good"}


def test_open_files_outlast_purges_of_their_neighbours(start_either, site, tree):
    archive = start_either(deletion__grace_days=0)
    archive.put(trees.build(tree, {"second": b"2" * 5000}))
    files = fsspec.filesystem("longhold")
    large, small, first = (
        files.open(f"tree/{name}", cache_type="none") for name in ("large", "small", "first")
    )
    assert large.read(100) == LARGE[:100]
    for name in ("first", "second"):
        archive.delete("tree", [f"tree/{name}"])
        assert site.archive.purge().state == "done"
        large.seek(0), small.seek(0)
        assert (large.read(200), large.read(), small.read()) == (LARGE[:200], LARGE[200:], SMALL)
    with pytest.raises(NotFound):
        first.read()
    assert states(site.archive) == {"disk": "good"}
