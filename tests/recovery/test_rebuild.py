import shutil

import pytest

from longhold.errors import (
    CatalogDamaged,
    CatalogError,
    CatalogMismatch,
    Conflict,
    NotFound,
    StoreUnavailable,
)
from tests.support.backends import on_every_backend
from tests.support.faults import (
    SMALL_PACKS,
    TWO_STORES,
    flip_at,
    lose_catalog,
    pack_with,
    packs_in,
    records_in,
    rewrite,
    unprotect,
)
from tests.support.promises import check_round_trip, check_sound, contents, findings, objects_in


@pytest.fixture
def archive(open_archive, tree):
    archive = open_archive(SMALL_PACKS)
    archive.put(tree, "draft", tags={"a": "1"})
    archive.update("draft", new_label="tree", tags={"b": "2"})
    archive.close()
    return archive


@on_every_backend
def test_a_lost_catalog_is_never_taken_for_an_empty_archive_and_comes_back_whole(archive, home, tree):
    before, stored = contents(archive), objects_in(home / "store")
    archive.close()
    lose_catalog(home)
    for call in (archive.holdings, lambda: archive.put(tree), archive.verify):
        with pytest.raises(CatalogMismatch, match="longhold rebuild"):
            call()
    assert archive.rebuild().findings == []
    assert (contents(archive), objects_in(home / "store")) == (before, stored)
    assert archive.put(tree).tally.unchanged == 11
    check_round_trip(archive, "tree", tree)


def test_a_corrupt_catalog_is_named_and_kept_aside(archive, home, tree):
    rewrite(home / "catalog.db", lambda old: b"x" * len(old))
    with pytest.raises(CatalogDamaged, match="longhold rebuild"):
        archive.holding("tree")
    assert archive.rebuild().replaced_catalog == str(home / "catalog.db.replaced-1")
    check_round_trip(archive, "tree", tree)


def test_a_catalog_from_a_backup_refuses_to_write_until_it_is_rebuilt(archive, home, tree, tmp_path, out):
    shutil.copy(home / "catalog.db", tmp_path / "backup")
    archive.put(tree / "raw", "later")
    archive.close()
    shutil.copy(tmp_path / "backup", home / "catalog.db")
    with pytest.raises(CatalogMismatch, match="behind"):
        archive.put(tree, "third")
    assert findings(archive, archive.get("tree", target=out)) == [("catalog-mismatch", "")]
    archive.rebuild()
    check_round_trip(archive, "later", tree / "raw")
    check_sound(archive)


def test_another_archives_store_is_not_written_to(archive, open_archive, home, tree, tmp_path):
    open_archive(home=tmp_path / "other").put(tree)
    shutil.rmtree(home / "store")
    shutil.copytree(tmp_path / "other/store", home / "store")
    before = objects_in(home / "store")
    with pytest.raises(CatalogMismatch, match="belongs to archive"):
        archive.put(tree, "new")
    assert objects_in(home / "store") == before


@pytest.mark.parametrize("code", ["missing-record", "bad-record", "bad-index"])
def test_a_loss_is_reported_and_costs_only_its_own_pack(archive, home, code):
    if code == "missing-record":
        unprotect(record := records_in(home / "store")[0])
        record.unlink()
    elif code == "bad-record":
        flip_at(records_in(home / "store")[0], 150)
    else:
        pack = pack_with(home / "store", b"first words")
        flip_at(pack, pack.read_bytes().index(b'"kind"'))
    with pytest.raises(Conflict, match="nothing was changed"):
        archive.rebuild()
    assert len(list(archive.entries("tree"))) == 11
    packs = packs_in(home / "store")
    assert [one.code for one in archive.rebuild(force=True).findings if one.severity == "failed"] == [code]
    assert len(list(archive.entries("tree"))) == 8
    assert packs_in(home / "store") == packs


def test_any_one_complete_store_is_enough(open_archive, home, tree, tmp_path):
    archive = open_archive(TWO_STORES)
    archive.put(tree, tags={"a": "1"})
    archive.migrate()
    shutil.copytree(home / "second", tmp_path / "new/store")
    rebuilt = open_archive(home=tmp_path / "new")
    rebuilt.rebuild()
    assert contents(rebuilt) == contents(archive)


def test_there_is_nothing_to_rebuild_in_a_mistyped_home(open_archive, tmp_path):
    with pytest.raises(NotFound):
        open_archive(home=tmp_path / "typo").rebuild()
    assert not (tmp_path / "typo").exists()


@pytest.fixture
def first_store_unmounted(open_archive, home, tree):
    """The catalog is lost, and the second store lags behind the first."""
    archive = open_archive(TWO_STORES)
    archive.put(tree, "one")
    archive.migrate()
    archive.put(tree, "two")
    archive.close()
    lose_catalog(home)
    (home / "store").rename(home / "unmounted")
    return archive


def test_no_new_store_is_started_where_a_rebuild_could_not_look(first_store_unmounted, tree):
    archive = first_store_unmounted
    assert [finding.code for finding in archive.rebuild().findings] == ["store-down"]
    with pytest.raises(StoreUnavailable):
        archive.put(tree, "three")
    archive.rebuild(force=True)
    archive.migrate()
    assert archive.diff("one", tree).safe


def test_a_store_that_was_given_up_and_comes_back_is_merged(first_store_unmounted, home, tree):
    archive = first_store_unmounted
    archive.rebuild(force=True)
    archive.put(tree, "three")
    archive.migrate()
    shutil.rmtree(home / "store")
    (home / "unmounted").rename(home / "store")
    assert "forked" in [finding.code for finding in archive.rebuild().findings]
    assert {holding.label for holding in archive.holdings()} == {"one", "two", "three"}


def test_a_process_that_runs_on_leaves_a_lost_catalog_and_follows_the_new_one(open_archive, home, tree):
    (running := open_archive()).put(tree, "before")
    lose_catalog(home)
    with pytest.raises(CatalogError, match="has disappeared"):
        running.put(tree, "lost")
    (other := open_archive()).rebuild()
    running.put(tree, "after")
    running.close()
    assert [holding.label for holding in other.holdings()] == ["after", "before"]
