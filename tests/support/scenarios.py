"""The jobs that the crash harness cuts short."""

import errno
import json
import os
import random
import shutil
import sqlite3
import tempfile
from contextlib import closing
from types import SimpleNamespace
from unittest import mock

from longhold.fs import removal
from longhold.nearline import free
from tests.support import encoded, packages, promises, trees
from tests.support.crashes import STORES, Scenario
from tests.support.faults import (
    TWO_STORES,
    damage,
    lose_catalog,
    packs_in,
    parity_of,
    records_in,
    rewrite,
    rot,
)
from tests.support.nlds_site import MadeUpSite
from tests.support.sectors import within_promise
from tests.support.store_servers import toml
from tests.support.waiting import wait_for

WITH_TAPE = toml(  # The root is always a mount.
    disk={"kind": "directory", "path": "store"},
    tape={"kind": "hsm", "mount": "/", "path": "tape"},
    policy={"cache": ["disk"], "poll_seconds": 0.01},
)
NEW_METS = {"mets.xml": packages.mets_xml(title="Berge")}
A_DAT, B_DAT = (trees.SAMPLE["raw"][name] for name in ("a.dat", "b.dat"))


class FirstPut(Scenario):
    def prepare(self, archive, folder):
        trees.build(folder / "tree", trees.SAMPLE)

    def run(self, archive, folder):
        archive.put(folder / "tree", "data", tags={"year": "2024"}, snapshot=True)

    def check_crashed(self, archive, folder):
        if any(job.state == "done" for job in archive.jobs()):
            promises.check_store_is_enough(archive)
            promises.check_round_trip(archive, "data", folder / "tree")

    def check(self, archive, folder):
        promises.check_round_trip(archive, "data", folder / "tree")
        assert [(version.number, version.finished) for version in archive.versions("data")] == [(1, True)]
        assert archive.holding("data").tags == {"year": "2024"}


class SecondPut(FirstPut):
    def prepare(self, archive, folder):
        tree = trees.build(folder / "tree", trees.SAMPLE)
        archive.put(tree, "data")
        self.first = trees.describe(tree)
        (tree / "notes.txt").write_bytes(b"other words")
        shutil.rmtree(tree / "raw" / "deep")
        trees.build(tree / "raw", {"deep": b"now a file", "new": b"new"})

    def check_crashed(self, archive, folder):
        promises.check_round_trip(archive, "data", self.first, version=1)

    def check(self, archive, folder):
        promises.check_round_trip(archive, "data", self.first, version=1)
        promises.check_round_trip(archive, "data", folder / "tree")
        assert [version.finished for version in archive.versions("data")] == [True, True]


class PutOfMovedFiles(SecondPut):
    """The holding has all the content already, and two new files are equal.

    After a failed read of that content, the put rightly stores it again, so the copies are not counted.
    """

    def prepare(self, archive, folder):
        tree = trees.build(folder / "tree", trees.SAMPLE)
        archive.put(tree, "data")
        self.first = trees.describe(tree)
        (tree / "raw").rename(tree / "moved")
        trees.build(tree, {"new": trees.noise(300_000), "same": trees.noise(300_000)})

    def check(self, archive, folder):
        promises.check_round_trip(archive, "data", self.first, version=1)
        promises.check_round_trip(archive, "data", folder / "tree")
        # If only the repeated put stores that content again, it makes a third version.
        assert [version.finished for version in archive.versions("data")] in ([True] * 2, [True] * 3)


class PutFromNewPlace(Scenario):
    """Some files are only in the archive, and must reach the new place too."""

    def prepare(self, archive, folder):
        archive.put(tree := trees.build(folder / "tree", trees.SAMPLE), "data")
        self.first, self.files = trees.describe(tree), trees.files_in(tree)
        shutil.rmtree(tree / "raw")
        (folder / "new").mkdir()
        tree.rename(folder / "new/tree")

    def run(self, archive, folder):
        archive.put(folder / "new/tree", "data", moved_from=folder / "tree", note="moved")

    def check_crashed(self, archive, folder):
        promises.check_round_trip(archive, "data", self.first, version=1)

    def check(self, archive, folder):
        assert promises.files_of(archive, "data") == self.files
        assert archive.holding("data").newest.base == bytes(folder / "new")


class Free(Scenario):
    """One file has changed and one is new, so these two must survive."""

    unarchived = {"notes.txt": b"FIRST WORDS", "raw/new": b"new"}  # noqa: RUF012

    def prepare(self, archive, folder):
        archive.put(trees.build(folder / "tree", trees.SAMPLE), "data")
        self.archived = trees.files_in(folder / "tree")

    def reset(self, folder):
        shutil.rmtree(folder / "tree")
        trees.build(trees.build(folder / "tree", trees.SAMPLE), self.unarchived)

    def watch(self, operation):
        def watched(name):
            def call(*arguments, **options):
                operation(f"{name} on disk", OSError(errno.EIO, "the disk failed"))
                return getattr(os, name)(*arguments, **options)

            return call

        names = "rename", "link", "unlink", "rmdir"
        for module in (removal, free):
            mock.patch.object(
                module, "os", SimpleNamespace(**vars(os) | {n: watched(n) for n in names})
            ).start()

    def run(self, archive, folder):
        list(archive.free("data", folder / "tree"))

    def check_crashed(self, archive, folder):
        assert self.unarchived.items() <= trees.files_in(folder / "tree").items()
        assert promises.files_of(archive, "data") == self.archived

    def recover(self, archive, folder):
        archive.verify()  # A copy that has failed to read counts again only after a check.
        self.run(archive, folder)

    def check(self, archive, folder):
        assert {str(path.relative_to(folder / "tree")) for path in (folder / "tree").rglob("*")} == {
            *self.unarchived,
            "raw",
        }


class Prune(Scenario):
    def prepare(self, archive, folder):
        for content in (b"1", b"2", b"3"):
            archive.put(trees.build(folder / "tree", {"file": content}), "data", rehash=True)

    def run(self, archive, folder):
        archive.prune("data", keep_last=1)

    def check_crashed(self, archive, folder):
        assert [version.number for version in archive.versions("data")] in ([1, 2, 3], [3])

    def check(self, archive, folder):
        assert [deletion.versions for deletion in archive.deletions()] == [[1, 2]]


class Stored(Scenario):
    def prepare(self, archive, folder):
        archive.put(trees.build(folder / "tree", trees.SAMPLE), "data")


class Get(Stored):
    def reset(self, folder):
        shutil.rmtree(folder / "out", ignore_errors=True)

    def run(self, archive, folder):
        archive.get("data", target=folder / "out")

    def check_crashed(self, archive, folder):
        assert trees.files_in(folder / "out" / "tree").items() <= trees.files_in(folder / "tree").items()

    def check(self, archive, folder):
        restored, original = trees.describe(folder / "out" / "tree"), trees.describe(folder / "tree")
        if any(job.state == "partial" for job in archive.jobs()):
            # A second get filled the gaps, and may not set the times of directories that it did not make.
            for facts in (*restored.values(), *original.values()):
                if "content" not in facts:
                    del facts["mtime"]
        assert restored == original


class Relabel(Stored):
    def run(self, archive, folder):
        archive.update(next(archive.holdings()).label, new_label="final", tags={"a": "b"})

    def check_crashed(self, archive, folder):
        assert [(h.label, h.tags) for h in archive.holdings()] in ([("data", {})], [("final", {"a": "b"})])

    def check(self, archive, folder):
        promises.check_round_trip(archive, "final", folder / "tree")


class Migrate(Stored):
    settings = TWO_STORES + Scenario.settings

    def run(self, archive, folder):
        archive.migrate()

    def check(self, archive, folder):
        assert archive.diff("data", folder / "tree").safe
        promises.check_no_litter(archive.home / "second")


class ToTapeAndBack(Stored):
    settings = Scenario.settings + WITH_TAPE
    removes = True

    def run(self, archive, folder):
        archive.migrate()
        archive.evict(everything=True)
        archive.stage("data")

    def check_crashed(self, archive, folder):
        promises.check_round_trip(archive, "data", folder / "tree")

    def check(self, archive, folder):
        assert archive.diff("data", folder / "tree").safe
        assert [
            len(list(archive.home.glob(f"tape/{name}/**/*.tar")))
            for name in ("bundles", "indexes", "ledgers")
        ] == [1] * 3


class Evict(Stored):
    """Only some of the packs have reached tape."""

    settings = ToTapeAndBack.settings
    removes = True

    def prepare(self, archive, folder):
        super().prepare(archive, folder)
        archive.migrate()
        archive.put(trees.build(folder / "new", {"only-cached": b"the last copy"}), "new")

    def run(self, archive, folder):
        archive.evict(everything=True)

    def check_crashed(self, archive, folder):
        promises.check_round_trip(archive, "new", folder / "new")

    def recover(self, archive, folder):
        archive.verify()  # A copy that has failed to read counts again only after a check.
        self.run(archive, folder)

    def check(self, archive, folder):
        self.check_crashed(archive, folder)
        assert len(packs_in(archive.home / "store")) == 1
        archive.migrate()
        archive.stage("data")
        promises.check_round_trip(archive, "data", folder / "tree")


class Repair(Migrate):
    """One pack has a good copy, the two copies of another have different damage, and a record is cut."""

    settings = TWO_STORES
    removes = True

    def prepare(self, archive, folder):
        super().prepare(archive, folder)
        archive.put(trees.build(folder / "other", {"file": b"in another pack"}), "other")
        archive.migrate()
        for store, content in (("store", A_DAT), ("second", B_DAT), ("store", b"in another pack")):
            rot(archive.home / store, content)
        rewrite(records_in(archive.home / "second")[0], lambda body: body[:50])

    def run(self, archive, folder):
        archive.verify(repair=True)

    def check_crashed(self, archive, folder):
        promises.check_round_trip(archive, "data", folder / "tree")
        promises.check_round_trip(archive, "other", folder / "other")

    def recover(self, archive, folder):
        self.run(archive, folder)
        archive.purge()
        archive.migrate()

    def check(self, archive, folder):
        self.check_crashed(archive, folder)
        super().check(archive, folder)


class Heal(Stored):
    """The only copy has bad sectors in a pack, a record and a parity file, and a pack has no parity."""

    settings = "[packs]\nmax_entries = 4\n"
    removes = True

    def prepare(self, archive, folder):
        super().prepare(archive, folder)
        first, second, third = packs_in(archive.home / "store")
        for path in (first, parity_of(second), records_in(archive.home / "store")[0]):
            damage(path, lambda old: within_promise(old, "wrong sectors", random.Random(1))[0])
        parity_of(third).unlink()

    def run(self, archive, folder):
        archive.verify(repair=True)

    def check_crashed(self, archive, folder):
        promises.check_round_trip(archive, "data", folder / "tree")
        with promises.rebuilt_from(archive.home / "store") as rebuilt:
            promises.check_round_trip(rebuilt, "data", folder / "tree")


class Delete(Stored):
    def run(self, archive, folder):
        if not list(archive.deletions()):
            archive.delete("data", ["tree/raw"])
            archive.undelete("data")
        archive.delete("data", ["tree/notes.txt"])

    def check_crashed(self, archive, folder):
        assert len(list(archive.entries("data"))) in (11, 10, 6)

    def recover(self, archive, folder):
        for deletion in list(archive.deletions()):
            archive.undelete(deletion.id)
        archive.update("data")

    def check(self, archive, folder):
        promises.check_round_trip(archive, "data", folder / "tree")


class Purge(Scenario):
    """A whole holding is purged, and a pack loses two names. Another pack shares the content of one."""

    settings = TWO_STORES + "[deletion]\ngrace_days = 0\n"
    removes = True
    permanent = ("store", "second")

    def prepare(self, archive, folder):
        archive.put(trees.build(folder / "tree", trees.SAMPLE), "data")
        archive.put(trees.build(folder / "other", {"file": b"all of a holding"}), "other")
        (folder / "tree/notes.txt").rename(folder / "tree/moved.txt")
        archive.put(folder / "tree", "data", snapshot=True)
        archive.migrate()
        archive.delete("data", [folder / "tree/raw/b.dat", folder / "tree/notes.txt"])
        archive.delete("other")
        archive.migrate()
        self.left = trees.files_in(folder / "tree")
        del self.left["raw/b.dat"]

    def run(self, archive, folder):
        archive.purge()

    def check_crashed(self, archive, folder):
        assert promises.files_of(archive, "data") == self.left
        for store in self.permanent:
            with promises.rebuilt_from(archive.home / store) as rebuilt:
                assert [holding.label for holding in rebuilt.holdings()] == ["data"]
                assert promises.files_of(rebuilt, "data") == self.left

    def check(self, archive, folder):
        assert promises.files_of(archive, "data") == self.left
        everything = promises.bytes_in(*(archive.home / store for store in STORES))
        assert (B_DAT in everything, b"all of a holding" in everything) == (False, False)
        online = promises.bytes_in(archive.home / "store", archive.home / "second")
        assert [name for name in (b"notes.txt", b'"other"', b"other/file") if name in online] == []


class PurgeOnTape(Purge):
    """The only copy of the purged data shares a bundle with a holding that stays."""

    settings = WITH_TAPE + "[deletion]\ngrace_days = 0\n"
    permanent = ("tape",)

    def prepare(self, archive, folder):
        archive.put(trees.build(folder / "kept", {"file": b"in the same bundle"}), "kept")
        super().prepare(archive, folder)
        archive.evict(everything=True)

    def check_crashed(self, archive, folder):
        with promises.rebuilt_from(archive.home / "tape") as rebuilt:
            assert promises.files_of(rebuilt, "data") == self.left
            assert promises.files_of(rebuilt, "kept") == {"file": b"in the same bundle"}

    def check(self, archive, folder):
        super().check(archive, folder)
        for label in ("data", "kept"):
            archive.stage(label)


class Encrypted:
    """Mixed into a scenario, this makes its only store encrypted and compressed."""

    settings = toml(disk=encoded.ENCODED | {"path": "store"}, packs={"max_entries": 4})

    def prepare(self, archive, folder):
        encoded.new_key(archive.home / encoded.KEY_NAME)
        super().prepare(archive, folder)


class EncryptedPut(Encrypted, FirstPut):
    pass


class EncryptedHeal(Encrypted, Heal):
    pass


class CatchUp(Purge):
    """An encrypted, removable store is back after it has missed a put and a purge."""

    settings = "[deletion]\ngrace_days = 0\n"

    def prepare(self, archive, folder):
        usb = archive.home / "usb"
        archive.add_store("usb", usb, removable=True, compress=True, key_file=archive.home / encoded.KEY_NAME)
        super().prepare(archive, folder)
        usb.rename(folder / "drawer")
        archive.put(trees.build(folder / "new", {"file": b"put while it was away"}), "new")
        assert archive.purge().state == "done"
        (folder / "drawer").rename(usb)

    def run(self, archive, folder):
        archive.migrate()

    def check_crashed(self, archive, folder):
        with promises.rebuilt_from(archive.home / "usb") as rebuilt:
            assert promises.files_of(rebuilt, "data") == self.left

    def check(self, archive, folder):
        promises.check_no_litter(archive.home / "usb")
        promises.check_store_is_enough(archive, "usb")
        stored = encoded.plain_bytes_in(archive.home / "usb")
        assert [
            gone for gone in (B_DAT, b"all of a holding", b"notes.txt", b'"other"') if gone in stored
        ] == []


class AddAndRetire(Stored):
    """The only store is replaced by a new one."""

    settings = toml(old={"kind": "directory", "path": "second"}, packs={"max_entries": 6})
    removes = True  # A test object.

    def run(self, archive, folder):
        if "new" not in archive.settings.stores:
            archive.add_store("new", archive.home / "store")
        if "old" in archive.settings.stores:
            archive.retire_store("old")

    def check_crashed(self, archive, folder):
        promises.check_round_trip(archive, "data", folder / "tree")

    def check(self, archive, folder):
        assert [store.name for store in archive.stores()] == ["new"]
        shutil.rmtree(archive.home / "second")
        self.check_crashed(archive, folder)


class Backup(Stored):
    def run(self, archive, folder):
        archive.backup_catalog()

    def check(self, archive, folder):
        for file in (archive.home / "backups").iterdir():
            with closing(sqlite3.connect(file)) as backup:
                assert backup.execute("SELECT count(*) FROM longhold_entries").fetchall() == [(11,)]


class Rebuild(Stored):
    def prepare(self, archive, folder):
        super().prepare(archive, folder)
        self.contents = promises.contents(archive)
        archive.close()
        lose_catalog(archive.home)

    def run(self, archive, folder):
        archive.rebuild()

    def check(self, archive, folder):
        assert promises.contents(archive) == self.contents


class MergeHistories(Scenario):
    """A restored home and the second store have each added a version that the other lacks."""

    settings = TWO_STORES
    removes = True

    def prepare(self, archive, folder):
        def put(name):
            archive.put(trees.build(folder / "tree", {name: name.encode()}), "data", snapshot=True)
            self.versions.append(trees.files_in(folder / "tree"))

        home, self.versions = archive.home, []
        put("shared")
        archive.migrate()
        archive.close()
        shutil.copytree(home, folder / "backup", ignore=shutil.ignore_patterns("second"))
        put("first")
        archive.migrate()
        archive.close()
        (home / "second").rename(folder / "unplugged")
        shutil.rmtree(home)
        shutil.copytree(folder / "backup", home)
        put("second")
        (folder / "unplugged").rename(home / "second")

    def run(self, archive, folder):
        archive.rebuild()

    def check(self, archive, folder):
        archive.migrate()
        numbers = [version.number for version in archive.versions("data")]
        assert [promises.files_of(archive, "data", number) for number in numbers] == self.versions
        promises.check_store_is_enough(archive, "second")


class Upload(Scenario):
    """A package is ingested, from the upload folder to the receipt."""

    settings = "[packs]\nmax_entries = 3\n"

    def prepare(self, archive, folder):
        packages.write(archive.home / "upload/sip.zip", packages.uof())

    def run(self, archive, folder):
        packages.ingest_uploads(archive)

    def check_crashed(self, archive, folder):
        is_done = any(job.state == "done" for job in archive.jobs())
        assert is_done or len(list(archive.home.rglob("*sip.zip"))) == 1
        assert len(list(archive.search("strassen"))) == len(list(archive.holdings()))

    def recover(self, archive, folder):
        def has_ended():
            archive.run(["purger", "scheduler", "loader"], once=True)
            return next(archive.jobs()).ended

        wait_for(has_ended)
        if (job := next(archive.jobs())).state in ("error", "cancelled"):
            archive.retry(job.id)

    def check(self, archive, folder):
        home = archive.home
        assert [job.state for job in archive.jobs()] in (["done"], ["done", "fatal"])
        assert packages.retrieved(archive, target=folder / "dip.tar") == packages.uof()
        assert archive.holding(packages.ID).newest.number == 1
        assert [json.loads(path.read_text())["state"] for path in home.glob("receipts/*")] == ["done"]
        assert [*home.glob("upload/*/*"), *home.glob("error/*"), *home.glob("work/ticket-*")] == []


class MetadataUpdate(Scenario):
    def prepare(self, archive, folder):
        archive.deposit(packages.write(folder / "sip.zip", packages.uof()))
        packages.write(folder / "update.zip", NEW_METS)

    def run(self, archive, folder):
        archive.deposit(folder / "update.zip")

    def check_crashed(self, archive, folder):
        is_new = bool(list(archive.search("berge")))
        assert is_new != bool(list(archive.search("strassen")))
        dip = packages.retrieved(archive, target=folder / "dip.tar")
        assert dip == packages.uof() | (NEW_METS if is_new else {})

    def check(self, archive, folder):
        self.check_crashed(archive, folder)
        assert [(package.version, package.aip) for package in archive.packages(packages.ID)] == [
            (1, 1),
            (2, 1),
        ]


class Retrieve(Scenario):
    def prepare(self, archive, folder):
        archive.deposit(packages.write(folder / "sip.zip", packages.uof()))

    def reset(self, folder):
        shutil.rmtree(folder / "out", ignore_errors=True)

    def run(self, archive, folder):
        archive.retrieve(packages.ID, target=folder / "out/dip.zip", overwrite=True)

    def check_crashed(self, archive, folder):
        assert all(packages.read(path) == packages.uof() for path in folder.glob("out/*"))

    def check(self, archive, folder):
        assert [packages.read(path) for path in folder.glob("out/*")] == [packages.uof()]


class AccrualWithSheet(Scenario):
    def prepare(self, archive, folder):
        archive.deposit(packages.write(folder / "first", {"a": b"1"}), "fonds")
        packages.write(folder / "more", {"b": b"2", "metadata.csv": b"filename,dc.title\nb,Harbour\n"})

    def run(self, archive, folder):
        archive.deposit(folder / "more", "fonds", add=True)

    def check_crashed(self, archive, folder):
        dip = packages.retrieved(archive, "fonds", target=folder / "dip.tar")
        is_added = bool(list(archive.search("harbour")))
        assert set(dip) == ({"package/a", "package-2/b", "package-2/metadata.csv"} if is_added else {"a"})

    def check(self, archive, folder):
        self.check_crashed(archive, folder)
        assert [package.adds_to for package in archive.packages("fonds")] == [None, 1]


class ImportNlds(Scenario):
    def prepare(self, archive, folder):
        site = MadeUpSite(folder)
        for label in ("first", "second"):
            holding = site.holding(label)
            site.put(holding, {f"/{label}/a": b"1", f"/{label}/b": b"2"})
            site.put(holding, {f"/{label}/c": b"3"})
        site.sql("INSERT INTO tag VALUES (1, 'year', '2020', 2)")

    def run(self, archive, folder):
        archive.import_nlds(folder / "server_config")

    def check(self, archive, folder):
        assert [(one.label, one.tags) for one in archive.holdings()] == [
            ("first", {}),
            ("second", {"year": "2020"}),
        ]
        for label in ("first", "second"):
            assert [(one.files, one.finished) for one in archive.versions(label)] == [(2, True), (3, True)]
        assert archive.users.get("ada").groups == ["climate"]
        assert archive.report().in_nlds.files == 6


class ConvertNlds(Scenario):
    removes = True
    FILES = {"a": b"alpha", "b": trees.noise(3000)}  # noqa: RUF012

    def __init__(self, minio):
        self.minio = SimpleNamespace(url=minio.url, port=minio.port)  # It is sent to a child process.

    def prepare(self, archive, folder):
        site = MadeUpSite(folder, self.minio)
        holding = site.holding("data")
        for name, content in self.FILES.items():
            site.put(holding, {f"/gws/data/{name}": content})
        archive.import_nlds(site.config)

    def run(self, archive, folder):
        archive.convert_nlds()

    def check_crashed(self, archive, folder):
        with tempfile.TemporaryDirectory() as target:
            archive.get("data", target=target)
            assert trees.files_in(target) == self.FILES

    def check(self, archive, folder):
        assert archive.report().in_nlds.files == 0
        self.check_crashed(archive, folder)


class Identify(Scenario):
    def prepare(self, archive, folder):
        archive.put(trees.build(folder / "tree", {"a.txt": b"words", "empty.tif": b""}), "data")

    def run(self, archive, folder):
        archive.identify("data")

    def check(self, archive, folder):
        assert len(list(archive.find("a.txt", formats="x-fmt/111"))) == 1
        job = next(job for job in archive.jobs() if (job.kind, job.state) == ("identify", "done"))
        assert [finding.code for finding in archive.findings(job.id)] == ["empty-file"]
        assert not list(archive.home.glob("work/ticket-*"))
