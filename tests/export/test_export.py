import json
import subprocess
from pathlib import Path

import bagit
import pytest

from longhold.errors import Conflict, Damaged
from longhold.export import copier
from tests.support import packages, trees
from tests.support.faults import TWO_STORES, rot
from tests.support.web import peer

AWKWARD = {b"caf\xe9": b"latin", "line\nbreak": b"2", "100%": {"blank ": b"3"}, 'é "quoted"': b"4"}


@pytest.fixture
def two_versions(archive, tree):
    archive.put(trees.build(tree, AWKWARD), tags={"year": "2024"})
    (tree / "notes.txt").write_text("other words")
    (tree / "raw/b.dat").rename(tree / "moved.dat")
    archive.put(tree, snapshot=True)


def validate_ocfl(folder):
    done = subprocess.run([peer("ocfl-validate.py"), folder], capture_output=True, text=True)
    assert (done.returncode, " is VALID" in done.stdout + done.stderr) == (0, True), done.stdout + done.stderr


def test_a_bag_is_valid_and_its_index_gives_the_true_names(two_versions, longhold, tree):
    shown = longhold("export", "tree", "--as", "bagit")
    assert "1 symbolic link" in shown.err
    (bag := bagit.Bag("tree.bagit")).validate()
    assert (bag.info["External-Identifier"], bag.info["Longhold-Tag"]) == ("tree", "year:2024")
    lines = map(json.loads, Path("tree.bagit/longhold/index.jsonl").read_text().splitlines())
    packed = {line["path"]: Path("tree.bagit", line["packed_as"]) for line in lines if "sha256" in line}
    assert packed[f"{tree}/caf%E9"].read_bytes() == b"latin"
    assert sorted(file.read_bytes() for file in packed.values()) == sorted(trees.files_in(tree).values())
    assert "already exists" in longhold("export", "tree", "--as", "bagit", code=1).err
    longhold("deposit", "tree.bagit", "--id", "again")


def test_an_ocfl_object_is_valid_and_has_each_version_with_its_content_once(two_versions, archive, out):
    assert archive.export("tree", "ocfl", target=out).versions == [1, 2]
    validate_ocfl(out)
    inventory = json.loads((out / "inventory.json").read_text())

    def content(version, name):
        (digest,) = (key for key, names in inventory["versions"][version]["state"].items() if name in names)
        return (out / inventory["manifest"][digest][0]).read_bytes()

    assert [content(version, "data/tree/notes.txt") for version in ("v1", "v2")] == [
        b"first words",
        b"other words",
    ]
    assert content("v2", "data/tree/moved.dat") == trees.SAMPLE["raw"]["b.dat"]
    assert list(trees.files_in(out / "v2/content/data")) == ["tree/notes.txt"]


def test_an_asset_and_a_holding_with_no_file(archive, tmp_path):
    archive.deposit(packages.write("sip.zip", packages.uof()))
    archive.put(trees.build(tmp_path / "hollow", {"nothing": {}}))
    for place, label in enumerate((packages.ID, "hollow")):
        archive.export(label, "bagit", target=f"bag-{place}")
        bagit.Bag(f"bag-{place}").validate()
    archive.export(packages.ID, "ocfl", target="object")
    validate_ocfl("object")


def test_an_export_is_whole_or_not_there(archive, home, tree, out):
    archive.put(tree)
    with pytest.raises(Conflict):
        archive.export("tree", "bagit", target=tree)
    rot(home / "store", b"first words")
    with pytest.raises(Damaged, match=r"notes\.txt"):
        archive.export("tree", "ocfl", target=out / "object")
    assert list(out.iterdir()) == []


def test_names_that_the_target_cannot_tell_apart_stop_it(archive, tree, out, monkeypatch):
    archive.put(trees.build(tree, {"NOTES.txt": b"others"}))
    monkeypatch.setattr(copier, "payload_name", lambda path: b"data" + path.lower())  # As exFAT would.
    with pytest.raises(Conflict, match="as the same name"):
        archive.export("tree", "bagit", target=out)
    assert not out.exists()


def test_a_deletion_meanwhile_stops_it(archive, tmp_path, out):
    tree = trees.build(tmp_path / "tree", {f"{number:05}": b"1" for number in range(copier.PAGE + 5)})
    archive.put(tree)
    with pytest.raises(Conflict, match="changed during the export"):
        archive.export(
            "tree",
            "bagit",
            target=out,
            progress=lambda tally: tally.size == 1 and archive.delete("tree", max(tree.iterdir())),
        )


def test_a_damaged_copy_is_passed_over(open_archive, home, tmp_path, out):
    archive, large = open_archive(TWO_STORES), trees.noise(9 * 2**20)
    archive.put(trees.build(tmp_path / "tree", {"large": large}))
    archive.migrate()
    rot(home / "store", large[:99])
    archive.export("tree", "bagit", target=out)
    assert (out / "data/tree/large").read_bytes() == large
