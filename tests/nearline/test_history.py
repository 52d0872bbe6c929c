"""`cat`, `changes`, `history`, `--as-of`, notes, and the filters of `find`."""

import base64
import os
import unicodedata
from datetime import date, datetime, timedelta

import pytest

from longhold.errors import UsageError
from longhold.util.dates import parse_date
from tests.support import trees


@pytest.fixture
def three_versions(either, run, tree, later):
    run("put", tree, "--note", "first")
    later(days=2)
    (tree / "notes.txt").write_bytes(b"second words")
    (tree / "raw/b.dat").rename(tree / "b2.dat")
    (tree / "empty").unlink()
    os.utime(tree / "raw/deep/c.nc")
    run("put", trees.build(tree, {"new": b"new", "blank": b""}), "--snapshot")
    later(days=2)
    run("put", tree.rename(tree.with_name("elsewhere")), "--moved-from", tree)


def short(changes):
    return [
        (one["change"], *(path.rpartition("/")[2] for path in (one["previous_path"], one["path"]) if path))
        for one in changes
    ]


@pytest.mark.usefixtures("three_versions")
def test_changes_and_history(run):
    assert short(run("changes", "tree", "--to", 2, "--json").json["changes"]) == [
        ("moved", "b.dat", "b2.dat"),
        ("added", "blank"),
        ("removed", "empty"),
        ("added", "new"),
        ("changed", "notes.txt"),
    ]
    assert "From version 2 to version 3 of 'tree': 8 moved." in run("changes", "tree").out
    assert run("changes", "tree", "--from", 1, "--json").json["counts"] == {
        "added": 2,
        "changed": 1,
        "removed": 1,
        "moved": 5,
    }
    assert run("changes", "tree", "--to", 1, "--json").json["counts"]["added"] == 7
    assert "newer than" in run("changes", "tree", "--from", 3, "--to", 1, code=2).err

    for typed, expected in {
        "notes.txt": ["added", "changed", "moved"],
        "empty": ["added", "removed"],
    }.items():
        found = run("history", "tree", typed, "--json").json["changes"]
        assert [(one["version"], one["change"]) for one in found] == list(enumerate(expected, 1))
    assert run("history", "tree", "notes.txt").out.splitlines()[1].endswith("first")
    assert "is a folder" in run("history", "tree", "raw", code=2).err
    assert "no version" in run("history", "tree", "absent", code=1).err


@pytest.mark.usefixtures("three_versions")
def test_cat_and_the_choice_by_date(run, either, out):
    first = next(either.versions("tree")).created.astimezone()
    day = str((first + timedelta(days=1)).date())
    assert run("cat", "tree", "notes.txt").out == "second words"
    assert run("cat", "tree", "notes.txt", "--as-of", str(first.date())).out == "first words"
    assert (
        base64.b64decode(run("cat", "tree", "notes.txt", "--as-of", day, "--json").json["content_base64"])
        == b"first words"
    )
    for words in (
        ["ls"],
        ["get", "--target", out],
        ["rm", "--dry-run"],
        ["export", "--as", "bagit", "--target", "bag"],
    ):
        assert "ersion 1 " in "".join(run(*words, "tree", "--as-of", day)[1:])
    assert "oldest version is from" in run("ls", "tree", "--as-of", "2001-01-01", code=1).err
    assert "3 April or 4 March" in run("ls", "tree", "--as-of", "03/04/2026", code=2).err
    for typed, cause in {"raw": "is a folder", "*.dat": "several files", "latest": "is a link"}.items():
        refused = run("cat", "tree", typed, code=2)
        assert (refused.out, cause in refused.err) == ("", True)


def test_a_new_note_makes_a_version_and_the_same_note_does_not(either, run, tree):
    for note in (None, "as published", "as published", None):
        either.put(tree, note=note)
    assert [version.note for version in either.versions("tree")] == [None, "as published"]
    assert run("ls", "tree", "--versions").out.endswith("as published\n")
    assert "control character" in run("put", tree, "--note", "a\x1bb", code=2).err


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *(
            (typed, date(2026, 4, 25))
            for typed in ("2026-04-25", "2026/4/25", "25.04.2026", "4/25/2026", " 20260425")
        ),
        ("04/04/2026", date(2026, 4, 4)),
        ("2026-04-25 9:30", datetime.fromisoformat("2026-04-25T09:30")),
        ("2026-04-25T09:30:00Z", datetime.fromisoformat("2026-04-25T09:30+00:00")),
        *(
            (typed, None)
            for typed in ("03.04.2026", "25/04/26", "2026-02-30", "", "2026-04-25 25:00", "2026")
        ),
    ],
)
def test_dates(typed, meant):
    if meant:
        assert parse_date(typed) == meant
    else:
        with pytest.raises(UsageError):
            parse_date(typed)


def test_find_by_size_time_case_and_any_form_of_a_name(either, run, tmp_path):
    mac = unicodedata.normalize("NFD", "Müller")
    top = trees.build(
        tmp_path / "top", {mac: {f"{mac}.txt": bytes(1000)}, "Müller.csv": bytes(1001), "Muller": b""}
    )
    os.utime(top / "Müller.csv", (0, datetime.fromisoformat("2020-06-15T12:00").timestamp()))
    run("put", top)

    def found(*words):
        entries = run("find", *words, "--json").json["entries"]
        return {unicodedata.normalize("NFC", entry["path"].rpartition("/")[2]) for entry in entries}

    for name in ("Müller", mac):
        assert found(f"{name}.*") == found("M?ller.*") == {"Müller.txt", "Müller.csv"}
        assert found(name) == {"Müller"}
        assert found(f"{top}/{name}/*") == {"Müller.txt"}
    assert found("müller*") == set()
    assert (
        found(f"{str(top).upper()}/MÜLLER.CSV", "-i")
        == found("müller.csv", "--ignore-case")
        == {"Müller.csv"}
    )
    assert found("--size", "+1k") == found("--older", "2020-06-16") == {"Müller.csv"}
    assert found("--size", "1k") == found("--size", "+0", "--size", "-1001") == {"Müller.txt"}
    assert found("*.*", "--newer", "2020-06-15") - found("*.*", "--newer", "2020-06-16") == {"Müller.csv"}
