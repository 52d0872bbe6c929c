"""The jobs that the crash harness cuts short."""

import json
import shutil

from tests.support import packages, promises, trees
from tests.support.crashes import Scenario
from tests.support.faults import TWO_STORES, lose_catalog
from tests.support.store_servers import toml
from tests.support.waiting import wait_for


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
    """The root is always a mount."""

    settings = Scenario.settings + toml(
        disk={"kind": "directory", "path": "store"},
        tape={"kind": "hsm", "mount": "/", "path": "tape"},
        policy={"cache": ["disk"], "poll_seconds": 0.01},
    )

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


class Upload(Scenario):
    """From the upload folder to the receipt."""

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
        if (job := next(archive.jobs())).state == "error":
            archive.retry(job.id)

    def check(self, archive, folder):
        home = archive.home
        assert [job.state for job in archive.jobs()] in (["done"], ["done", "fatal"])
        assert packages.retrieved(archive, target=folder / "dip.tar") == packages.uof()
        assert archive.holding(packages.ID).newest.number == 1
        assert [json.loads(path.read_text())["state"] for path in home.glob("receipts/*")] == ["done"]
        assert [*home.glob("upload/*/*"), *home.glob("error/*"), *home.glob("work/ticket-*")] == []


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
