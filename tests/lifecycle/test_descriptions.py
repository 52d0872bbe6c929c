"""Descriptions of holdings and files: editing, sheets, search and export."""

import shutil
from pathlib import Path

import bagit
import pytest

from longhold.catalog import search_index
from longhold.errors import NotFound, TooLarge, UsageError
from tests.support import promises, trees
from tests.support.backends import on_every_backend
from tests.support.packages import bag, write

SHEET = (
    "filename,dc.title,dc.creator\nobjects,Bergen letters,\nobjects/a.txt,Harbour,Ibsen\n"
    "objects\\sub,Drafts,\nobjects/gone.txt,Lost,\n,Nameless,\n"
)


def hits(archive, query, **options):
    return [
        (hit.identifier, *(Path(file.path.decode()).name for file in hit.files))
        for hit in archive.search_hits(query, **options)
    ]


def titled(title, payload=None):
    return bag(payload or {"a.txt": b"a"}, info=f"External-Identifier: bag-1\nTitle: {title}\n")


def test_an_edit_changes_only_its_fields_and_stores_no_content(either, tree, run):
    either.put(tree, "letters")
    packs = either.copies().packs
    run("describe", "letters", "title=Briefe aus Köln", "subject=trade", "dc.subject=ships", "date=1887")
    run("describe", "letters", "notes.txt", "description=two\r\nlines")
    run("describe", "letters", "date=")
    fields = {"title": ["Briefe aus Köln"], "subject": ["trade", "ships"]}
    assert run("describe", "letters", "--json").json["fields"] == fields
    assert either.description("letters", "notes.txt").fields == {"description": ["two\nlines"]}
    assert "Did you mean 'title'" in run("describe", "letters", "titel=x", code=2).err
    assert "put it in quotes" in run("describe", "letters", "title=Two", "words", code=2).err
    assert (either.copies().packs, either.holding("letters").newest.number) == (packs, 1)
    assert [event.type for event in either.events("letters")].count("metadata modification") == 3
    assert (hits(either, "koln"), hits(either, "1887")) == ([("letters",)], [])


def test_bad_edits_change_nothing(archive, tree):
    archive.put(tree, "letters")
    for fields, path, error in [
        ({"title": "a\0b"}, None, UsageError),
        ({"title": "x" * 50_001}, None, TooLarge),
        ({"title": "x"}, "no-such-file", NotFound),
    ]:
        with pytest.raises(error):
            archive.describe("letters", fields, path=path)
    assert [subject.fields for subject in archive.descriptions("letters")] == [{}]


@pytest.mark.parametrize(
    "files",
    [
        {"objects/a.txt": b"a", "objects/sub/b": b"b", "metadata/metadata.csv": SHEET.encode()},
        {"a.txt": b"a", "sub/b": b"b", "metadata.csv": SHEET.encode()},
        {"box/a.txt": b"a", "box/sub/b": b"b", "box/Metadata.csv": SHEET.encode()},
        bag({"a.txt": b"a", "sub/b": b"b", "metadata/metadata.csv": SHEET.encode()}, info=""),
    ],
    ids=["transfer", "flat", "wrapped", "bag"],
)
def test_a_deposit_reads_its_sheet_and_reports_the_rows_that_name_no_file(archive, files):
    job = archive.deposit(write("sip.zip", files), "id-1").job
    assert [one.reason for one in archive.findings(job.id) if one.code == "description"] == [
        "row 5 is not used, because the package has no file or folder 'objects/gone.txt'",
        "row 6 is not used, because it has no file name",
    ]
    assert [(Path(one.path.decode()).name, one.fields) for one in archive.descriptions("id-1")] == [
        ("", {"title": ["Bergen letters"]}),
        ("a.txt", {"title": ["Harbour"], "creator": ["Ibsen"]}),
        ("sub", {"title": ["Drafts"]}),
    ]
    assert b"gone.txt" in b"".join(archive.read("id-1", "preservation/premis-1.xml"))


def test_a_sheet_that_cannot_be_read_is_archived_with_a_finding(archive):
    files = {"a.txt": b"a", "metadata.csv": "filename,dc.title\na.txt,Köln\n".encode("cp1252")}
    job = archive.deposit(write("sip", files), "id-1").job
    assert any("not in the encoding UTF-8" in one.reason for one in archive.findings(job.id))
    assert archive.description("id-1", "a.txt").fields == {}


@on_every_backend
def test_a_search_finds_only_what_is_current(archive, tree, monkeypatch):
    monkeypatch.setattr(search_index, "PAGE", 2)
    archive.deposit(write("first", titled("Mistaken harbour")))
    archive.deposit(write("second", titled("Mispelt harbour")))
    assert (hits(archive, "mistaken"), hits(archive, "mispelt")) == ([], [("bag-1",)])
    archive.describe("bag-1", {"title": "Correct harbour"})
    assert (hits(archive, "mispelt"), hits(archive, "title:correct harbour")) == ([], [("bag-1",)])
    assert hits(archive, "mistaken", all_versions=True) == [("bag-1",)]

    for label in ("one", "two", "three"):
        archive.put(tree, label, tags={"place": "Harbour"})
    archive.update("two", new_label="zwei", tags={"place": "hill"})
    archive.describe("one", {"title": "Draft", "creator": "Ibsen"}, path="notes.txt")
    archive.describe("one", {"title": "Final"}, path="notes.txt")
    assert hits(archive, "harbour") == [("bag-1",), ("one",), ("three",)]
    assert (hits(archive, "place:hill zwei"), hits(archive, "two")) == ([("zwei",)], [])
    assert hits(archive, "dc.title:final ibsen harb*") == [("one", "notes.txt")]
    assert hits(archive, "draft") == hits(archive, "title:ibsen") == []
    archive.delete("one", "notes.txt")
    assert hits(archive, "ibsen") == []
    archive.undelete("one")
    assert hits(archive, "ibsen") == [("one", "notes.txt")]


def test_a_new_edition_replaces_the_deposited_descriptions_and_keeps_the_edits(archive):
    def edition(name, row):
        sheet = f"filename,dc.title,dc.date\n{row}\n".encode()
        archive.deposit(write(name, {"a.txt": b"a", "metadata.csv": sheet}), "id-1")

    edition("first", "a.txt,Wrong,1887")
    archive.describe("id-1", {"creator": "Ibsen"}, path="a.txt")
    edition("second", "a.txt,Right,")
    assert archive.description("id-1", "a.txt").fields == {"title": ["Right"], "creator": ["Ibsen"]}
    assert (hits(archive, "wrong"), hits(archive, "right ibsen")) == ([], [("id-1", "a.txt")])
    promises.check_store_is_enough(archive)
    archive.delete("id-1", aip=2)
    assert archive.description("id-1", "a.txt").fields["title"] == ["Wrong"]


def test_a_sheet_edits_several_holdings_and_reports_what_it_left_out(start_either, tree, run):
    either = start_either(more_roles=["loader"])
    either.put(tree)
    either.deposit(write("sip", titled("Old")))
    rows = "label;filename;dc.title;shelf\nbag-1;;New\nbag-1;a.txt;A\ntree;raw/a.dat;B\ntree;no;C\nnone;;D\n"
    Path("sheet.csv").write_text(rows)
    result = run("describe", "--from", "sheet.csv", code=3)
    assert "changed 3 descriptions; 2 rows not used" in result.out
    for words in ("not used: shelf", "row 5 is not used", "there is no holding 'none'"):
        assert words in result.err
    Path("sheet.csv").write_text("".join(either.description_sheet("bag-1")).replace(",A", ",Edited"))
    assert "changed 1 description; 1 already" in run("describe", "bag-1", "--from", "sheet.csv").out
    assert either.description("bag-1", "data/a.txt").fields == {"title": ["Edited"]}
    Path("sheet.csv").write_text("filename,dc.title\ntree/notes.txt,By its label\n")
    run("describe", "--from", "sheet.csv")
    assert hits(either, "label") == [("tree", "notes.txt")]
    Path("sheet.csv").write_text("filename,dc.title\nnothing,x\n")
    run("describe", "tree", "--from", "sheet.csv", code=1)


def test_descriptions_follow_a_folder_that_has_moved(open_archive, tree):
    archive = open_archive("[deletion]\ngrace_days = 0\n")
    archive.put(tree, "data")
    archive.describe("data", {"title": "Notes"}, path="notes.txt")
    archive.put(shutil.move(tree, tree.with_name("moved")), "data", moved_from=tree)
    archive.delete("data", version=1)
    archive.purge()
    assert archive.description("data", "notes.txt").fields == {"title": ["Notes"]}
    promises.check_store_is_enough(archive)


def test_an_exported_bag_carries_the_descriptions(archive, tree):
    archive.put(tree, "data")
    fields = {"title": ["Köln"], "description": ["one\ntwo: three"], "subject": ["a", "b"]}
    archive.describe("data", fields)
    archive.describe("data", {"title": "Notes"}, path="notes.txt")
    archive.export("data", "bagit", target="exported")
    (exported := bagit.Bag("exported")).validate()
    assert (exported.info["Title"], exported.info["Subject"]) == ("Köln", ["a", "b"])
    assert exported.info["External-Description"].split() == ["one", "two:", "three"]
    archive.deposit("exported", "again")
    assert archive.description("again").fields == fields | {"description": ["one two: three"]}
    assert archive.description("again", "notes.txt").fields == {"title": ["Notes"]}


def test_the_browser_edits_only_the_fields_that_the_user_has_changed(site):
    site.start(["web"])
    here = (
        f"/holdings/{site.archive.put(trees.build(site.root / 'data', {'a': b'1'}), group='climate').holding}"
    )
    admin, colleague = site.reader("ada"), site.reader("bo", "api")
    form = dict(admin.get(f"{here}/describe").xpath("//main//form[.//textarea]")[0].fields)
    site.archive.describe("data", {"creator": "Meanwhile"})
    page = admin.post(f"{here}/describe", **form | {"title": "<b>Letters</b>", "subject": "a\r\nb"})
    assert "<b>Letters</b>" in page.text_content()
    expected = {"title": ["<b>Letters</b>"], "creator": ["Meanwhile"], "subject": ["a", "b"]}
    assert site.archive.description("data").fields == expected
    admin.post(f"{here}/describe?path={site.root}/data/a", title="Harbour")
    assert "Harbour" in colleague.text(f"{here}/file", path=f"{site.root}/data/a")
    assert "a Harbour" in colleague.text("/holdings", q="harbour")
    colleague.post(f"{here}/describe", 403, title="No")


def test_a_new_file_does_not_take_the_description_of_a_deleted_one(open_archive, tmp_path, home):
    archive = open_archive("[deletion]\ngrace_days = 0\n")
    folder = trees.build(tmp_path / "box", {"a.txt": b"old", "b": b"b"})
    archive.put(folder)
    archive.describe("box", {"title": "zzsecret"}, path="a.txt")
    archive.delete("box", ["a.txt"])
    archive.undelete("box")
    assert archive.description("box", "a.txt").fields == {"title": ["zzsecret"]}
    archive.delete("box", ["a.txt"])
    (folder / "a.txt").write_bytes(b"another file")
    archive.put(folder)
    assert hits(archive, "zzsecret") == []
    assert archive.describe("box", {"creator": "me"}, path="a.txt").fields == {"creator": ["me"]}
    archive.purge()
    assert not [path for path in home.rglob("*") if path.is_file() and b"zzsecret" in path.read_bytes()]
    promises.check_store_is_enough(archive)


def test_a_sheet_that_is_read_back_changes_nothing_about_a_folder_named_objects(archive, tmp_path):
    folder = trees.build(tmp_path / "objects", {"a": b"1"})
    archive.put(folder, "box")
    archive.describe("box", {"title": "Holding"})
    archive.describe("box", {"title": "Folder"}, path=folder)
    Path("sheet.csv").write_text("".join(archive.description_sheet("box")))
    result = archive.describe_from("sheet.csv", "box")
    assert (result.changed, result.unchanged) == (0, 2)


def test_an_accrual_describes_its_folder_and_can_be_corrected_there(archive):
    for name, creator in (("one", "Hansen"), ("two", "Zebrowski")):
        sheet = f"filename,dc.title,dc.creator\nobjects,Box {name},{creator}\n".encode()
        archive.deposit(write(name, {"a": b"1", "metadata.csv": sheet}), "fonds", add=name == "two")
    assert archive.description("fonds", "package-2").fields["creator"] == ["Zebrowski"]
    assert hits(archive, "Zebrowski") == [("fonds",)]
    assert hits(archive, "Hansen Zebrowski") == [("fonds", "package-2")]
    archive.describe("fonds", {"title": "Corrected", "creator": "Berg"}, path="package-2")
    assert hits(archive, "Zebrowski") == []
    assert [hit.title for hit in archive.search_hits("Berg")] == ["Corrected"]
    assert hits(archive, "Zebrowski", all_versions=True) == [("fonds",)]


def test_a_search_of_all_versions_finds_the_files_of_earlier_editions(archive):
    for name in ("first", "second"):
        sheet = f"filename,dc.title\na,{name}title\n".encode()
        archive.deposit(write(name, {"a": b"1", "metadata.csv": sheet}), "book")
    archive.describe("book", {"title": "Corrected"}, path="a")
    for aip, word in enumerate(("firsttitle", "secondtitle"), 1):
        assert hits(archive, word) == []
        (hit,) = archive.search_hits(word, all_versions=True)
        assert (hit.package.aip, [file.title for file in hit.files]) == (aip, [word])
