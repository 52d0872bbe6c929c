"""Nothing is written that a rebuild cannot read."""

import hashlib
import os

import pytest
from msgspec.structs import replace

from longhold.catalog.journal import last_number
from longhold.errors import JobFailed, LongholdError, TooLarge
from longhold.format import records, writer
from longhold.format.index import encode_line
from longhold.format.records import Purged, VersionFinished
from longhold.journal.records import commit
from longhold.util.names import MAX_TAGS, MAX_TEXT_LENGTH
from tests.support.faults import lose_catalog


def stored_records(home):
    return sorted(home.glob("store/records/*/*.json"))


def test_a_change_whose_record_is_too_large_is_refused_and_changes_nothing(archive, home, tree, monkeypatch):
    archive.put(tree)
    before = stored_records(home)
    monkeypatch.setattr(records, "MAX_RECORD_SIZE", 1000)
    with pytest.raises(TooLarge, match="smaller changes"):
        archive.update("tree", tags={f"tag {number}": "x" * 200 for number in range(5)})
    assert (archive.holding("tree").tags, stored_records(home)) == ({}, before)


@pytest.mark.parametrize("change", [Purged(0, []), VersionFinished("\ud800", 1)])
def test_a_record_with_a_value_that_a_rebuild_refuses_is_not_committed(archive, tree, change):
    archive.put(tree)
    with archive._app.catalog.writing() as tx:
        before = last_number(tx)
        with pytest.raises(LongholdError, match="not be able to read its change record"):
            commit(tx, change)
        assert last_number(tx) == before


@pytest.mark.parametrize("wrong", [{"uid": -1}, {"mtime": 2**63}, {"path": b"/a/../b"}], ids=str)
def test_a_pack_with_a_line_that_a_rebuild_refuses_is_not_stored(archive, home, tree, monkeypatch, wrong):
    monkeypatch.setattr(
        writer, "encode_line", lambda entry, *rest: encode_line(replace(entry, **wrong), *rest)
    )
    with pytest.raises(JobFailed, match="not be able to read their entries"):
        archive.put(tree)
    assert (list(home.glob("store/packs/*/*")), stored_records(home)) == ([], [])


def test_the_most_and_longest_tags_survive_a_rebuild(archive, tree):
    longest = "\U0001f600" * (MAX_TEXT_LENGTH - 4)
    tags = {f"{number:04}{longest}": longest for number in range(MAX_TAGS)}
    archive.put(tree, tags=tags)
    assert archive.rebuild(force=True).findings == []
    assert archive.holding("tree").tags == tags


def test_a_deletion_of_too_many_paths_is_refused_and_works_in_parts(archive, tree, monkeypatch):
    names = sorted(os.listdir(tree))[:3]
    archive.put(tree)
    monkeypatch.setattr("longhold.nearline.paths_to_delete.MAX_PATHS", 2)
    with pytest.raises(TooLarge, match="in several steps"):
        archive.delete("tree", [tree / name for name in names])
    for part in (names[:2], names[2:]):
        assert len(archive.delete("tree", [tree / name for name in part]).paths) == len(part)


def test_a_rebuild_reads_a_record_of_more_than_16_mib(archive, home, tree):
    """Release 0.1.0 wrote records of any size, and read only their first 16 MiB."""
    archive.put(tree, tags={"a": "b"})
    (file,) = (one for one in stored_records(home) if b"holding-changed" in one.read_bytes())
    body = file.read_bytes()[86:-3] + b" " * 2**24 + b"}"
    file.chmod(0o600)
    file.write_bytes(b'{"sha256":"%s","record":%s}\n' % (hashlib.sha256(body).hexdigest().encode(), body))
    archive.close()
    lose_catalog(home)
    assert archive.rebuild().findings == []
    assert archive.holding("tree").tags == {"a": "b"}
