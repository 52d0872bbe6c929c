"""Each release has left a small archive here. Every later one must open, verify and rebuild it."""

import json
import shutil
import tarfile
from importlib.metadata import version
from pathlib import Path

import pytest

from longhold.accounts.sign_in import SignInService
from tests.releases.make_fixture import PASSWORD, describe
from tests.support import packages, promises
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
        assert [
            finding for finding in archive.rebuild(force=True).findings if finding.code != "store-down"
        ] == []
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
