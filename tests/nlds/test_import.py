"""Import, read, convert and reconcile made-up NLDS sites."""

import hashlib
import io
import shutil
import tarfile
import zlib
from pathlib import Path
from unittest import mock

import bagit
import pytest

from longhold.errors import Conflict, Damaged, Interrupted, JobFailed, LongholdError
from longhold.nlds import convert
from longhold.packio import nlds_reader
from longhold.packio.reader import PackReader
from tests.support import promises, trees
from tests.support.backends import on_every_backend
from tests.support.faults import packs_in
from tests.support.nlds_site import MadeUpSite
from tests.support.store_servers import Minio, XrootdServer

FILES = {"/gws/run/a": b"alpha", "/gws/run/sub/b": trees.noise(1001), "/gws/run/empty": b""}
A, B, EMPTY = FILES


@pytest.fixture
def nlds(service, tmp_path):
    return MadeUpSite(tmp_path, service(Minio), service(XrootdServer))


@pytest.fixture
def archive(open_archive):
    return open_archive("[deletion]\ngrace_days = 0\n[policy]\npoll_seconds = 0.02\n")


def got(archive, label="run"):
    """Return the files that a get restores, and the names of those that it fails."""
    shutil.rmtree("got", ignore_errors=True)
    job = archive.get(label, target="got")
    return trees.files_in("got"), [name for _, name in promises.findings(archive, job)]


def named(*paths):
    return {path.removeprefix("/gws/").removeprefix("run/"): FILES[path] for path in paths}


def oddities(archive, nlds):
    """Leave out the buckets of other tests, which share the server."""
    with archive.reconcile_nlds(nlds.config) as reconciler:
        found = [(one.code, one.path and one.path.decode()) for one in reconciler.oddities()]
    return sorted((one for one in found if one[0] != "nlds-unnamed" or not one[1]), key=str)


def requests(nlds, tar):
    return [
        line.split()[0]
        for line in (nlds.xrootd.folder / "requests").read_text().splitlines()
        if tar.name in line
    ]


@on_every_backend
def test_a_later_run_picks_up_new_files_labels_and_places(archive, nlds):
    nlds.put(holding := nlds.holding("first"), {A: FILES[A], B: None})
    assert archive.import_nlds(nlds.config).state == "partial"
    nlds.upload(B, FILES[B])
    nlds.put(holding, {EMPTY: b""}, "2021-01-01 00:00:00.000000")
    nlds.archive(A, B)
    nlds.evict(A)
    nlds.sql("UPDATE holding SET label = 'run'")
    nlds.sql("INSERT INTO tag VALUES (1, 'year', '2020', ?)", holding)
    job = archive.import_nlds(nlds.config)
    assert (job.state, job.tally.files, archive.holding("run").tags) == ("done", 2, {"year": "2020"})
    assert [version.created.year for version in archive.versions("run")] == [2020, 2020, 2021]
    assert got(archive) == (named(A, B, EMPTY), [])
    archive.update("run", new_label="mine")
    assert archive.import_nlds(nlds.config).tally.packs == 0
    assert archive.convert_nlds().tally.files == 3
    assert got(archive, "mine") == (named(A, B, EMPTY), [])
    assert archive.report().in_nlds.files == 0


def test_later_reads_are_held_to_the_first(archive, nlds):
    nlds.put(nlds.holding("run"), FILES)
    archive.import_nlds(nlds.config)
    assert [entry.known_sha256 for entry in archive.entries("run", A)] == [None]
    assert got(archive) == (named(A, B, EMPTY), [])
    assert [entry.sha256 for entry in archive.entries("run", A)] == [hashlib.sha256(b"alpha").digest()]
    assert [finding.code for finding in archive.findings(archive.verify().id)] == ["nlds-not-checked"]
    nlds.set_object(A, b"ALPHA")
    archive.rebuild()
    assert got(archive) == (named(B, EMPTY), ["a"])
    assert promises.findings(archive, archive.convert_nlds()) == [("nlds-lost", "a")]
    assert (archive.report().in_nlds.files, got(archive)[0]) == (1, named(B, EMPTY))
    promises.check_store_is_enough(archive)
    nlds.set_object(A, b"alpha")
    assert archive.convert_nlds().state == "done"
    assert got(archive) == (named(A, B, EMPTY), [])
    promises.check_store_is_enough(archive)
    promises.check_sound(archive)


def test_a_file_that_is_converted_after_it_was_looked_up_is_still_read(archive, nlds):
    nlds.put(nlds.holding("run"), FILES)
    archive.import_nlds(nlds.config)
    files, reader, read = list(archive.entries("run")), PackReader(archive._app.repo), {}
    archive.convert_nlds()
    assert (
        reader.read_files(files, lambda file, chunks: read.update({file.path.decode(): b"".join(chunks)}))
        == []
    )
    assert read == FILES
    assert b"".join(reader.read_range(files[0], range(1, 3))) == b"lp"


def test_the_browser_shows_an_imported_file_without_inventing_a_checksum(site, nlds):
    nlds.put(nlds.holding("run"), {"/gws/a.txt": b"alpha"})
    reader = site.start().reader("root")
    site.archive.import_nlds(nlds.config)
    page = f"/holdings/{site.archive.holding('run').id}"
    assert "a.txt" in reader.text(page)
    shown = reader.text(f"{page}/file?path=/gws/a.txt")
    assert "gets its checksum when it is first read" in shown
    assert "alpha" in shown
    assert "Only NLDS has the content of 1 imported file" in reader.text("/preservation")


def test_a_damaged_tar_gives_no_byte_and_a_good_copy_is_used_instead(archive, nlds):
    nlds.put(nlds.holding("run"), FILES)
    tar = nlds.archive(A, B)
    tar.write_bytes(tar.read_bytes().replace(b"alpha", b"Alpha"))
    nlds.evict(A)
    archive.import_nlds(nlds.config)
    assert oddities(archive, nlds) == [("nlds-damaged-tar", None), ("nlds-lost", A)]
    assert got(archive) == (named(B, EMPTY), ["a"])
    assert sorted(promises.findings(archive, archive.convert_nlds())) == [
        ("nlds-bad-copy", "b"),
        ("nlds-lost", "a"),
    ]


def test_a_tar_that_passes_its_check_overrules_an_object(archive, nlds):
    nlds.put(nlds.holding("run"), FILES)
    nlds.archive(A, B)
    nlds.set_object(A, b"ALPHA")
    nlds.set_object(B, bytes(1001))
    archive.import_nlds(nlds.config)
    archive.get("run", [A], target="early")
    found = promises.findings(archive, archive.convert_nlds())
    assert found == [("nlds-bad-copy", "a"), ("nlds-bad-copy", "b"), ("nlds-disagree", "a")]
    assert got(archive) == (named(A, B, EMPTY), [])
    promises.check_store_is_enough(archive)


def test_an_event_says_that_a_reader_got_a_damaged_object_until_the_file_is_purged(archive, nlds):
    nlds.put(nlds.holding("run"), FILES)
    nlds.archive(A, B)
    nlds.set_object(A, b"ALPHA")
    archive.import_nlds(nlds.config)
    archive.get("run", [A, B], target="early")
    with mock.patch.object(convert, "repack", side_effect=KeyboardInterrupt), pytest.raises(Interrupted):
        archive.convert_nlds()
    archive.convert_nlds()
    (detail,) = (event.detail for event in archive.events("run") if event.outcome == "failure")
    assert detail == f"{A}: {nlds_reader.WAS_WRONG}"
    archive.delete("run", [A])
    archive.purge()
    (detail,) = (event.detail for event in archive.events("run") if event.outcome == "failure")
    assert A not in detail


def test_a_file_whose_copies_differ_without_a_checksum_is_not_converted(archive, nlds):
    nlds.put(nlds.holding("run"), FILES)
    nlds.archive(A)
    nlds.sql("UPDATE aggregation SET checksum = NULL")
    nlds.set_object(A, b"ALPHA")
    archive.import_nlds(nlds.config)
    assert promises.findings(archive, archive.convert_nlds()) == [("nlds-disagree", "a")]
    assert oddities(archive, nlds) == [("nlds-disagree", A)]


def unneeded(archive, nlds):
    with archive.reconcile_nlds(nlds.config) as reconciler:
        list(reconciler.oddities())
        return [address.partition(":")[0] for address in reconciler.no_longer_needed()]


def test_nothing_is_called_unneeded_while_it_may_hold_the_only_copy(archive, nlds, home):
    nlds.put(nlds.holding("run"), FILES)
    nlds.archive(A, B)
    nlds.evict(B)
    nlds.sql("DELETE FROM location WHERE file_id = ?", nlds.files[B][0])
    archive.import_nlds(nlds.config)
    assert unneeded(archive, nlds) == []
    archive.convert_nlds()
    assert unneeded(archive, nlds) == ["s3"]
    for pack in packs_in(home / "store"):
        pack.unlink()
    archive.verify()
    assert unneeded(archive, nlds) == []


def test_a_path_that_a_tar_has_twice_is_not_guessed(archive, nlds):
    nlds.put(nlds.holding("run"), FILES)
    tar = nlds.archive(A)
    with tarfile.open(tar, "a") as appended:
        (member := tarfile.TarInfo(A)).size = 5
        appended.addfile(member, io.BytesIO(b"other"))
    nlds.sql("UPDATE aggregation SET checksum = ?", str(zlib.adler32(tar.read_bytes())))
    nlds.evict(A)
    archive.import_nlds(nlds.config)
    assert got(archive) == (named(B, EMPTY), ["a"])


def test_an_export_recalls_a_tar_and_a_stuck_tape_holds_up_nothing_else(open_archive, nlds):
    archive = open_archive("[policy]\npoll_seconds = 0.02\ntape_timeout_hours = 0.00005\n")
    nlds.put(nlds.holding("run"), FILES)
    nlds.archive(A).chmod(0o200)
    nlds.evict(A)
    archive.import_nlds(nlds.config)
    with nlds.xrootd.being("stuck"):
        assert promises.findings(archive, archive.convert_nlds()) == [("nlds-lost", "a")]
    assert archive.report().in_nlds.files == 1
    open_archive("[policy]\npoll_seconds = 0.02\n").export("run", "bagit", target="bag")
    bagit.Bag("bag").validate()


def test_an_id_that_nlds_uses_again_is_reported(archive, tmp_path):
    nlds = MadeUpSite(tmp_path)
    nlds.put(holding := nlds.holding("run"), {A: b"1", B: b"2"})
    archive.import_nlds(nlds.config)
    nlds.sql("DELETE FROM file WHERE id = 2")
    nlds.sql("DELETE FROM location WHERE file_id = 2")
    nlds.put(holding, {EMPTY: b""})
    assert promises.findings(archive, archive.import_nlds(nlds.config)) == [("nlds-bad-row", "empty")]


def test_a_label_that_the_user_has_chosen_stays(archive, tmp_path, tree):
    nlds = MadeUpSite(tmp_path)
    archive.put(tree, "run")
    nlds.put(nlds.holding("run", user=archive.user), FILES)
    archive.import_nlds(nlds.config)
    archive.update("run-nlds-1", new_label="mine")
    archive.import_nlds(nlds.config)
    assert sorted(holding.label for holding in archive.holdings()) == ["mine", "run"]


def test_the_conversion_recalls_a_tar_once_for_all_its_transactions(archive, nlds):
    for path, content in FILES.items():
        nlds.put(1 if path != A else nlds.holding("run"), {path: content})
    (tar := nlds.archive(*FILES)).chmod(0o200)
    nlds.evict(*FILES)
    archive.import_nlds(nlds.config)
    assert archive.convert_nlds().tally.files == 3
    assert requests(nlds, tar).count("stage") == 1
    tar.unlink()
    assert got(archive) == (named(A, B, EMPTY), [])


def test_stage_recalls_a_tar_and_a_recall_that_never_ends_fails(open_archive, nlds):
    archive = open_archive("[policy]\npoll_seconds = 0.02\ntape_timeout_hours = 0.00005\n")
    nlds.put(nlds.holding("run"), FILES)
    (tar := nlds.archive(A)).chmod(0o200)
    nlds.evict(A)
    archive.import_nlds(nlds.config)
    with nlds.xrootd.being("stuck"), pytest.raises(JobFailed, match="has not happened within"):
        archive.stage("run")
    open_archive("[policy]\npoll_seconds = 0.02\n").stage("run")
    assert tar.stat().st_mode & 0o400


@pytest.mark.parametrize("is_on_tape", [False, True])
def test_a_size_that_is_one_byte_short_is_corrected(archive, nlds, is_on_tape):
    nlds.put(nlds.holding("run"), FILES)
    if is_on_tape:
        nlds.archive(B)
        nlds.evict(B)
    nlds.sql("UPDATE file SET size = 1000 WHERE size = 1001")
    archive.import_nlds(nlds.config)
    assert got(archive) == (named(A, B, EMPTY), [])
    assert archive.holding("run").newest.size == 1006
    promises.check_store_is_enough(archive)
    archive.convert_nlds()
    assert got(archive) == (named(A, B, EMPTY), [])
    promises.check_store_is_enough(archive)


def test_the_tape_rows_of_nlds_1_0_0_are_understood(archive, nlds):
    nlds.put(nlds.holding("run"), FILES)
    good, _ = nlds.archive(A), nlds.archive(B)
    nlds.evict(A, B)
    nlds.sql("UPDATE aggregation SET tarname = ?, failed_fl = id - 1", good.name)
    url, root = f"root://{nlds.tape_host}/{nlds.base}", f"1.ada.climate_{good.stem}"
    nlds.sql(
        "UPDATE location SET url_netloc = ?, root = ?, path = ? WHERE storage_type = 'TAPE'", url, root, A
    )
    job = archive.import_nlds(nlds.config)
    assert promises.findings(archive, job) == [("nlds-no-bytes", "b"), ("nlds-placeholder", "b")]
    assert got(archive) == (named(A, EMPTY), [])


def test_ranges_of_a_large_file_and_exports_are_checked(archive, nlds, monkeypatch):
    monkeypatch.setattr(nlds_reader, "MAX_BUFFERED_SIZE", 10)
    nlds.put(nlds.holding("run"), FILES)
    archive.import_nlds(nlds.config)
    archive.export("run", "bagit", target="bag")
    bagit.Bag("bag").validate()
    (file,) = archive.entries("run", B)
    reader = nlds_reader.NldsReader(archive._app.repo)
    assert b"".join(reader.read_range(file, range(5, 900))) == FILES[B][5:900]
    nlds.set_object(B, bytes(1001))
    with pytest.raises(Damaged):
        b"".join(reader.read_range(file, range(5, 900)))


def test_nothing_is_safe_to_delete_until_it_is_converted_and_puts_store_their_own_bytes(
    archive, nlds, longhold, tmp_path
):
    folder = trees.build(tmp_path / "run", {"a": b"alpha", "b": b"beta"})
    nlds.put(
        nlds.holding("run", user=archive.user), {str(path): path.read_bytes() for path in folder.iterdir()}
    )
    archive.import_nlds(nlds.config)
    for _ in ("unread", "read"):
        assert "only NLDS has" in longhold("diff", "run", folder / "a", code=1).out
        longhold("free", "run", folder, "--yes", code=1)
        assert len(trees.files_in(folder)) == 2
        got(archive)
    trees.build(folder, {"copy": b"alpha"})
    archive.put(folder / "copy", "run")
    nlds.set_object(str(folder / "a"), None)
    assert got(archive) == ({"b": b"beta", "copy": b"alpha"}, ["a"])
    archive.convert_nlds()
    longhold("diff", "run", folder / "a", code=1)
    longhold("diff", "run", folder / "b")


def test_a_purge_leaves_nlds_alone_and_nothing_comes_back(archive, nlds, longhold, home):
    transaction = nlds.put(nlds.holding("run"), FILES | {"/gws/run/zzsecret": b"secret"})
    archive.import_nlds(nlds.config)
    got(archive)
    assert f"nlds.{transaction}" in longhold("rm", "run", "zzsecret", "--yes").err
    assert archive.purge().state == "done"
    left, digest = b"".join(trees.files_in(home).values()), hashlib.sha256(b"secret")
    assert not [
        trace for trace in (b"zzsecret", digest.digest(), digest.hexdigest().encode()) if trace in left
    ]
    nlds.archive(A)
    archive.import_nlds(nlds.config)
    assert got(archive) == (named(A, B, EMPTY), [])
    promises.check_store_is_enough(archive)
    archive.delete("run")
    assert archive.convert_nlds().tally.files == 3
    archive.undelete("run")
    assert got(archive) == (named(A, B, EMPTY), [])
    archive.delete("run")
    archive.purge()
    archive.rebuild()
    archive.import_nlds(nlds.config)
    assert list(archive.holdings()) == []
    assert nlds.s3.list_objects_v2(Bucket=f"nlds.{transaction}")["KeyCount"] == 4


def test_every_oddity_is_listed(archive, nlds):
    nlds.put(nlds.holding("run"), FILES | {"/gws/late": None, "/gws/../up": None})
    nlds.holding("nothing")
    nlds.archive(A).unlink()
    nlds.set_object(A, None)
    nlds.set_object(B, b"short")
    stray = nlds.archive(EMPTY)
    nlds.sql("UPDATE location SET url_netloc = '', root = '' WHERE path = ?", stray.name)
    assert oddities(archive, nlds) == [
        ("nlds-bad-row", "/gws/../up"),
        ("nlds-empty", None),
        ("nlds-lost", A),
        ("nlds-lost", B),
        ("nlds-missing", A),
        ("nlds-missing", None),
        ("nlds-no-bytes", "/gws/late"),
        ("nlds-placeholder", EMPTY),
        ("nlds-size", B),
        ("nlds-unnamed", None),
    ]
    assert list(archive.jobs()) == list(archive.holdings()) == []


def test_a_host_that_only_a_row_names_is_not_contacted(archive, nlds):
    nlds.put(nlds.holding("run"), {A: FILES[A]})
    nlds.sql("UPDATE location SET url_netloc = ?", nlds.tenancy.replace("127.0.0.1", "localhost"))
    archive.import_nlds(nlds.config)
    (finding,) = archive.findings(archive.convert_nlds().id)
    assert "no tenancy in NLDS's server_config" in finding.reason


def test_an_unknown_schema_and_a_second_site_are_refused(archive, tmp_path):
    first, second = (MadeUpSite(trees.build(tmp_path / name, {})) for name in ("first", "second"))
    for site in (first, second):
        site.put(site.holding("run"), FILES)
    first.sql("ALTER TABLE file ADD COLUMN deleted BOOLEAN")
    with pytest.raises(LongholdError, match=r"the column file\.deleted is not known"):
        archive.import_nlds(first.config)
    assert list(archive.jobs()) == []
    archive.import_nlds(second.config)
    first.sql("ALTER TABLE file DROP COLUMN deleted")
    with pytest.raises(Conflict, match="another NLDS site"):
        archive.import_nlds(first.config)


def test_ids_and_labels_that_are_taken_stay_with_their_holdings(site, nlds_for, nlds):
    ada = site.start().account("ada")
    client = nlds_for(ada, "climate")
    client.run("put", "-l", "run", folder := trees.build(site.root / "own", {"x": b"new"}))
    nlds.put(nlds.holding("run", id=1), {str(folder / "x"): b"old"})
    for number in range(2, 12):
        nlds.put(nlds.holding(f"h{number}", id=number), {f"/gws/{number}": b"1"})
    site.archive.import_nlds(nlds.config)
    ids = {one["label"]: one["id"] for one in client.holdings()}
    assert ids.items() > {"run": 1, **{f"h{number}": number for number in range(2, 12)}}.items()
    assert [client.labels("-i", id) for id in ids.values()] == [[label] for label in ids]
    assert "run-nlds-1" in ids
    client.run("put", "-i", 5, folder / "x")
    assert client.found("-l", "h5") == [str(folder / "x"), "/gws/5"]
    client.run("get", "-r", out := trees.build(site.root / "out", {}), folder / "x")
    assert Path(f"{out}{folder}/x").read_bytes() == b"new"


def test_a_server_serves_imported_files(site, nlds, remote_for):
    nlds.put(nlds.holding("run"), FILES)
    (nlds.archive(A)).chmod(0o200)
    nlds.evict(A)
    ada = site.start(policy__poll_seconds=0.02).account("ada")
    site.archive.import_nlds(nlds.config)
    assert ada("GET", f"/holdings/{site.archive.holding('run').id}/files{B}").content == FILES[B]
    assert got(remote_for(ada)) == (named(A, B, EMPTY), [])


def test_a_server_converts_at_its_rate(open_archive, nlds):
    archive = open_archive("[nlds]\nconvert_bytes_per_hour = 1000\n")
    for path in (B, A):
        nlds.put(nlds.holding(path[-1]), {path: FILES[path]})
    archive.import_nlds(nlds.config)
    archive.run(["archive-put"], once=True)
    assert archive.report().in_nlds.size == len(FILES[A])
