from io import BytesIO

import pytest

from longhold.disk.path_lists import read_path_list
from longhold.errors import UsageError


def read(content):
    return list(read_path_list(BytesIO(content)))


@pytest.mark.parametrize(
    "content",
    [b"a b\nc\n", b"a b\r\nc", b"a b\rc\r", b"\xef\xbb\xbfa b\n\n  \nc\n\n", b"a b\0c\0", b" a b \nc\t\n"],
)
def test_lists_read_the_same_however_they_were_saved(content):
    assert read(content) == [b"a b", b"c"]


def test_names_ended_by_nul_keep_their_line_breaks():
    assert read(b"a\nb\0Icon\r\0") == [b"a\nb", b"Icon\r"]


def test_a_list_of_many_chunks_loses_no_path():
    paths = [b"/some/long/path/%d" % number for number in range(200_000)]
    assert read(b"\r\n".join(paths)) == paths


@pytest.mark.parametrize(
    ("content", "cause"),
    [("a\n".encode("utf-16"), "UTF-16"), (b"x" * 2**22, "1 MiB")],
    ids=["utf-16", "no lines"],
)
def test_what_is_no_list_of_paths_is_refused(content, cause):
    with pytest.raises(UsageError, match=cause):
        read(content)


def test_blanks_at_the_end_of_a_line_stay_if_the_file_has_them(tmp_path):
    (tmp_path / "a ").touch()
    assert read(b"a \n") == [b"a "]
