import io
import subprocess
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longhold.format.tar import file_header

names = st.lists(st.text("abz09 ._é", min_size=1, max_size=120), min_size=1, max_size=4).map("/".join)


@given(names, st.integers(0, 2**36), st.integers(0, 0o7777), st.integers(0, 2**32), st.integers(0, 2**35))
def test_tarfile_reads_what_was_meant(name, size, mode, uid, mtime):
    with tarfile.open(
        fileobj=io.BytesIO(file_header(name.encode(), size, mode, uid, 7, mtime)), mode="r:"
    ) as tar:
        member = tar.firstmember
    assert (member.name, member.size, member.uid, member.gid, member.mtime) == (name, size, uid, 7, mtime)
    assert member.isreg()
    assert member.mode == mode & 0o777 | 0o400


@pytest.mark.parametrize(("size", "uid"), [(8 * 2**30 - 1, 2**21 - 1), (8 * 2**30, 0), (1, 2**21)])
def test_gnu_tar_reads_sizes_and_owners_on_both_sides_of_the_old_limits(tmp_path, size, uid):
    with open(tmp_path / "big.tar", "wb") as file:
        file.write(file_header(b"big", size, 0o644, uid, 5, 0))
        file.seek(size + -size % 512, io.SEEK_CUR)
        file.write(file_header(b"after", 0, 0o644, 0, 0, 0) + bytes(1024))
    listing = subprocess.check_output(["tar", "--numeric-owner", "-tvf", "big.tar"], text=True)
    big, after = (line.split() for line in listing.splitlines())
    assert (big[1], big[2], after[-1]) == (f"{uid}/5", str(size), "after")
