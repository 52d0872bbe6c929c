import errno
import os

import pytest

from longhold.errors import Damaged
from longhold.fs.writing import Writer
from longhold.model import Entry
from tests.support.trees import files_in

ENTRY = Entry(b"/f", "file", 3, 0o640, os.geteuid(), os.getegid(), 5, 6)


@pytest.fixture(params=["local", "no unnamed files", "no hard links either"])
def folder(request, out, monkeypatch):
    """Simulate NFS and exFAT too, by refusing the calls that they refuse."""
    real_open = os.open

    def refuse(*_, **__):
        raise OSError(errno.ENOTSUP, "not supported")

    def open_named(path, flags, *rest, **options):
        return (refuse if flags & os.O_TMPFILE == os.O_TMPFILE else real_open)(path, flags, *rest, **options)

    if request.param != "local":
        monkeypatch.setattr(os, "open", open_named)
    if request.param == "no hard links either":
        monkeypatch.setattr(os, "link", refuse)
    out.mkdir()
    descriptor = os.open(out, os.O_RDONLY)
    yield descriptor
    os.close(descriptor)


def test_a_file_gets_its_name_only_when_whole(folder, out):
    def chunks():
        yield b"ab"
        assert not (out / "f").exists()
        yield b"c"

    Writer("1").file(folder, b"f", ENTRY, chunks(), replace=False)
    assert files_in(out) == {"f": b"abc"}
    assert ((out / "f").stat().st_mode & 0o777, (out / "f").stat().st_mtime_ns) == (0o640, 5_000_000_006)


def test_damaged_content_leaves_the_old_file_and_no_litter(folder, out):
    def chunks():
        yield b"bad"
        raise Damaged("rot")

    (out / "f").write_bytes(b"old")
    with pytest.raises(Damaged):
        Writer("1").file(folder, b"f", ENTRY, chunks(), replace=True)
    assert files_in(out) == {"f": b"old"}


def test_a_file_that_appears_meanwhile_is_replaced_only_when_that_was_asked(folder, out):
    (out / "f").write_bytes(b"old")
    with pytest.raises(OSError, match=r"exists|supported"):
        Writer("1").file(folder, b"f", ENTRY, [b"new"], replace=False)
    assert files_in(out) == {"f": b"old"}
    Writer("1").file(folder, b"f", ENTRY, [b"new"], replace=True)
    assert files_in(out) == {"f": b"new"}
