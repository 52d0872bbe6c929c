import random
from datetime import UTC, datetime, timedelta

import pytest

from longhold import LongholdError, Version
from longhold.lifecycle.pruning import _kept_by_rules
from longhold.model.history import KeepRules
from tests.support import promises, trees


def numbers(archive, label="data"):
    return [version.number for version in archive.versions(label)]


def put(archive, top, files, **options):
    """Make the folder have exactly these files, and put it."""
    top.mkdir(exist_ok=True)
    for path in top.iterdir():
        if files.get(path.name) != path.read_bytes():
            path.unlink()
    trees.build(top, {name: content for name, content in files.items() if not (top / name).exists()})
    return archive.put(top, "data", snapshot=True, **options).version


def test_the_rules_count_periods_that_have_a_finished_version():
    start = datetime(2025, 12, 30, 12, tzinfo=UTC)
    days = [0, 1, 2, 2.1, 6, 40, 40.1, 41]
    versions = [
        Version(number, start + timedelta(days=day), b"/", b"/", number != 7, 0, 0, 0, 0, 0)
        for number, day in enumerate(days, 1)
    ]
    for rules, kept in {
        KeepRules(last=2): {6, 8},
        KeepRules(daily=4): {4, 5, 6, 8},
        KeepRules(weekly=9): {4, 5, 6, 8},
        KeepRules(monthly=2): {5, 8},
        KeepRules(yearly=5): {2, 8},
    }.items():
        assert _kept_by_rules(versions, rules, UTC).keys() == kept, rules


def test_a_prune_is_one_deletion_that_can_be_undone(either, run, tmp_path):
    for content in (b"one", b"two", b"three", b"four"):
        put(either, tmp_path / "data", {"file": content})
    assert "needs a rule" in run("prune", "data", code=2).err
    assert "would delete 2 versions" in run("prune", "data", "--keep-last", 2, "--dry-run").out
    assert numbers(either) == [1, 2, 3, 4]
    assert run("prune", "data", "--keep-last", 2, "--json").json["deletion"]["versions"] == [1, 2]
    assert numbers(either) == [3, 4]
    assert "every version of 'data' stays" in run("prune", "data", "--keep-last", 2).out
    run("undelete", "data")
    assert run("cat", "data", "file", "--version", 1).out == "one"
    either.set_legal_hold("data", "audit")
    assert "legal hold" in run("prune", "data", "--keep-last", 1, code=1).err
    assert numbers(either) == [1, 2, 3, 4]


def test_the_last_version_with_a_deleted_file_stays_unless_that_is_asked_for(archive, longhold, tmp_path):
    for files in ({"a": b"1", "gone": b"g"}, {"a": b"2", "gone": b"g"}, {"a": b"3"}, {"renamed": b"3"}):
        put(archive, tmp_path / "data", files)
    assert "such as " + str(tmp_path / "data/gone") in longhold("prune", "data", "--keep-last", 1).out
    assert numbers(archive) == [2, 4]
    longhold("prune", "data", "--keep-last", 1, "--drop-deleted-files")
    assert numbers(archive) == [4]


def test_a_freed_file_is_not_taken_for_an_old_state_of_its_successor(archive, tmp_path):
    top = tmp_path / "data"
    put(archive, top, {"result": b"of the first run"})
    list(archive.free("data", top))
    for content in (b"a draft", b"of the second run"):
        put(archive, top, {"result": content})
    archive.rebuild()
    archive.prune("data", keep_last=1)
    assert numbers(archive) == [1, 3]


def test_the_versions_before_a_move_can_be_pruned(archive, tmp_path):
    put(archive, tmp_path / "data", {"edited": b"1", "same": b"s"})
    put(archive, tmp_path / "moved", {"edited": b"2", "same": b"s"}, moved_from=tmp_path / "data")
    archive.prune("data", keep_last=1)
    assert numbers(archive) == [2]


def test_a_plan_that_no_longer_applies_deletes_nothing(archive, tmp_path):
    for content in (b"1", b"2"):
        put(archive, tmp_path / "data", {"file": content})
    shown = archive.prune("data", keep_last=1, dry_run=True).deletion
    put(archive, tmp_path / "data", {"file": b"3"})
    with pytest.raises(LongholdError, match="has changed"):
        archive.prune("data", keep_last=1, expected=shown)
    assert numbers(archive) == [1, 2, 3]


@pytest.mark.parametrize("seed", range(2))
def test_no_sequence_of_prunes_loses_a_deleted_file(open_archive, tmp_path, seed):
    archive, rng = open_archive("[deletion]\ngrace_days = 0\n"), random.Random(seed)
    files, deleted = {"always": b""}, set()
    for step in range(16):
        name, other = rng.sample("abcd", 2)
        action = rng.choice(["write", "write", "delete", "rename"])
        if action == "write" or name not in files:
            files[name] = b"content %d" % step
        elif action == "delete":
            deleted.add(files.pop(name))
        elif other not in files:
            files[other] = files.pop(name)
        put(archive, tmp_path / "data", files)
        if rng.random() < 0.4:
            archive.prune("data", keep_last=rng.randint(1, 2))
    archive.prune("data", keep_last=1)
    archive.purge()
    left = [promises.files_of(archive, "data", number) for number in numbers(archive)]
    assert deleted <= {content for version in left for content in version.values()}
    assert left[-1] == files
    promises.check_sound(archive)


def contents_left(archive):
    archive.prune("data", keep_last=1)
    return {
        content
        for number in numbers(archive)
        for content in promises.files_of(archive, "data", number).values()
    }


@pytest.mark.parametrize("how", ["prune", "rm", "move"])
def test_a_freed_file_stays_protected_when_that_version_is_gone(archive, tmp_path, how):
    top = trees.build(tmp_path / "data", {"result": b"freed"})
    archive.put(top)
    archive.put(top, note="second")
    list(archive.free("data", top / "result"))
    options = {"moved_from": top} if how == "move" else {}
    archive.put(top := trees.build(tmp_path / how / "data" if options else top, {"other": b"1"}), **options)
    archive.prune("data", keep_last=1) if how != "rm" else archive.delete("data", version=2)
    archive.put(trees.build(top, {"result": b"another"}))
    assert b"freed" in contents_left(archive)


@pytest.mark.parametrize("is_newest", [False, True])
def test_deleting_the_version_that_lacked_a_file_does_not_make_it_an_edited_one(archive, tmp_path, is_newest):
    for files in ({"a": b"deleted"}, {}, {"a": b"another"}):
        if put(archive, tmp_path / "data", files) == 3 - is_newest:
            archive.delete("data", version=2)
    assert b"deleted" in contents_left(archive)


def test_a_file_that_became_a_link_counts_as_deleted(archive, tmp_path):
    put(archive, top := tmp_path / "data", {"large": b"content"})
    (top / "large").unlink()
    archive.put(trees.build(top, {"large": trees.Link("/mounted/large")}))
    assert b"content" in contents_left(archive)
