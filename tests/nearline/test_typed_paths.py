"""get, ls, rm and diff understand a path by the same rule."""

import os
import shutil
import unicodedata
from pathlib import Path

import pytest

from tests.support import trees

FILES = {
    "notes.txt": b"top",
    "d0": {"f1.dat": b"zero", "notes.txt": b"inner", "deep": {"only.dat": b"only"}},
    "d1": {"f1.dat": b"one"},
}


@pytest.fixture
def photos(either, run, tmp_path):
    run("put", photos := trees.build(tmp_path / "disk/photos", FILES))
    return photos


def listed(run, path):
    return [entry["path"] for entry in run("ls", "photos", path, "--json").json["entries"]]


def test_each_command_takes_each_way_of_naming_a_file(run, photos):
    spellings = {
        "d0/f1.dat": ("d0/f1.dat", "photos/d0/f1.dat", f"{photos}/d0/f1.dat"),
        "d0/deep/only.dat": ("only.dat", "deep/only.dat"),
        "notes.txt": ("notes.txt",),
    }
    for meant, typed in ((photos / meant, typed) for meant, some in spellings.items() for typed in some):
        assert listed(run, typed) == [str(meant)]
        assert run("get", "photos", typed, "--target", "-").out == meant.read_text()
        assert run("rm", "photos", typed, "--dry-run", "--json").json["paths"] == [{"path": str(meant)}]
        answer = run("diff", "photos", typed, "--json").json
        assert (answer["path"], answer["safe"]) == (str(meant), True)
    assert run("rm", "photos", "deep/", "--dry-run", "--json").json["paths"] == [
        {"path": f"{photos}/d0/deep"}
    ]
    assert run("diff", "photos", "deep", "--json").json["path"] == f"{photos}/d0/deep"


def test_an_ending_of_several_paths_is_read_with_a_note_but_never_deleted(run, photos):
    both = "photos/d0/f1.dat, photos/d1/f1.dat"
    assert both in run("get", "photos", "f1.dat", "--target", "out").err
    assert set(trees.files_in("out/photos")) == {"d0/f1.dat", "d1/f1.dat"}
    assert "several paths" in run("diff", "photos", "f1.dat", code=2).err
    refusal = run("rm", "photos", "f1.dat", "--yes", code=2).err
    assert both in refusal
    assert len(listed(run, "f1.dat")) == 2
    assert "'**/f1.dat'" in refusal
    assert run("rm", "photos", "**/f1.dat", "--yes", "--json").json["files"] == 2


def test_a_repeated_rm_of_an_ending_deletes_no_other_file(run, photos):
    run("rm", "photos", "only.dat", "--yes")
    shutil.move(photos / "d0/deep/only.dat", photos / "d1")
    run("put", photos)
    run("rm", "photos", "only.dat", "--yes", code=2)
    assert listed(run, "only.dat") == [f"{photos}/d1/only.dat"]


def test_a_file_in_the_working_folder_is_never_mistaken_for_another(run, photos, monkeypatch):
    monkeypatch.chdir(photos / "d0")
    assert listed(run, "notes.txt") == [f"{photos}/d0/notes.txt"]
    monkeypatch.chdir(photos / "d1")
    Path("notes.txt").write_bytes(b"top")
    run("ls", "photos", "notes.txt", code=1)
    run("rm", "photos", "notes.txt", "--yes", code=1)
    assert run("diff", "photos", "notes.txt", code=1).out.startswith("new")


def test_no_folder_is_preferred_if_the_holding_has_several_at_its_top(run, photos):
    run("put", trees.build(photos.parent / "runs", {"notes.txt": b"runs"}), "--label", "photos")
    assert "several paths" in run("rm", "photos", "notes.txt", "--yes", code=2).err


def test_diff_compares_a_part_of_a_restored_folder(run, photos, monkeypatch):
    run("get", "photos", "--target", "out")
    monkeypatch.chdir("out/photos")
    for typed in ("d0", "d0/f1.dat"):
        assert run("diff", "photos", typed, "--json").json["path"] == os.path.abspath(typed)
    Path("d0/f1.dat").write_bytes(b"edited")
    assert "changed" in run("diff", "photos", "d0", code=1).out


def test_diff_still_recognises_a_folder_that_was_renamed_like_one_inside_it(run, photos):
    photos.rename("deep")
    assert run("diff", "photos", "deep", "--json").json["archived_path"] == str(photos)


@pytest.mark.parametrize(
    ("line", "difference"),
    [
        (unicodedata.normalize("NFD", "Süd/Größe.txt"), "only in Unicode normalisation"),
        ("süd/größe.TXT", "only in letter case\n"),
        (unicodedata.normalize("NFD", "SÜD/Größe.txt"), "only in letter case and Unicode normalisation"),
    ],
)
def test_a_listed_path_that_only_looks_like_a_file_is_explained(either, run, tmp_path, line, difference):
    trees.build(tmp_path / "Süd", {"Größe.txt": b"1", "other": b"2"})
    Path("list").write_text(f"{line}\nSüd/other\nSüd/absent\n")
    said = run("put", "--from", "list", "--label", "x", code=3).err
    assert f"but {tmp_path}/Süd/Größe.txt does" in said
    assert difference in said
    assert "absent: no such file" in said
    assert run("ls", "x", "--json").json["version"]["files"] == 1


def test_a_file_that_was_left_out_is_not_mistaken_for_one_with_the_same_ending(run, photos):
    trees.build(photos, {"deep": {"only.dat": b"only"}})
    for typed in ("deep/only.dat", "photos/deep/only.dat"):
        assert run("diff", "photos", typed, code=1).out.startswith(f"new            {photos}/deep/only.dat")
        run("rm", "photos", typed, "--yes", code=1)
        run("ls", "photos", typed, code=1)


def test_a_dotted_path_means_only_the_working_folder(run, photos, monkeypatch):
    for words in (["rm", "--yes"], ["ls"], ["diff"]):
        run(*words, "photos", "./only.dat", code=1)
    monkeypatch.chdir(photos / "d0/deep")
    for typed, meant in {
        ".": "d0/deep",
        "..": "d0",
        "./*.dat": "d0/deep/only.dat",
        "../f1.dat": "d0/f1.dat",
    }.items():
        assert run("rm", "photos", typed, "--dry-run", "--json").json["paths"] == [
            {"path": f"{photos}/{meant}"}
        ]
        assert listed(run, typed)[0] == f"{photos}/{meant}"


def test_rm_in_a_restored_folder_deletes_no_file_of_another_folder(run, photos, monkeypatch):
    run("get", "photos", "--target", "out")
    monkeypatch.chdir("out/photos/d0")
    for typed in ("notes.txt", "./notes.txt"):
        run("rm", "photos", typed, "--yes", code=1)
    assert run("undelete", "--json").json["deletions"] == []


def test_rm_refuses_a_path_with_two_meanings(run, photos, monkeypatch):
    run("put", trees.build(photos, {"photos": {"notes.txt": b"nested"}}))
    monkeypatch.chdir(photos)
    assert "could mean" in run("rm", "photos", "photos/notes.txt", "--yes", code=2).err


def test_a_path_in_a_purged_folder_means_no_other_file(open_archive, longhold, tmp_path):
    archive = open_archive("[deletion]\ngrace_days = 0\n")
    archive.put(top := trees.build(tmp_path / "disk/p", {"d0": {"f": b"new"}, "old": {"d0": {"f": b"old"}}}))
    shutil.rmtree(top)
    archive.delete("p", ["d0"])
    archive.purge()
    longhold("rm", "p", "d0/f", "--yes", code=1)
    longhold("get", "p", "d0/f", "--target", "-", code=1)


def test_an_ending_is_found_in_another_unicode_form(archive, tmp_path):
    archive.put(top := trees.build(tmp_path / "disk/p", {"sub": {"café": b"x"}}))
    listing = archive.entries("p", unicodedata.normalize("NFD", "café"))
    assert [entry.path for entry in listing] == [bytes(top / "sub/café")]
    assert [finding.code for finding in listing.findings] == ["normalised"]
