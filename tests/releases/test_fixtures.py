"""Each release has left a small archive here. Every later one must open, verify and rebuild it."""

import json
import shutil
import tarfile
from importlib.metadata import version
from pathlib import Path

import pytest

from longhold import Archive
from longhold.accounts.sign_in import SignInService
from tests.releases.make_fixture import PASSWORD, SHARED, describe
from tests.support import encoded, packages, promises, trees
from tests.support.faults import lose_catalog

FIXTURES = sorted(Path(__file__).parent.glob("*.tar.xz"))


def test_this_release_has_a_fixture():
    assert f"{version('longhold')}.tar.xz" in [fixture.name for fixture in FIXTURES]


@pytest.mark.parametrize("way", ["as it is", "rebuilt", "from tape alone", "from its backup"])
@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture.name)
def test_the_archive_of_a_release_opens_with_nothing_lost(fixture, way, open_archive, home, tmp_path):
    with tarfile.open(fixture) as packed:
        packed.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())
    if way != "as it is":
        lose_catalog(home)
    if way == "from tape alone":
        shutil.rmtree(home / "store")
    archive = open_archive()
    if way == "from its backup":
        archive.restore_catalog()
    if way != "as it is":
        codes = {finding.code for finding in archive.rebuild(force=True).findings} - {"store-down"}
        # A purge of release 0.1.0 erased no names.
        assert codes == ({"not-erased"} if fixture.name == "0.1.0.tar.xz" else set())
    if way in ("as it is", "from its backup"):
        assert (
            SignInService(archive._catalog, archive.settings)
            .by_password("reader", PASSWORD, "")
            .is_in_group("library")
        )

    assert [holding.label for holding in archive.holdings()] == ["tree", packages.ID]
    assert archive.holding("tree").tags == {"place": "Köln", "year": "2026"}
    for number in (1, 2):
        assert archive.get("tree", target=f"out-{number}", version=number).state == "done"
        assert describe(f"out-{number}/tree") == expected[str(number)]
    assert {name: content.hex() for name, content in packages.retrieved(archive).items()} == expected["dip"]
    assert [result.identifier for result in archive.search("neue")] == [packages.ID]
    assert archive.holding(packages.ID).retain_until.year == 2999
    assert archive.undelete("deleted").files == 3
    archive.put("out-2/tree", "later")
    archive.migrate()
    assert archive.verify(recall=True).state == "done"
    assert b"purged for good" not in promises.bytes_in(home / "store", home / "tape")


@pytest.mark.parametrize("way", ["as it is", "rebuilt", "from the encrypted store alone", "with bad sectors"])
@pytest.mark.parametrize("fixture", FIXTURES[1:], ids=lambda fixture: fixture.name)
def test_what_only_format_2_has_opens_with_nothing_lost(fixture, way, tmp_path):
    with tarfile.open(fixture) as packed:
        packed.extractall(tmp_path, filter="data")
    home = tmp_path / "format-2/home"
    if way == "from the encrypted store alone":
        shutil.rmtree(home / "store")
    if way == "with bad sectors":
        for path in home.glob("*/packs/*/*.tar"):
            path.write_bytes(bytes(byte ^ 1 for byte in path.read_bytes()[:1024]) + path.read_bytes()[1024:])
    elif way != "as it is":
        lose_catalog(home)
    with Archive(home) as archive:
        if way not in ("as it is", "with bad sectors"):
            assert {finding.code for finding in archive.rebuild(force=True).findings} <= {"store-down"}
        holding = archive.holding("moved")
        assert (holding.owner, holding.embargo_until.year) == ("reader", 2999)
        assert [version.note for version in archive.versions("moved")] == ["the first version", None]
        assert [item.fields for item in archive.descriptions("moved")] == [
            {"title": ["Köln"]},
            {"creator": ["Ada", "Bo"]},
        ]
        assert sorted(grant.kind for grant in archive.grants("moved")) == ["group", "link"]
        assert promises.files_of(archive, "moved", 1) == {"a": SHARED}
        assert archive.get("moved", target=tmp_path / "out").state == "done"
        restored = tmp_path / "out/second-place"
        assert trees.files_in(restored) == dict.fromkeys(("a", "copy", "link"), SHARED)
        assert [(restored / name).stat().st_nlink for name in ("a", "copy", "link")] == [1, 2, 2]
        assert {b"first", b"accrual"} <= set(packages.retrieved(archive, "asset").values())
        archive.migrate()
        assert archive.verify(repair=True).state == "done"
    assert b"erased-name" not in promises.bytes_in(home / "store") + encoded.plain_bytes_in(
        home / "encrypted", home / encoded.KEY_NAME
    )
