"""Random operations, crashes, bit flips and rebuilds, against a model made of dictionaries."""

import hashlib
import os
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import hypothesis
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from longhold import Archive
from longhold.errors import Conflict
from tests.support import promises, trees
from tests.support.crashes import Scenario, cut_short
from tests.support.faults import TWO_STORES, flip_at, lose_catalog, packs_in, records_in
from tests.support.store_servers import toml

TAPE = toml(
    disk={"kind": "directory", "path": "store"},
    two={"kind": "directory", "path": "second"},
    tape={"kind": "hsm", "mount": "/", "path": "tape"},
    policy={"cache": ["disk"], "poll_seconds": 0.01},
)
NAMES = st.sampled_from(["a", "b", "c", "d", "a/b", "a/c", "a/b/c", "d/a"])
CHANGES = st.lists(
    st.tuples(st.sampled_from(["write", "write", "write", "remove", "link"]), NAMES, NAMES), max_size=5
)
LABELS = st.sampled_from(["one", "one", "one", "two"])
CHOICE = st.integers(0, 10**6)
CRASHES = st.none() | st.tuples(st.sampled_from(["die", "fail", "power", "revoke"]), st.integers(1, 40))
STEPS = Counter()


@dataclass
class Kept:
    """A holding: for each version, the content of each file."""

    versions: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)


class Call(Scenario):
    def __init__(self, method, *arguments, **options):
        self.call = method, arguments, options

    def run(self, archive, folder):
        method, arguments, options = self.call
        return getattr(archive, method)(*arguments, **options)


def is_under(path, top):
    return f"{path}/".startswith(f"{top}/")


class Model(RuleBasedStateMachine):
    @initialize(stores=st.sampled_from([TWO_STORES, TAPE]), changes=CHANGES)
    def begin(self, stores, changes):
        self.folder = Path(tempfile.mkdtemp(dir="."), "").resolve()
        self.home, self.has_tape = self.folder / "home", stores == TAPE
        self.home.mkdir()
        (self.home / "longhold.toml").write_text(stores + "[packs]\nmax_entries = 3\n")
        self.archive, self.is_changed = Archive(self.home), False
        self.held, self.deleted, self.stored, self.written, self.is_rotten = {}, {}, set(), 0, False
        self.put("one", [("write", "a/b", ""), ("link", "b", "a/b"), ("write", "c", "")], False, None)
        self.put("one", [("write", "d", ""), *changes], True, None)

    def call(self, crash, *call, **options):
        STEPS[call[0]] += 1
        self.is_changed |= call[0] in ("put", "undelete", "purge", "verify")
        if crash:
            self.archive.close()
            STEPS["crashes"] += cut_short(Call(*call, **options), self.folder, *crash)
        return Call(*call, **options).run(self.archive, self.folder)

    @rule(label=LABELS, changes=CHANGES, snapshot=st.booleans(), crash=CRASHES)
    def put(self, label, changes, snapshot, crash):
        (tree := self.folder / label).mkdir(exist_ok=True)
        for change in changes:
            self._change(tree, *change)
        on_disk, holding = trees.files_in(tree), self.held.setdefault(label, Kept())
        before = holding.versions[max(holding.versions)] if holding.versions and not snapshot else {}
        left = {
            path: content
            for path, content in before.items()
            if not (tree / path).is_dir() and not any(is_under(path, file) for file in on_disk)
        }
        job = self.call(crash, "put", tree, label, snapshot=snapshot)
        assert job.state == "done"
        assert holding.versions.setdefault(job.version, left | on_disk) == left | on_disk
        self.stored |= set(on_disk.values())

    def _change(self, tree, what, name, other):
        path, source = tree / name, tree / other
        if what == "link" and (not source.is_file() or is_under(name, other) or is_under(other, name)):
            return
        for above in path.parents:
            if above.is_file():
                above.unlink()
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if what == "link":
            os.link(source, path)
        elif what == "write":
            self.written += 1
            path.write_bytes(b"<content %d>" % self.written)

    def _any(self, choice):
        label = sorted(self.held)[choice % len(self.held)]
        return label, self.held[label]

    def _delete(self, label, is_due, undo, *arguments, **options):
        STEPS["delete"] += 1
        self.is_changed = True
        with Archive(self.home, settings={"deletion.grace_days": 0 if is_due else 7}) as archive:
            self.deleted[archive.delete(label, *arguments, **options).id] = self.held[label], undo

    @precondition(lambda self: self.held)
    @rule(choice=CHOICE, name=NAMES, is_due=st.booleans())
    def delete_path(self, choice, name, is_due):
        label, holding = self._any(choice)
        gone = {
            number: {path: files.pop(path) for path in list(files) if is_under(path, name)}
            for number, files in holding.versions.items()
        }
        if any(gone.values()):
            self._delete(label, is_due, gone, [self.folder / label / name])

    @precondition(lambda self: any(len(one.versions) > 1 for one in self.held.values()))
    @rule(choice=CHOICE, is_due=st.booleans())
    def delete_version(self, choice, is_due):
        label, holding = next(pair for pair in self.held.items() if len(pair[1].versions) > 1)
        number = sorted(holding.versions)[-1 - choice % len(holding.versions)]
        self._delete(label, is_due, {number: holding.versions.pop(number)}, version=number)

    @precondition(lambda self: len(self.held) > 1)
    @rule(choice=CHOICE, is_due=st.booleans())
    def delete_holding(self, choice, is_due):
        label, holding = self._any(choice)
        self._delete(label, is_due, holding.versions)
        holding.versions = {}
        del self.held[label]

    @precondition(lambda self: self.deleted)
    @rule(choice=CHOICE)
    def undelete(self, choice):
        number = sorted(self.deleted)[-1 - choice % len(self.deleted)]
        with suppress(Conflict):  # A later one must be undone first, or the label is taken.
            label = self.call(None, "undelete", number).label
            holding, gone = self.deleted.pop(number)
            for version, files in gone.items():
                if files or version not in holding.versions:
                    holding.versions.setdefault(version, {}).update(files)
            self.held[label] = holding

    @precondition(lambda self: self.held)
    @rule(choice=CHOICE, crash=CRASHES)
    def tag(self, choice, crash):
        label, holding = self._any(choice)
        holding.tags["n"] = str(choice)
        self.call(crash, "update", label, tags=holding.tags)

    @precondition(lambda self: self.deleted)
    @rule(crash=CRASHES)
    def purge(self, crash):
        state = self.call(crash, "purge").state
        assert state == "done" or self.is_rotten
        self.deleted = {one.id: self.deleted[one.id] for one in self.archive.deletions()}
        if not self.deleted and state == "done":
            shown = {
                one
                for holding in self.held.values()
                for files in holding.versions.values()
                for one in files.values()
            }
            everything = promises.bytes_in(*(self.home / name for name in ("store", "second", "tape")))
            assert [content for content in self.stored - shown if content in everything] == []

    @precondition(lambda self: not self.is_rotten)
    @rule(crash=CRASHES, evict=st.booleans())
    def migrate(self, crash, evict):
        assert self.call(None if evict else crash, "migrate").state == "done"
        if evict and self.has_tape:
            assert self.call(crash, "evict", everything=True).state == "done"

    @precondition(lambda self: not self.is_rotten)
    @rule(choice=CHOICE, place=CHOICE, where=st.sampled_from(["one copy", "both copies", "a record"]))
    def flip_a_bit(self, choice, place, where):
        self.migrate(None, False)
        found = (records_in if where == "a record" else packs_in)(self.home / "second")
        copies = [path := found[choice % len(found)]]
        if where == "both copies" and not self.has_tape:
            copies.append(self.home / "store" / path.relative_to(self.home / "second"))
        for step, copy in enumerate(copies):  # Far enough apart to hit no file twice.
            flip_at(copy, (place + 512 * step) % copy.stat().st_size)
        self.is_rotten = True
        STEPS["bit flips"] += len(copies)

    @precondition(lambda self: self.is_rotten)
    @rule(crash=CRASHES)
    def repair(self, crash):
        job = self.call(crash, "verify", repair=True)
        assert job.state == "done", list(self.archive.findings(job.id))
        self.is_rotten = False

    @precondition(lambda self: self.is_changed)
    @rule(crash=CRASHES, from_one_store=st.booleans())
    def rebuild(self, crash, from_one_store):
        if self.is_rotten:
            from_one_store = False
        elif from_one_store:
            self.migrate(None, False)
        before = promises.contents(self.archive), promises.bookkeeping(self.archive)
        self.archive.close()
        lose_catalog(self.home)
        for name in ("store", "second")[: 1 + self.has_tape] if from_one_store else ():
            shutil.rmtree(self.home / name)
        result = self.call(crash, "rebuild", force=True)
        self.is_changed = False
        assert [one for one in result.findings if one.code != "store-down"] == []
        assert (promises.contents(self.archive), promises.bookkeeping(self.archive)) == before
        if from_one_store:
            self.migrate(None, False)

    @invariant()
    def the_catalog_shows_the_model(self):
        assert {one.label: one.tags for one in self.archive.holdings()} == {
            k: v.tags for k, v in self.held.items()
        }
        for label, holding in self.held.items():
            top = os.fsencode(self.folder / label) + b"/"
            assert [one.number for one in self.archive.versions(label)] == sorted(holding.versions)
            for version in self.archive.versions(label):
                listed = (
                    one for one in self.archive.entries(label, version=version.number) if one.has_content
                )
                shown = sorted((one.path.removeprefix(top).decode(), one.sha256) for one in listed)
                files = holding.versions[version.number]
                assert shown == sorted((path, hashlib.sha256(one).digest()) for path, one in files.items())
                assert version.files == len(files)
        promises.check_totals(self.archive)

    @rule(choice=CHOICE)
    def get(self, choice):
        for label, holding in self.held.items():
            self._check_get(label, sorted(holding.versions)[choice % len(holding.versions)])

    def _check_get(self, label, number):
        out = Path(tempfile.mkdtemp(dir=self.folder))
        assert self.call(None, "get", label, target=out, version=number).state == "done"
        assert trees.files_in(out / label) == self.held[label].versions[number]

    def teardown(self):
        if hasattr(self, "archive"):
            with self.archive:
                if not sys.exc_info()[0]:
                    self._check_in_the_end()
            shutil.rmtree(self.folder)

    def _check_in_the_end(self):
        self.repair(None)
        self.purge(None)
        self.migrate(None, False)
        promises.check_no_litter(self.home / "second")
        promises.check_store_is_enough(self.archive, "second")
        done = promises.restore_without_longhold(self.home / "second", out := self.folder / "by-script")
        assert (done.returncode, done.stderr) == (0, "")
        assert {path.name for path in out.glob("OUT/*/*")} == self.held.keys()
        for label, holding in self.held.items():
            (top,) = out.glob(f"OUT/*/{label}")
            assert trees.files_in(f"{top}{self.folder}/{label}") == holding.versions[max(holding.versions)]
            for number in holding.versions:
                self._check_get(label, number)


@pytest.mark.parametrize("seed", range(2))
def test_the_archive_does_what_the_model_does(seed, pytestconfig):
    runs = pytestconfig.getoption("--model-runs")
    run_state_machine_as_test(
        hypothesis.seed(seed)(Model),
        settings=settings(
            max_examples=runs,
            stateful_step_count=25,
            phases=[hypothesis.Phase.generate],
            report_multiple_bugs=False,
        ),
    )
    print(dict(STEPS))
