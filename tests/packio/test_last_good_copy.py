"""No eviction, repair or purge removes the last good bytes, and a lost file costs no other file."""

import errno
import os
import shutil
from contextlib import suppress

import pytest

from longhold.errors import DiskFull, JobFailed, StoreError
from longhold.stores.wrapper import StoreWrapper
from tests.support import promises, trees
from tests.support.faults import (
    TWO_STORES,
    Watched,
    failing,
    flip_at,
    on,
    packs_in,
    records_in,
    rewrite,
    rot,
    unprotect,
)
from tests.support.promises import bytes_in, check_round_trip, findings

A_DAT, B_DAT = (trees.SAMPLE["raw"][name] for name in ("a.dat", "b.dat"))
DRAIN = TWO_STORES + '[policy]\ncopies = ["two"]\ndrain = ["one"]\n'
CACHE = TWO_STORES + '[policy]\ncache = ["one"]\n'
NO_GRACE = "[deletion]\ngrace_days = 0\n"


@pytest.fixture
def two_copies(open_archive, tree):
    archive = open_archive(TWO_STORES + NO_GRACE)
    archive.put(tree)
    archive.migrate()
    assert archive.verify().state == "done"
    return archive


class BadSector(StoreWrapper):
    """In the store "one", a sector of `content` gives an I/O error until its object is written anew."""

    def __init__(self, inner, content):
        super().__init__(inner)
        self.content = content if inner.name == "one" else None

    def read(self, key, offset=0, size=None):
        if self.content and (start := self.inner.read_all(key).find(self.content)) >= 0:
            sector = (start + 600) // 512 * 512
            if offset < sector + 512 and (size is None or offset + size > sector):
                raise StoreError(os.strerror(errno.EIO))
        yield from self.inner.read(key, offset, size)

    def replace(self, key, chunks, max_size):
        self.inner.replace(key, chunks, max_size)
        self.content = None


def restored(archive, out):
    archive.get("tree", target=out, overwrite=True)
    return set(trees.files_in(out / "tree"))


@pytest.mark.parametrize("settings", [DRAIN, CACHE])
@pytest.mark.parametrize("harm", ["file", "index", "record"])
def test_eviction_reads_the_permanent_copy_back(two_copies, open_archive, home, tree, settings, harm):
    if harm == "record":
        flip_at(records_in(home / "second")[0], 100)
    else:
        rot(home / "second", B_DAT if harm == "file" else b'"kind"')
    archive = open_archive(settings)
    assert (archive.evict(everything=True).state, len(packs_in(home / "store"))) == ("partial", 1)
    assert (archive.verify(repair=True) if harm == "record" else archive.migrate()).state == "done"
    assert (archive.evict(everything=True).state, packs_in(home / "store")) == ("done", [])
    check_round_trip(archive, "tree", tree)


def test_eviction_reads_a_tape_copy_that_needs_no_recall(tiered, xrootd, tape, tree, home):
    tape["query_checksum"] = False
    archive = tiered()
    archive.put(tree)
    archive.migrate()
    (bundle,) = xrootd.objects(tape, "bundles/*/*")
    flip_at(bundle, bundle.read_bytes().index(B_DAT))
    assert archive.evict(everything=True).state == "partial"
    assert B_DAT in bytes_in(home / "store")


def test_a_purge_keeps_the_old_pack_while_its_successor_is_rotten(two_copies, open_archive, home, tree):
    def rot_the_successors():
        for pack in set(packs_in(home)) - old:
            rewrite(pack, lambda whole: whole.replace(B_DAT, B_DAT[::-1]))

    def packs_in(folder):
        return folder.glob("*/packs/*/*.tar")

    old = set(packs_in(home))
    two_copies.delete("tree", "tree/notes.txt")
    collector = f"records/000000000/{len(records_in(home / 'store')) + 3:012}"
    assert open_archive(wrap_store=on("written", rot_the_successors, collector)).purge().state == "partial"
    assert old <= set(packs_in(home))


@pytest.mark.parametrize("what", ["packs/", "records/"])
def test_a_repair_that_cannot_write_leaves_the_damaged_object(two_copies, open_archive, home, what):
    rot(home / "store", A_DAT)
    flip_at(records_in(home / "store")[0], 100)
    before = promises.objects_in(home / "store" / what)
    with suppress(JobFailed):
        open_archive(wrap_store=on("chunk", failing(DiskFull("full"), 99), what)).verify(repair=True)
    assert before.items() <= promises.objects_in(home / "store" / what).items()
    assert two_copies.verify(repair=True).state == "done"
    promises.check_sound(two_copies)


def test_a_source_that_rots_during_a_repair_replaces_nothing(two_copies, open_archive, home, out):
    rot(home / "store", A_DAT)
    two_copies.verify()
    harms = iter([lambda: rot(home / "second", B_DAT)])
    archive = open_archive(wrap_store=on("write", lambda: next(harms, bool)()))
    archive.migrate()
    assert B_DAT in bytes_in(home / "store")
    assert {"raw/a.dat", "raw/b.dat"} <= restored(archive, out)


@pytest.mark.parametrize("harm", ["rot", "cut", "bad sector"])
@pytest.mark.parametrize("is_known", [False, True])
def test_the_intact_files_of_a_pack_with_a_lost_file_get_their_second_copy(
    open_archive, home, tree, out, harm, is_known
):
    last = trees.noise(20_000, 3)
    (tree / "raw/deep/z").write_bytes(last)
    (tree / "twin.dat").unlink()  # Files with several names come last in a pack.
    open_archive(TWO_STORES).put(tree)
    (pack,) = packs_in(home / "store")
    unprotect(pack)
    if harm == "rot":
        rot(home / "store", last)
    elif harm == "cut":
        rewrite(pack, lambda whole: whole[: whole.index(last) + 10])
    archive = open_archive(wrap_store=lambda store: BadSector(store, last[9000:] * (harm == "bad sector")))
    if is_known:
        archive.verify(repair=True)
    assert archive.migrate().state == "partial"
    copy = promises.objects_in(home / "second/packs")
    archive.migrate()
    assert promises.objects_in(home / "second/packs") == copy
    pack.unlink()
    assert restored(archive, out) == set(trees.files_in(tree)) - {"raw/deep/z"}


def test_the_intact_files_reach_tape_and_are_purged_from_it(
    tiered, xrootd, tape, home, tree, out, monkeypatch
):
    monkeypatch.setenv("LONGHOLD_DELETION_GRACE_DAYS", "0")
    archive = tiered()
    archive.put(tree)
    pack = rot(home / "store", B_DAT)
    assert findings(archive, archive.migrate()) == [("no-copy", "")]
    pack.unlink()
    assert restored(archive, out) == set(trees.files_in(tree)) - {"raw/b.dat"}
    archive.delete("tree")
    assert (archive.purge().state, xrootd.objects(tape, "packs/*/*")) == ("done", [])


def test_new_damage_beside_a_lost_file_is_repaired_by_the_auditor(two_copies, home, out):
    for store in ("store", "second"):
        rot(home / store, A_DAT)
    two_copies.verify(repair=True)
    rot(home / "store", B_DAT)
    restored(two_copies, out)
    two_copies.run(["auditor"], once=True)
    assert B_DAT in bytes_in(home / "store")


def test_a_bad_sector_is_repaired_from_another_copy(two_copies, open_archive):
    archive = open_archive(wrap_store=lambda store: BadSector(store, B_DAT))
    assert archive.verify().state == "partial"
    assert archive.verify(repair=True).state == archive.verify().state == "done"


def test_a_read_error_is_never_recorded_as_a_loss(open_archive, home, tree):
    open_archive(TWO_STORES + '[policy]\ncopies = ["one"]').put(tree)
    unprotect(*packs_in(home / "store"))
    failing_disk = open_archive(wrap_store=lambda store: BadSector(store, B_DAT))
    job = failing_disk.verify(repair=True)
    assert ("unreadable", "b.dat") in findings(failing_disk, job)
    assert "lost" not in dict(findings(failing_disk, job))
    assert failing_disk.report().lost_files == 0
    assert ("recovery", "failure") not in [(one.type, one.outcome) for one in failing_disk.events("tree")]
    assert open_archive().verify(repair=True).state == "done"


@pytest.mark.parametrize("closed", ["packs/*/*", "packs", "records/*/*1.json"])
def test_a_permission_error_is_reported_and_not_recorded(longhold, home, tree, closed):
    longhold("put", tree)
    (path,) = (home / "store").glob(closed)
    mode = path.stat().st_mode
    path.chmod(0)
    assert "Permission denied" in longhold.as_user("verify", "--repair", code=1).out
    path.chmod(mode)
    report = longhold("report", "--json").json
    assert (report["lost_files"], report["damage_found"], report["stores"][0]["damaged"]) == (0, 0, 0)
    longhold("diff", "tree", tree, "--quick")


def test_a_file_that_reads_correctly_again_is_no_longer_lost(archive, home, tree):
    archive.put(tree)
    shutil.move(home / "store/packs", home / "elsewhere")
    archive.verify(repair=True)
    assert archive.report().lost_files == len(trees.files_in(tree))
    shutil.move(home / "elsewhere", home / "store/packs")
    assert archive.verify().state == "done"
    assert archive.report().lost_files == 0
    check_round_trip(archive, "tree", tree)
    assert archive.diff("tree", tree).safe


@pytest.mark.parametrize("left", ["unfinished", "whole"])
@pytest.mark.parametrize("paths", [None, "tree/notes.txt"])
def test_a_purge_removes_what_a_killed_migrate_has_left(open_archive, home, tree, left, paths):
    archive = open_archive(TWO_STORES + NO_GRACE)
    archive.put(trees.build("other", {"file": b"other"}))
    archive.migrate()
    before = packs_in(home / "store")
    archive.put(tree)
    (pack,) = set(packs_in(home / "store")) - set(before)
    key = str(pack.relative_to(home / "store"))
    leftover = home / "second" / (key if left == "whole" else f".incoming/{key.replace('/', '+')}@0123")
    leftover.parent.mkdir(exist_ok=True)
    shutil.copy(pack, leftover)
    archive.delete("tree", paths)
    assert archive.purge().state == "done"
    assert b"first words" not in bytes_in(home / "store", home / "second")


def test_the_next_command_removes_what_a_killed_migrate_has_left(open_archive, home, tree):
    def die():
        os._exit(0)

    with open_archive(TWO_STORES) as archive:
        archive.put(tree)
    if not (child := os.fork()):
        try:
            open_archive(wrap_store=on("chunk", die)).migrate()
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert list((home / "second/.incoming").iterdir())
    archive.put(tree)
    assert list((home / "second/.incoming").iterdir()) == []


@pytest.mark.parametrize("is_unplugged", [False, True])
def test_verify_fails_while_a_store_of_the_policy_has_no_copy(
    longhold, open_archive, home, tree, is_unplugged
):
    archive = open_archive(TWO_STORES)
    archive.put(tree)
    if is_unplugged:
        archive.migrate()
        (home / "second").rename(home / "unplugged")
    result = longhold("verify", code=1)
    assert "'two'" in result.out
    assert "no damage" not in result.out + result.err
    if is_unplugged:
        (home / "unplugged").rename(home / "second")
    longhold("migrate")
    result = longhold("verify")
    assert "found no damage" in result.out + result.err


@pytest.mark.parametrize("command", ["verify", "migrate"])
def test_a_file_that_cannot_be_read_now_is_not_written_over(two_copies, open_archive, home, tree, command):
    rot(home / "second", B_DAT)
    rot(home / "store", A_DAT)
    failing_disk = open_archive(wrap_store=lambda store: BadSector(store, B_DAT))
    failing_disk.verify(repair=command == "verify")
    failing_disk.migrate()
    assert B_DAT in bytes_in(home / "store")
    archive = open_archive()
    archive.verify(repair=True)
    check_round_trip(archive, "tree", tree)


@pytest.mark.parametrize("linked", ["packs", "records", "one pack", "hard link"])
def test_a_link_to_another_store_is_no_second_copy(two_copies, open_archive, home, tree, linked):
    if linked in ("packs", "records"):
        shutil.rmtree(home / "second" / linked)
        (home / "second" / linked).symlink_to(home / "store" / linked)
    else:
        (copy := packs_in(home / "second")[0]).unlink()
        (os.link if linked == "hard link" else os.symlink)(packs_in(home / "store")[0], copy)
    assert not two_copies.diff("tree", tree).safe
    assert ("shared-file", "") in findings(two_copies, two_copies.verify())
    draining = open_archive(DRAIN)
    assert not draining.diff("tree", tree).safe
    assert draining.evict().state == "partial"
    assert packs_in(home / "store")
    check_round_trip(draining, "tree", tree)


@pytest.mark.parametrize("event", ["stat", "read"])
def test_one_passing_error_does_not_mark_a_copy(two_copies, open_archive, event):
    def fail_once(store):
        failed = []

        def hook(kind, key):
            if kind == event and key.startswith("packs/") and not failed:
                failed.append(key)
                raise StoreError(os.strerror(errno.EIO))

        return Watched(store, hook)

    assert open_archive(wrap_store=fail_once).verify().state == "done"
