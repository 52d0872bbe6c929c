"""`--target -` writes to standard output."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from longhold.errors import Damaged, UsageError
from tests.support import packages, trees
from tests.support.faults import TWO_STORES, rot
from tests.support.scenarios import WITH_TAPE

LARGE = trees.noise(5 * 2**20)


def output_of(longhold, *arguments, code=0):
    process = longhold.start(*arguments, "--target", "-", text=False)
    output, messages = process.communicate()
    assert process.returncode == code, messages
    assert not os.path.lexists("-")
    return output


def members_of(output):
    with tarfile.open(fileobj=io.BytesIO(output)) as tar:
        return {member.name: member.isfile() and tar.extractfile(member).read() for member in tar}


def streamed(archive, *paths):
    output = io.BytesIO()
    return archive.get_stream("tree", paths, output=output), output.getvalue()


def test_tar_restores_the_folder_from_the_stream(either, run, tree, out):
    (tree / os.fsdecode(b"odd \xff" + b"n" * 200)).write_bytes(b"odd")
    either.put(tree)
    out.mkdir()
    subprocess.run(["tar", "xp", "-C", out], input=output_of(run, "get", "tree"), check=True)
    assert trees.files_in(out / "tree") == trees.files_in(tree)
    assert (out / "tree/twin.dat").samefile(out / "tree/raw/a.dat")
    assert os.readlink(out / "tree/latest") == "raw/b.dat"
    assert (out / "tree/nothing-here").stat().st_mode == (tree / "nothing-here").stat().st_mode


def test_one_file_comes_as_it_is_and_several_paths_always_as_a_tar(archive, longhold, tree):
    archive.put(tree)
    assert output_of(longhold, "get", "tree", "twin.dat") == (tree / "twin.dat").read_bytes()
    assert streamed(archive, "empty")[1] == b""
    result, output = streamed(archive, "notes.txt", "absent")
    assert members_of(output) == {"tree/notes.txt": b"first words"}
    assert result.tally.failed == 1


@pytest.mark.parametrize("content", [b"small file", LARGE], ids=["small", "large"])
def test_no_damaged_byte_is_written(open_archive, home, tree, monkeypatch, content):
    monkeypatch.setattr("longhold.nearline.get_stream.MAX_BUFFERED", 2**20)
    (tree / "file").write_bytes(content)
    archive = open_archive(TWO_STORES)
    archive.put(tree)
    archive.migrate()
    rot(home / "store", content)
    assert streamed(archive, "file")[1] == content
    rot(home / "second", content)
    with pytest.raises(Damaged):
        archive.get_stream("tree", "file", output=(output := io.BytesIO()))
    assert output.getvalue() == b""
    result, written = streamed(archive)
    names = members_of(written)
    assert ("tree/file" in names, "tree/notes.txt" in names) == (False, True)
    assert [finding.path for finding in result.findings] == [bytes(tree / "file")]


def test_a_file_on_tape_is_read(open_archive, tree):
    archive = open_archive(WITH_TAPE)
    archive.put(tree)
    archive.migrate()
    archive.evict(everything=True)
    assert streamed(archive, "notes.txt")[1] == b"first words"


def test_a_tar_is_not_written_to_a_terminal(archive, tree):
    archive.put(tree)
    controller, terminal = os.openpty()
    with open(controller, "rb"), open(terminal, "wb") as output, pytest.raises(UsageError, match="terminal"):
        archive.get_stream("tree", output=output)


@pytest.mark.parametrize("option", ["--json", "--dry-run", "--queue", "--follow"])
def test_options_that_need_a_folder_or_the_output_are_refused(longhold, tree, option):
    longhold("put", tree)
    assert "cannot be combined" in longhold("get", "tree", "--target", "-", option, code=2).err
    assert not os.path.lexists("-")


def test_export_and_retrieve_write_a_tar_too(longhold, tree):
    longhold("put", tree)
    bag = members_of(output_of(longhold, "export", "tree", "--as", "bagit"))
    assert bag["tree.bagit/data/tree/notes.txt"] == b"first words"
    longhold("deposit", packages.write("sip.zip", packages.uof()))
    longhold("retrieve", packages.ID, "--target", "dip.tar")
    assert output_of(longhold, "retrieve", packages.ID) == Path("dip.tar").read_bytes()
