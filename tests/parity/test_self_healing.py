"""One copy heals itself, with the default settings."""

import io
import itertools
import random
import shutil
import subprocess
import sys
import tarfile
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import pytest

from longhold.errors import Damaged, JobFailed
from longhold.format import bundle
from longhold.parity.embedded import TarWithParity, download
from longhold.parity.stored import ProtectedStore, protect
from longhold.stores.directory import DirectoryStore
from longhold.stores.wrapper import StoreWrapper
from tests.support import faults, promises, trees
from tests.support.faults import TWO_STORES, lose_catalog, packs_in
from tests.support.sectors import KINDS, Disk, within_promise
from tests.support.store_servers import toml
from tests.support.trees import noise

LARGE = noise(6_000_000, 9)
TAPE = toml(
    disk={"kind": "directory", "path": "store"},
    tape={"kind": "hsm", "mount": "/", "path": "tape"},
    policy={"cache": ["disk"]},
)


@pytest.fixture
def tree(tmp_path):
    return trees.build(tmp_path / "tree", trees.SAMPLE | {"large": LARGE})


def files_in(store):
    return sorted(path for path in Path(store).rglob("*") if path.is_file())


def wipe(path, start, size):
    faults.damage(path, lambda old: old[:start] + bytes(size) + old[start + size :])


def read(archive, tree, start, size, name="large"):
    return b"".join(archive.read("tree", tree / name, start=start, stop=start + size))


@pytest.mark.parametrize("has_catalog", [True, False], ids=["with its catalog", "catalog lost"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("what", ["objects", "parity"])
def test_every_stored_object_survives(what, kind, has_catalog, open_archive, home, tree):
    disk, store, rng = Disk(), home / "store", random.Random(1)
    archive = open_archive(wrap_store=disk)
    archive.put(tree, tags={"year": "2026"})
    before, objects = promises.contents(archive), promises.objects_in(store)
    for path in files_in(store):
        if (path.suffix == ".parity") == (what == "parity"):
            disk.damage(store, path, kind, rng)
    if not has_catalog:
        archive.close()
        lose_catalog(home)
        archive = open_archive(wrap_store=disk)
        assert archive.rebuild().findings == []

    assert promises.contents(archive) == before
    promises.check_round_trip(archive, "tree", tree)
    assert read(archive, tree, 0, len(LARGE)) == LARGE
    found = archive.verify()
    assert found.state == "partial"
    assert "lost" not in {finding.code for finding in archive.findings(found.id)}
    assert archive.report().lost_files == 0

    assert archive.verify(repair=True).state == "done"
    assert not any(disk.unreadable.values())
    assert objects.items() <= promises.objects_in(store).items()
    promises.check_sound(archive)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_bundles_and_ledgers_carry_their_own_parity(kind, seed, open_archive, home, tree):
    disk, rng = Disk(), random.Random(seed)
    archive = open_archive(TAPE + "[packs]\nmax_entries = 3\n", disk)
    archive.put(tree)
    archive.migrate()
    before = promises.contents(archive)
    archive.close()
    lose_catalog(home)
    shutil.rmtree(home / "store")
    assert not (home / "tape/parity").exists()
    for path in (home / "tape").rglob("*.tar"):
        disk.damage(home / "tape", path, kind, rng)

    archive = open_archive(wrap_store=disk)
    assert [finding for finding in archive.rebuild(force=True).findings if finding.severity != "note"] == []
    assert promises.contents(archive) == before
    promises.check_round_trip(archive, "tree", tree)
    assert read(archive, tree, 1, len(LARGE) - 1) == LARGE[1:]
    archive.verify(repair=True, recall=True)
    assert archive.migrate().state == archive.purge().state == "done"
    checked = archive.verify(recall=True)
    assert (checked.state, list(archive.findings(checked.id))) == ("done", [])
    archive.migrate()
    promises.check_store_is_enough(archive, "tape")


def test_a_bucket_heals_itself_too(open_archive, minio, make_store, tree):
    settings, rng = minio.settings(), random.Random(1)
    archive, bucket = open_archive(toml(s3=settings)), make_store(settings)
    archive.put(tree)
    kinds = itertools.cycle(["wrong sectors", "tail"])
    for key, _ in [*bucket.list("packs"), *bucket.list("records")]:
        content = within_promise(bucket.read_all(key), next(kinds), rng)[0]
        bucket.replace(key, [content], len(content))
    assert archive.rebuild().findings == []
    promises.check_round_trip(archive, "tree", tree)
    assert read(archive, tree, 1, len(LARGE) - 1) == LARGE[1:]
    assert [archive.verify(repair=repair).state for repair in (False, True, False)] == [
        "partial",
        "done",
        "done",
    ]


def test_the_scheduled_check_rewrites_a_damaged_pack(archive, home, tree, later):
    archive.put(tree)
    (pack,) = packs_in(home / "store")
    original = pack.read_bytes()
    wipe(pack, 3_000_000, 50_000)
    later(days=200)
    archive.run(["auditor"], once=True)
    assert pack.read_bytes() == original


def test_a_ledger_survives_any_two_bad_sectors(home):
    disk, key, members = Disk(), "ledgers/1.tar", bundle.member("name", noise(3000))
    store = ProtectedStore(disk(DirectoryStore("tape", home)), 2)
    store.create()
    store.write(key, (tar := TarWithParity(store, key, [members], len(members))).chunks(), tar.size)
    for starts in combinations(range(0, tar.size, 4096), 2):
        disk.unreadable[key] = [range(start, start + 4096) for start in starts]
        assert download(store, key, healed := io.BytesIO()).is_damaged
        assert healed.getvalue() == members + bundle.END


def test_two_ruined_copies_give_the_file_and_repair_each_other(open_archive, home, tree):
    archive = open_archive(TWO_STORES)
    archive.put(tree)
    archive.migrate()
    (first,), (second,) = packs_in(home / "store"), packs_in(home / "second")
    wipe(first, 100_000, 2_000_000)
    wipe(second, 2_090_000, 2_000_000)  # The overlap needs the parity too.
    faults.unprotect(second)
    promises.check_round_trip(archive, "tree", tree)
    assert read(archive, tree, 5, len(LARGE) - 5) == LARGE[5:]
    assert archive.verify(repair=True).state == "done"
    assert first.read_bytes() == second.read_bytes()
    promises.check_sound(archive)


def test_beyond_the_parity_only_the_files_that_are_hit_are_lost(archive, home, tmp_path, out):
    content = {f"{number:02}": noise(400_000, number) for number in range(30)}
    archive.put(trees.build(tmp_path / "many", content))
    (pack,) = packs_in(home / "store")
    stored, columns = pack.read_bytes(), 15
    start = stored.index(content["07"]) // 4096 + 2
    for block in range(start, start + 5 * columns, columns):  # Five blocks of one column.
        wipe(pack, block * 4096, 4096)
    wipe(pack, (start + 40 * columns + 1) * 4096, 4096)

    def lost(job):
        return [name for code, name in promises.findings(archive, job) if code == "lost"]

    assert lost(archive.verify()) == lost(archive.verify(repair=True)) == ["07"]
    assert content["13"] in pack.read_bytes()
    assert archive.get("many", target=out).state == "partial"
    assert trees.files_in(out / "many") == {name: body for name, body in content.items() if name != "07"}


def test_a_rebuild_finds_the_intact_files_of_a_pack_whose_index_is_lost(open_archive, home, tmp_path, out):
    files = {f"{n:02}-{'é' * (n % 2) * 60}": noise(100_000, n) for n in range(40)}
    folder, archive = trees.build(tmp_path / "many", files | {"00 100%": b"escaped"}), open_archive()
    archive.put(folder)
    archive.close()
    (pack,) = packs_in(home / "store")
    names = list(files)
    wipe(pack, pack.read_bytes().index(files[names[10]]) + 50_000, 400_000)
    wipe(pack, pack.stat().st_size - 350_000, 350_000)
    lose_catalog(home)

    archive = open_archive()
    (finding,) = (one for one in archive.rebuild().findings if one.code == "bad-index")
    assert archive.get("many", target=out).state == "partial"
    assert trees.files_in(out / "many") == {name: files[name] for name in names[:10] + names[16:36]}
    assert "30 intact files were found" in finding.reason

    archive.put(folder)
    archive.get("many", target=tmp_path / "again")
    assert trees.files_in(tmp_path / "again/many") == trees.files_in(folder)


def test_a_get_says_that_it_has_healed_a_file(archive, home, tree, out):
    archive.put(tree)
    (pack,) = (one for one in packs_in(home / "store") if one.stat().st_size > len(LARGE))
    wipe(pack, 3_000_000, 4096)
    job = archive.get("tree", target=out)
    assert (job.state, promises.findings(archive, job)) == ("done", [("healed", "")])


def test_nothing_counts_as_healed_or_checked_if_the_pack_is_gone(archive, home, tmp_path):
    for shift in range(8):  # One empty file then starts a block, so that reading it needs no stored byte.
        files = {"before": noise(100_000 + 512 * shift), "empty": b""}
        archive.put(trees.build(tmp_path / f"tree-{shift}", files))
        packs_in(home / "store")[0].unlink()
        with suppress(JobFailed):
            archive.get(f"tree-{shift}", target="out")
        assert "healed" not in [finding.code for finding in archive.findings(next(archive.jobs()).id)]
    assert archive.verify().tally.size == 0


@pytest.mark.parametrize("has_parity", [True, False])
def test_no_wrong_byte_leaves_in_a_range(has_parity, archive, home, tree):
    archive.put(tree)
    (pack,) = packs_in(home / "store")
    if not has_parity:
        faults.unprotect(pack)
    assert read(archive, tree, 2_000_000, 10) == LARGE[2_000_000:][:10]
    wipe(pack, pack.read_bytes().index(LARGE[:99]) + 2_000_000, 1_000_000)
    for start, size in ((2_500_000, 10), (1_999_999, 2), (0, len(LARGE))):
        given = []
        with pytest.raises(Damaged):
            given.extend(archive.read("tree", tree / "large", start=start, stop=start + size))
        assert LARGE[start:].startswith(b"".join(given))
    assert read(archive, tree, 5_000_000, 10) == LARGE[5_000_000:][:10]


def test_a_small_range_does_not_read_the_whole_file(open_archive, tree):
    sizes = []

    class Counting(StoreWrapper):
        def read(self, key, offset=0, size=None):
            for chunk in self.inner.read(key, offset, size):
                sizes.append(len(chunk))
                yield chunk

    archive = open_archive(wrap_store=Counting)
    archive.put(tree)
    sizes.clear()
    assert read(archive, tree, 5_000_000, 10) == LARGE[5_000_000:][:10]
    assert sum(sizes) <= 20_000


def test_a_pack_of_an_unexpected_size_gets_the_right_share_of_parity(archive, home, tmp_path):
    equal = {f"{number}": noise(200_000) for number in range(100)}  # Planned as 20 MB.
    archive.put(trees.build(tmp_path / "equal", equal))
    (pack,) = packs_in(home / "store")
    assert faults.parity_of(pack).stat().st_size <= 0.03 * pack.stat().st_size + 32 * 1024
    promises.check_sound(archive)


def test_the_share_is_a_setting_of_each_store(open_archive, home, tree):
    settings = TWO_STORES.replace('"store"', '"store"\nparity_percent = 0') + "parity_percent = 20\n"
    archive = open_archive(settings)
    archive.put(tree)
    archive.migrate()
    assert not (home / "store/parity").exists()
    (pack,) = packs_in(home / "second")
    assert 0.2 < faults.parity_of(pack).stat().st_size / pack.stat().st_size < 0.21
    assert archive.verify().state == "done"
    assert [store.protected_packs for store in archive.report().stores] == [0, 1]


def test_a_format_1_archive_gains_parity_without_a_rewrite(open_archive, home, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "releases/0.1.0.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    archive, old = open_archive(), packs_in(home / "store") + faults.records_in(home / "store")
    inodes = [path.stat().st_ino for path in old]
    archive.verify()
    assert archive.report().stores[0].protected_size == 0
    assert "without parity data" in " ".join(archive.report().concerns)

    archive.verify(repair=True)
    store = archive.report().stores[0]
    assert store.protected_size == store.size > 0
    assert all(faults.parity_of(path).exists() for path in old)
    assert [path.stat().st_ino for path in old] == inodes
    assert b'"format":2' in (home / "store/archive.json").read_bytes()
    assert b"heal.py" in (home / "store/README.txt").read_bytes()


def test_a_damaged_format_1_pack_gets_no_parity(archive, home, tree):
    archive.put(tree)
    pack = faults.rot(home / "store", LARGE[:99])
    assert archive.verify(repair=True).state == "partial"
    assert not faults.parity_of(pack).exists()


@pytest.mark.parametrize("store", ["store", "tape"])
def test_the_decoder_in_the_readme_heals_a_pack(store, open_archive, home, tree):
    archive = open_archive(TAPE)
    archive.put(tree)
    archive.migrate()
    (file,) = [*(home / store).glob("packs/*/*"), *(home / store).glob("bundles/*/*")]
    original = file.read_bytes()
    wipe(file, 1_234_567, 60_000)
    readme = (home / store / "README.txt").read_text().partition("\n# Start of")[0]
    script = " && ".join(line for line in readme.splitlines() if line.startswith("  ") and "heal.py" in line)
    if store == "tape":
        script = script.replace("parity/$FILE.parity", "$FILE")
    variables = {
        "STORE": str(home / store),
        "FILE": str(file.relative_to(home / store)),
        "PATH": "/usr/bin:/bin",
    }
    subprocess.run(
        script.replace("python3", f"{sys.executable} -I -S"), shell=True, env=variables, check=True
    )
    healed = Path("HEALED").read_bytes()
    assert healed == original if store == "store" else original.startswith(healed[:-1024])
    assert LARGE in healed
    subprocess.run(["tar", "-tf", "HEALED"], check=True, capture_output=True)


def test_a_second_writer_of_a_record_leaves_its_parity_file_alone(tmp_path):
    store = ProtectedStore(DirectoryStore("disk", tmp_path / "store"), 2)
    store.create()
    file = tmp_path / "store/parity/records/x.json.parity"
    protect(store, "records/x.json", b"the record")
    first = file.stat().st_ino
    protect(store, "records/x.json", b"the record")
    assert file.stat().st_ino == first
    protect(store, "records/x.json", b"another one")
    assert file.stat().st_ino != first
