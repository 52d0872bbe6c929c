"""A home that was restored from an older backup catches up, and two histories are merged."""

import os
import shutil
from datetime import date

import pytest

from longhold.errors import CatalogMismatch, Conflict, JobFailed, StoreUnavailable
from tests.support import packages, trees
from tests.support.faults import SMALL_PACKS, TWO_STORES, Watched, lose_catalog, records_in
from tests.support.promises import (
    check_no_litter,
    check_round_trip,
    check_store_is_enough,
    files_of,
    objects_in,
    restore_without_longhold,
)

SETTINGS = TWO_STORES + SMALL_PACKS
NO_GRACE = "[deletion]\ngrace_days = 0\n"
OLD = {"a": b"old a", "b": b"old b"}


class Site:
    """The first store and the catalog are backed up. The second store is another disk."""

    def __init__(self, open_archive, home):
        self._open, self.home = open_archive, home
        self.settings = SETTINGS
        self.archive = open_archive(self.settings)

    def reopen(self, more="", wrap_store=None):
        self.archive.close()
        self.archive = self._open(self.settings + more, wrap_store)

    def put(self, label, files, **options):
        """Put a version whose source folder has only these files."""
        folder = self.home.parent / "data"
        for path, content in (old := trees.files_in(folder)).items():
            if files.get(path) != content:
                (folder / path).unlink()
        trees.build(folder, {path: content for path, content in files.items() if old.get(path) != content})
        assert self.archive.put(folder, label, **options).state == "done"
        return folder

    def back_up(self):
        self.archive.migrate()
        self.archive.close()
        shutil.copytree(self.home, self.home.parent / "backup", ignore=shutil.ignore_patterns("second"))

    def restore(self, is_migrated=True):
        """The second store is unplugged afterwards."""
        if is_migrated:
            self.archive.migrate()
        self.archive.close()
        (self.home / "second").rename(self.home.parent / "unplugged")
        shutil.rmtree(self.home)
        shutil.copytree(self.home.parent / "backup", self.home)
        self.reopen()

    def replug(self):
        (self.home.parent / "unplugged").rename(self.home / "second")

    def merge(self):
        """Return the notes of the rebuild, after checking that each store alone has the result."""
        self.replug()
        findings = self.archive.rebuild().findings
        assert {one.severity for one in findings} == {"note"}
        self.check_whole()
        return " ".join(one.reason for one in findings)

    def check_whole(self):
        assert self.archive.migrate().state == "done"
        assert self.archive.verify().state == "done"
        for store in ("store", "second"):
            check_store_is_enough(self.archive, store)

    def everything(self):
        return {
            holding.label: [
                files_of(self.archive, holding.label, version.number)
                for version in self.archive.versions(holding.label)
            ]
            for holding in self.archive.holdings()
        }


@pytest.fixture
def site(open_archive, home):
    """The backup has the holding "old"."""
    site = Site(open_archive, home)
    site.put("old", OLD)
    site.back_up()
    return site


@pytest.mark.parametrize("first", ["put", "retain", "purge", "holdings"])
def test_the_first_command_catches_up_with_a_store_that_is_ahead(site, first, caplog):
    site.put("later", {"x": b"after the backup"})
    site.restore()
    site.replug()
    archive = site.archive
    {
        "put": lambda: site.put("old", OLD),
        "retain": lambda: archive.retain("old", date(2200, 1, 1)),
        "purge": archive.purge,
        "holdings": archive.warnings,
    }[first]()
    assert "has brought the catalog up to date" in caplog.text
    assert files_of(archive, "later") == {"x": b"after the backup"}
    site.check_whole()


def test_nothing_is_written_to_either_history_until_a_rebuild(site):
    site.put("lost", {"x": b"first history"})
    site.restore()
    folder = site.put("new", {"y": b"second history"})
    site.replug()
    before = [objects_in(site.home / store) for store in ("store", "second")]
    for write in (
        lambda: site.archive.put(folder, "other"),
        lambda: site.archive.delete("old"),
        lambda: site.archive.diff("new", folder).safe,
        site.archive.migrate,
        site.archive.purge,
    ):
        with pytest.raises(CatalogMismatch, match="longhold rebuild"):
            write()
    assert [objects_in(site.home / store) for store in ("store", "second")] == before


@pytest.mark.parametrize("has_catalog", [True, False])
def test_a_rebuild_keeps_the_holdings_of_both_histories(site, has_catalog):
    site.put("lost", {"x": b"first history"})
    site.restore()
    site.put("new", {"y": b"second history"})
    if not has_catalog:
        site.archive.close()
        lose_catalog(site.home)
    assert "was merged into the other" in site.merge()
    assert site.everything() == {
        "old": [OLD],
        "lost": [{"x": b"first history"}],
        "new": [{"y": b"second history"}],
    }
    for store in ("store", "second"):
        check_no_litter(site.home / store)
    assert site.archive.rebuild().findings == []


def test_each_version_of_a_holding_that_both_changed_stays_exactly_as_it_was(site, tmp_path):
    site.put("old", first := OLD | {"a": b"a of the first", "first": b"1"})
    site.restore()
    site.put("old", second := OLD | {"b": b"b of the second", "second": b"2"})
    site.put("old", third := second | {"third": b"3"})
    assert "version 2 of the later history is now version 3" in site.merge()
    assert site.everything() == {"old": [OLD, first, second, third]}
    assert list(site.archive.deletions()) == []
    done = restore_without_longhold(site.home / "second", out := tmp_path / "by-script")
    assert (done.returncode, done.stderr) == (0, "")
    (top,) = out.glob("OUT/*/old")
    assert trees.files_in(f"{top}{tmp_path}/data") == third
    site.put("old", fourth := third | {"a": b"a after the merge"})
    assert files_of(site.archive, "old") == fourth


def test_hard_links_across_renumbered_packs_keep_their_content(site, tmp_path):
    site.put("lost", {name: name.encode() for name in "uvwxyz"})
    site.restore()
    folder = trees.build(tmp_path / "linked", {name: name.encode() * 9 for name in "abcdefg"})
    os.link(folder / "a", folder / "y")
    os.link(folder / "e", folder / "z")
    site.archive.put(folder)
    site.merge()
    check_round_trip(site.archive, "linked", folder)
    done = restore_without_longhold(site.home / "second", out := tmp_path / "by-script")
    assert (done.returncode, done.stderr) == (0, "")
    (top,) = out.glob("OUT/*/linked")
    assert trees.files_in(f"{top}{folder}") == trees.files_in(folder)
    site.reopen(NO_GRACE)
    site.archive.delete("linked", [folder / "a"])
    assert site.archive.purge().state == "done"
    (folder / "a").unlink()
    assert files_of(site.archive, "linked") == trees.files_in(folder)
    site.check_whole()


def test_a_label_that_both_histories_gave_gets_a_number(site):
    site.put("same", {"x": b"first history"})
    site.restore()
    site.put("same", {"x": b"second history"})
    assert "renamed to 'same-2'" in site.merge()
    assert site.everything() == {
        "old": [OLD],
        "same": [{"x": b"first history"}],
        "same-2": [{"x": b"second history"}],
    }


@pytest.mark.parametrize("deleting", ["first", "second"])
@pytest.mark.parametrize("paths", [None, ["data/a"]])
def test_a_deletion_that_only_one_history_has_is_dropped(site, deleting, paths):
    for history in ("first", "second"):
        if history == deleting:
            site.archive.delete("old", paths)
        else:
            site.put("old", OLD | {"c": b"relies on a and b"})
        if history == "first":
            site.restore()
    assert "delete it again" in site.merge()
    assert site.everything() == {"old": [OLD, OLD | {"c": b"relies on a and b"}]}
    assert list(site.archive.deletions()) == []


@pytest.mark.parametrize("paths", [None, ["data/a"]])
def test_files_that_the_restored_home_has_purged_come_back_from_the_other_store(site, paths):
    site.put("old", OLD | {"c": b"relies on a and b"})
    site.restore()
    site.reopen(NO_GRACE)
    site.archive.delete("old", paths)
    site.archive.purge()
    site.merge()
    assert site.everything() == {"old": [OLD, OLD | {"c": b"relies on a and b"}]}


@pytest.mark.parametrize("paths", [None, ["data/a"]])
def test_a_put_keeps_the_files_that_the_first_history_has_purged(site, paths):
    site.reopen(NO_GRACE)
    site.archive.delete("old", paths)
    assert site.archive.purge().state == "done"
    site.restore()
    site.put("old", OLD | {"c": b"relies on a and b"})
    site.merge()
    assert site.everything() == {"old": [OLD, OLD | {"c": b"relies on a and b"}]}


@pytest.mark.parametrize("keeping", ["undelete", "hold"])
def test_files_that_one_history_has_purged_and_the_other_wants_kept_are_kept(open_archive, home, keeping):
    site = Site(open_archive, home)
    site.put("old", OLD)
    if keeping == "undelete":
        site.reopen(NO_GRACE)
        site.archive.delete("old")
    site.back_up()
    if keeping == "hold":
        site.reopen(NO_GRACE)
        site.archive.delete("old")
    assert site.archive.purge().tally.removed == 1
    site.restore()
    site.archive.undelete("old") if keeping == "undelete" else site.archive.set_legal_hold("old", "a case")
    assert "delete it again" in site.merge()
    assert site.everything() == {"old": [OLD]}


def test_a_merge_names_a_purged_holding_that_the_other_history_has_tagged(site):
    site.reopen(NO_GRACE)
    site.archive.delete("old")
    site.archive.purge()
    site.restore()
    site.archive.update("old", tags={"a": "b"})
    site.replug()
    assert any("'old' stays deleted" in one.reason for one in site.archive.rebuild().findings)


def test_a_rebuild_refuses_if_each_history_builds_on_what_the_other_has_purged(open_archive, home):
    def purge_and_put(purged, changed):
        site.reopen(NO_GRACE)
        site.archive.delete(purged, ["data/a"])
        site.archive.purge()
        site.put(changed, OLD | {"c": b"relies on a and b"})

    site = Site(open_archive, home)
    site.put("red", OLD)
    site.put("blue", OLD)
    site.back_up()
    purge_and_put("red", "blue")
    site.restore()
    purge_and_put("blue", "red")
    site.replug()
    with pytest.raises(Conflict, match=r"purged files of the holding '.*will not contain the purged files"):
        site.archive.rebuild()
    site.archive.rebuild(force=True)
    assert [files_of(site.archive, label).keys() for label in ("red", "blue")] == [
        {"b", "c"},
        {"a", "b", "c"},
    ]


def test_the_stricter_retention_and_all_tags_stay(site):
    site.archive.retain("old", date(2300, 1, 1))
    site.archive.update("old", tags={"first": "1"})
    site.restore()
    site.archive.retain("old", date(2200, 1, 1))
    site.archive.set_legal_hold("old", "a court case")
    site.archive.update("old", tags={"second": "2"})
    site.merge()
    holding = site.archive.holding("old")
    assert (holding.retain_until.year, holding.legal_hold) == (2300, "a court case")
    assert holding.tags == {"first": "1", "second": "2"}


def test_both_histories_keep_their_versions_of_an_asset(open_archive, home, tmp_path):
    def deposit(content):
        site.archive.deposit(packages.write(tmp_path / "bag.zip", packages.bag({"file": content})))

    site = Site(open_archive, home)
    deposit(b"shared")
    site.back_up()
    deposit(b"first history")
    site.restore()
    deposit(b"second history")
    site.merge()
    dips = [packages.retrieved(site.archive, "bag-1", tmp_path / "dip.tar", version=n) for n in (1, 2, 3)]
    contents = [data for dip in dips for path, data in dip.items() if path.endswith("data/file")]
    assert contents == [b"shared", b"first history", b"second history"]


@pytest.mark.parametrize("event", ["write", "delete"])
@pytest.mark.parametrize("after", range(3))
def test_a_merge_that_is_cut_short_and_loses_its_catalog_can_be_run_again(site, event, after):
    site.put("old", first := OLD | {"first": b"1"})
    site.restore()
    site.put("old", second := OLD | {"second": b"2"})
    site.put("new", {"y": b"second history"})
    site.replug()
    seen = []

    def hook(kind, key):
        seen.extend([key] * (kind == event and key.startswith("records/")))
        if len(seen) > after:
            raise KeyboardInterrupt

    site.reopen(wrap_store=lambda store: Watched(store, hook))
    with pytest.raises(KeyboardInterrupt):
        site.archive.rebuild()
    site.reopen()
    lose_catalog(site.home)
    site.archive.rebuild()
    assert site.everything() == {"old": [OLD, first, second], "new": [{"y": b"second history"}]}
    site.check_whole()


@pytest.mark.parametrize("refusing", [{"two"}, {"one", "two"}])
def test_stores_that_refuse_the_merged_records_keep_both_histories(site, refusing):
    site.put("lost", {"x": b"first history"})
    site.restore()
    site.put("new", {"y": b"second history"})
    site.replug()

    def refuse(store):
        def hook(kind, key):
            if store.name in refusing and kind == "write":
                raise StoreUnavailable("the store is full")

        return Watched(store, hook)

    site.reopen(wrap_store=refuse)
    assert "skipped" in {one.severity for one in site.archive.rebuild().findings}
    site.reopen()
    lose_catalog(site.home)
    site.archive.rebuild()
    assert site.everything().keys() == {"old", "lost", "new"}
    site.check_whole()


def test_a_get_from_before_a_merge_cannot_be_retried_with_its_old_numbers(site, out):
    site.put("lost", {"x": b"first history"})
    site.restore()
    site.put("new", {"y": b"second history"})
    job = site.archive.get("new", target=out, queue=True)
    site.merge()
    with pytest.raises((Conflict, JobFailed), match="merged two histories"):
        site.archive.retry(job.id)
    assert not out.exists()


def test_diff_says_no_while_the_second_store_believes_in_a_deletion(site):
    folder = site.put("old", OLD)
    deletion = site.archive.delete("old")
    (site.home / "second").rename(site.home.parent / "unplugged")
    site.archive.undelete(deletion.id)
    site.replug()
    assert len(records_in(site.home / "second")) < len(records_in(site.home / "store"))
    assert not site.archive.diff("old", folder).safe
    site.archive.migrate()
    assert site.archive.diff("old", folder).safe


def test_a_history_that_only_tape_has_is_merged(tiered, xrootd, tape, home, tmp_path):
    def put(label):
        archive.put(trees.build(tmp_path / label, {"file": label.encode()}))

    archive = tiered()
    put("old")
    archive.migrate()
    archive.close()
    shutil.copytree(home, tmp_path / "backup")
    put("lost")
    archive.migrate()
    archive.close()
    shutil.rmtree(home)
    shutil.copytree(tmp_path / "backup", home)
    with pytest.raises(CatalogMismatch, match="longhold rebuild"):
        tiered().put(tmp_path / "old", "refused")

    def hide_tape(store):
        def hook(kind, key):
            if store.has_tape:
                raise StoreUnavailable("the tape server is down")

        return Watched(store, hook)

    archive = tiered(wrap_store=hide_tape)
    put("new")
    archive.close()
    (archive := tiered()).rebuild()
    assert archive.migrate().state == "done"
    archive.close()
    shutil.rmtree(home)
    (archive := tiered()).rebuild(force=True)
    for label in ("old", "lost", "new"):
        assert files_of(archive, label) == {"file": label.encode()}


def test_a_pack_that_was_lost_with_the_home_is_named_and_needs_no_force(site):
    folder = site.put("lost", {"x": b"never reached the second store"})
    site.archive.update("lost", tags={"its records": "did"})
    site.restore(is_migrated=False)
    site.replug()
    with pytest.raises(CatalogMismatch, match="longhold rebuild"):
        site.archive.put(folder, "other")
    (finding,) = site.archive.rebuild().findings
    assert (finding.severity, "of the holding 'lost' are unknown" in finding.reason) == ("failed", True)
    assert site.archive.rebuild().findings == [finding]
    assert files_of(site.archive, "old") == OLD


@pytest.mark.parametrize("ends_first", [True, False])
def test_a_merge_never_brings_back_a_grant_that_one_history_has_ended(open_archive, home, ends_first):
    site = Site(open_archive, home)
    site.put("old", OLD)
    for name in ("grace", "hedy", "ida"):
        site.archive.users.add(name, ["api"])
    site.archive.share("old", user="grace")
    site.archive.add_link("old")
    site.back_up()

    def end():
        site.archive.share("old", user="hedy")
        site.archive.unshare("old")

    def share():
        site.archive.share("old", user="hedy")
        site.archive.share("old", user="ida")
        site.archive.hand_over("old", owner="ida", group="ida")

    first, second = (end, share) if ends_first else (share, end)
    first()
    site.restore()
    second()
    site.merge()
    assert [grant.name for grant in site.archive.grants("old")] == ["ida"]
    assert site.archive.holding("old").owner == "ida"
    assert [one.group for one in site.archive.usage()] == ["ida"]


def test_a_merge_keeps_descriptions_accruals_and_the_longer_embargo(site):
    site.archive.describe("old", {"title": "Of the first"}, path="a")
    site.archive.embargo("old", date(2300, 1, 1))
    site.restore()
    site.archive.describe("old", {"title": "Of the second"})
    site.archive.embargo("old", date(2200, 1, 1))
    sheet = b"filename,dc.title\nb,Deposited\n"
    site.archive.deposit(packages.write("one", {"a": b"1"}), "fonds")
    site.archive.deposit(packages.write("two", {"b": b"2", "metadata.csv": sheet}), "fonds", add=True)
    assert "stays under embargo until 2300" in site.merge()
    titles = [one.fields["title"] for one in site.archive.descriptions("old")]
    assert titles == [["Of the second"], ["Of the first"]]
    assert site.archive.description("fonds", "b").fields == {"title": ["Deposited"]}
    assert "package/a" in packages.retrieved(site.archive, "fonds")


def test_a_merge_keeps_apart_two_accruals_that_had_the_same_number(site):
    site.archive.deposit(packages.write("one", {"a": b"1"}), "fonds")
    shutil.rmtree(site.home.parent / "backup")
    site.back_up()
    site.reopen()
    site.archive.deposit(packages.write("two", {"x": b"x", "same": b"first"}), "fonds", add=True)
    site.restore()
    site.archive.deposit(packages.write("three", {"y": b"y", "same": b"second"}), "fonds", add=True)
    site.merge()
    first = {"package/a": b"1", "package-2/x": b"x", "package-2/same": b"first"}
    second = {"package/a": b"1", "package-2/y": b"y", "package-2/same": b"second"}
    assert [packages.retrieved(site.archive, "fonds", version=n) for n in (2, 3)] == [first, second]
    site.archive.delete("fonds", aip=2)
    assert packages.retrieved(site.archive, "fonds") == second


def test_a_prune_keeps_a_freed_file_whose_version_a_merge_has_renumbered(site):
    site.put("old", OLD | {"a": b"the first history"})
    site.restore()
    folder = site.put("old", OLD | {"freed": b"the only copy"})
    site.reopen("[policy]\ncopies = ['one']\ndrain = ['two']\n")
    assert "deleted" in [outcome.action for outcome in site.archive.free("old", folder / "freed")]
    site.reopen()
    site.merge()
    site.put("old", OLD | {"freed": b"another file of that name"})
    site.archive.prune("old", keep_last=1)
    assert b"the only copy" in [files.get("freed") for files in site.everything()["old"]]


def test_a_merge_keeps_a_file_that_shares_content_with_a_pack_that_a_purge_has_rewritten(site, out):
    site.reopen(NO_GRACE)
    site.archive.delete("old", [site.home.parent / "data/a"])
    assert site.archive.purge().state == "done"
    site.put("old", newest := {"b": OLD["b"], "copy of b": OLD["b"]}, snapshot=True)
    site.restore()
    site.put("old", OLD | {"c": b"the restored home"})
    site.merge()
    assert site.everything()["old"][-1] == OLD | newest  # A merge carries no deletion over.
    assert restore_without_longhold(site.home / "store", out).returncode == 0
    assert [path.read_bytes() for path in out.rglob("copy of b")] == [OLD["b"]]
