"""The soak: users work on a cluster while its processes are killed and its disk fills.

Each user is a generator that yields while it waits, and knows what the archive must hold for it.
"""

import errno
import itertools
import os
import shutil
import sys
from collections import Counter
from contextlib import suppress

from longhold.cli import cli
from longhold.errors import TryAgain
from longhold.integrity import inventory
from longhold.service import storage
from tests.support import packages, trees
from tests.support.crashes import start_child
from tests.support.waiting import PATIENCE

ROLES = (
    ("index", "transfer-put", "transfer-get", "archive-get"),
    ("index", "transfer-put", "transfer-get", "scheduler", "loader", "purger", "retriever"),
    ("archive-put", "archive-get", "auditor", "stats"),
    ("archive-put", "scheduler", "loader", "purger", "retriever"),
)


class WorkerProcesses:
    """One `longhold run` process for each set of roles. The processes are forked, so they restart quickly."""

    def __init__(self, folder, config):
        self.log = folder / "log"
        self._folder, self._config = folder, config
        self.processes = [self._start(number) for number in range(len(ROLES))]

    def kill(self, number):
        self.processes[number].kill()
        self.processes[number].join()
        self.processes[number] = self._start(number)

    def revive(self):
        """Restart dead processes, as systemd would. A process may exit at once while a service is down."""
        for number, process in enumerate(self.processes):
            if not process.is_alive():
                self.kill(number)

    def stop(self):
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.join(PATIENCE)

    def close(self):
        for process in self.processes:
            process.kill()
            process.join()

    def _start(self, number):
        words = ["--home", self._folder / f"home-{number}", "--config", self._config, "run", *ROLES[number]]
        return start_child(_run, list(map(str, words)), self.log)


def _run(words, log):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), sys.stderr.fileno())
    inventory.AT_A_TIME = 50  # An audit must save its progress more often than its worker is killed.
    cli(words)


def fill(volume):
    try:
        with (volume / "ballast").open("ab", buffering=0) as ballast:
            while True:
                ballast.write(bytes(2**16))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise


class User:
    def __init__(self, archive, folder, rng):
        self.done = Counter()  # The jobs, by kind.
        self.at_once = Counter()  # The changes that need no job.
        self.deleted = []  # Content that no store may hold in the end.
        self.failures = []
        self._archive, self._folder, self._rng = archive, folder, rng
        self._numbers = itertools.count()

    def _content(self):
        size = self._rng.choice((100, 5000, 5000, 300_000))
        return trees.noise(size, f"{self._folder.name} {next(self._numbers)}")

    def _until_done(self, job):
        """Yield until the job is done.

        A job that a stopped service or the full disk has failed is retried.
        """
        while (job := self._archive.job(job.id)).state != "done":
            if job.ended:
                self.failures.append(job.error or next(self._archive.findings(job.id)).reason)
                self._archive.retry(job.id, queue=True)
            yield
        self.done[job.kind] += 1
        return job


class Researcher(User):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.versions = {}  # By label and number: the files of each version.
        self._titles = {}

    def act(self):
        weights = {
            self._put_new: 2,
            self._put_again: 6,
            self._get: 10,
            self._verify: 1,
            self._free: 1,
            self._describe_and_share: 1,
            self._prune: 1,
            self._delete_file: 2,
            self._delete_holding: len(self.versions) / 2,
        }
        label = self._rng.choice([*self.versions] or [None])
        (action,) = self._rng.choices([*weights], [*weights.values()]) if label else [self._put_new]
        yield from action(label) or ()

    def check(self, archive):
        for label, versions in self.versions.items():
            assert [version.number for version in archive.versions(label)] == [*versions]
            title = self._titles.get(label)
            assert next(archive.descriptions(label)).fields == ({"title": [title]} if title else {})
            assert [grant.name for grant in archive.grants(label)] == ["readers"] * bool(title)
            for number in versions:
                assert archive.get(label, target=self._out(), version=number).state == "done"
                self._check_got(label, number)

    def _put_new(self, _):
        label = f"{self._folder.name}-{next(self._numbers)}"
        self.versions[label] = {}
        return self._put_again(label)

    def _put_again(self, label):
        """Put new files, and one whose content the holding has already."""
        newest, names = self._newest(label), ["kept", *self._rng.sample("abcdefghijkl", 5)]
        files = {name: self._content() for name in names}
        files[names[-1]] = self._rng.choice([*(newest or files).values()])
        shutil.rmtree(source := self._folder / label, ignore_errors=True)
        job = yield from self._until_done(self._archive.put(trees.build(source, files), queue=True))
        assert job.version == max(self.versions[label], default=0) + 1
        self.versions[label][job.version] = newest | files

    def _get(self, label):
        number = self._rng.choice([*self.versions[label]])
        yield from self._until_done(self._archive.get(label, target=self._out(), version=number, queue=True))
        self._check_got(label, number)

    def _verify(self, label):
        job = self._archive.call(storage.verify, storage.Verify(self._archive.holding(label).id))
        while not self._archive.job(job.id).ended:
            yield
        self.done["verify"] += 1

    def _free(self, label):
        """Whatever is deleted must be in the newest version, which the last check restores."""
        (source := self._folder / label).mkdir(exist_ok=True)
        before = trees.files_in(trees.build(source, {"not-archived": b"new"}))
        with suppress(TryAgain):
            list(self._archive.free(label, source))
        freed = before.items() - trees.files_in(source).items()
        assert freed <= self._newest(label).items()
        self.at_once["files freed"] += len(freed)

    def _describe_and_share(self, label):
        self._titles[label] = f"title {next(self._numbers)}"
        self._archive.describe(label, {"title": self._titles[label]})
        if not list(self._archive.grants(label)):
            self._archive.share(label, group="readers")
        self.at_once["descriptions"] += 1

    def _prune(self, label):
        if deletion := self._archive.prune(label, keep_last=2).deletion:
            self._note_deleted(label, [self.versions[label].pop(number) for number in deletion.versions])

    def _delete_file(self, label):
        if names := sorted(self._newest(label).keys() - {"kept"}):
            self._archive.delete(label, [self._folder / label / (name := self._rng.choice(names))])
            gone = [{name: files.pop(name)} for files in self.versions[label].values() if name in files]
            self._note_deleted(label, gone)

    def _delete_holding(self, label):
        self._archive.delete(label)
        self._note_deleted(label, self.versions.pop(label).values())

    def _note_deleted(self, label, gone):
        kept = {content for files in self.versions.get(label, {}).values() for content in files.values()}
        self.deleted += {content for files in gone for content in files.values()} - kept
        self.at_once["deletions"] += 1

    def _newest(self, label):
        return self.versions[label].get(max(self.versions[label], default=0), {})

    def _out(self):
        shutil.rmtree(self._folder / "out", ignore_errors=True)
        return self._folder / "out"

    def _check_got(self, label, number):
        assert trees.files_in(self._folder / "out" / label) == self.versions[label][number]


class Archivist(User):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.assets = {}  # By identifier: its files.
        self._packages = Counter()

    def act(self):
        actions = (self._deposit, self._retrieve, self._update_metadata, self._delete)
        identifier = self._rng.choice([*self.assets] or [None])
        weights = 3, 4, 1, len(self.assets) / 3
        (action,) = self._rng.choices(actions, weights) if identifier else actions[:1]
        yield from action(identifier) or ()

    def check(self, archive):
        for identifier, files in self.assets.items():
            assert len(list(archive.packages(identifier))) == self._packages[identifier]
            assert packages.retrieved(archive, identifier) == files

    def _deposit(self, _):
        identifier = f"urn:soak:{self._folder.name}-{next(self._numbers)}"
        content = {f"content/{index}": self._content() for index in range(6)}
        yield from self._upload(identifier, files := packages.uof(content, identifier=identifier))
        self.assets[identifier] = files

    def _update_metadata(self, identifier):
        files = self.assets[identifier]
        content = {path: body for path, body in files.items() if "/" in path}
        new = packages.uof(content, identifier=identifier, title=f"Title {next(self._numbers)}")
        yield from self._upload(identifier, {"mets.xml": new["mets.xml"]})
        self.assets[identifier] = new

    def _upload(self, identifier, files):
        name, upload = f"{self._folder.name}-{next(self._numbers)}.zip", self._archive.home / "upload"
        upload.mkdir(exist_ok=True)
        packages.write(self._folder / "sip.zip", files).rename(upload / name)
        while True:
            ticket = next(self._archive.tickets(name), None)  # A dead loader's package gets a new ticket.
            if ticket and ticket.job.state == "done":
                break
            if ticket and ticket.job.state == "error":
                self.failures.append(ticket.job.error)
                self._archive.retry(ticket.job.id, queue=True)
            yield
        self._packages[identifier] += 1
        self.done["deposit"] += 1

    def _retrieve(self, identifier):
        job = self._archive.retrieve(identifier, target="dip.tar", queue=True)
        yield from self._until_done(job)
        assert packages.read(self._archive.dip_path(job.id)) == self.assets[identifier]

    def _delete(self, identifier):
        self._archive.delete(identifier)
        self.deleted += [content for path, content in self.assets.pop(identifier).items() if "/" in path]
        self.at_once["deletions"] += 1
