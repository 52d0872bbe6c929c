import subprocess
from io import BytesIO

import pytest

from longhold.errors import UsageError
from longhold.fs.path_lists import read_path_list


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


@pytest.mark.parametrize("device", ["/dev/zero", "/dev/urandom"])
def test_a_device_is_refused(longhold, device):
    assert "is a device" in longhold("put", "--from", device, code=2).err


def test_a_file_of_nothing_but_nuls_is_refused(longhold):
    with open("image", "wb") as file:
        file.truncate(2**36)
    assert "NUL bytes" in longhold("put", "--from", "image", code=2).err


@pytest.mark.parametrize("command", [["yes"], ["cat", "/dev/zero"]])
def test_a_pipe_that_never_ends_is_refused(command):
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as endless,
        pytest.raises(UsageError, match="more than 10,000,000 lines"),
    ):
        next(read_path_list(endless.stdout))


def test_a_list_too_long_for_a_pipe_is_taken_from_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr("longhold.fs.path_lists.MAX_LINES", 2)
    (tmp_path / "list").write_bytes(b"a\nb\nc\n")
    with (
        subprocess.Popen(["cat", "list"], stdout=subprocess.PIPE) as piped,
        pytest.raises(UsageError, match="save it in a file"),
    ):
        next(read_path_list(piped.stdout))
    with open("list", "rb") as file:
        assert list(read_path_list(file)) == [b"a", b"b", b"c"]


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["catalog", "restore", "/dev/zero"], 1, "not a regular file"),
        (["schemas", "add", "/dev/zero"], 2, "larger than 16 MiB"),
        (["deposit", "/dev/zero"], 1, "special file"),
        (["--config", "/dev/zero", "ls"], 2, "larger than 1 MiB"),
    ],
)
def test_no_other_command_reads_a_device_without_end(longhold, words, code, cause):
    assert cause in longhold(*words, code=code).err


def test_blanks_at_the_end_of_a_line_stay_if_the_file_has_them(tmp_path):
    (tmp_path / "a ").touch()
    assert read(b"a \n") == [b"a "]
