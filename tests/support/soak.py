"""The soak: users work on a cluster while its processes are killed and its disk fills.

Each user is a generator that yields while it waits, and knows what the archive must hold for it.
"""

import errno
import itertools
import os
import shutil
import sys
from collections import Counter

from longhold.cli import cli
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
        self.done = Counter()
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


class Researcher(User):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.versions = {}  # By label: the files of each version.

    def act(self):
        actions = (self._put_new, self._put_again, self._get, self._delete_file, self._delete_holding)
        label = self._rng.choice([*self.versions, None])
        (action,) = self._rng.choices(actions, (1, 4, 4, 2, 1)) if label else actions[:1]
        yield from action(label) or ()

    def check(self, archive):
        for label, versions in self.versions.items():
            assert [version.number for version in archive.versions(label)] == list(
                range(1, len(versions) + 1)
            )
            for number in range(1, len(versions) + 1):
                assert archive.get(label, target=self._out(), version=number).state == "done"
                self._check_got(label, number)

    def _put_new(self, _):
        label = f"{self._folder.name}-{next(self._numbers)}"
        self.versions[label] = []
        return self._put_again(label)

    def _put_again(self, label):
        names = ["kept", *self._rng.sample("abcdefghijkl", 8)]
        files = {name: self._content() for name in names}
        shutil.rmtree(source := self._folder / label, ignore_errors=True)
        yield from self._until_done(self._archive.put(trees.build(source, files), queue=True))
        self.versions[label].append((self.versions[label] or [{}])[-1] | files)

    def _get(self, label):
        number = self._rng.randint(1, len(self.versions[label]))
        yield from self._until_done(self._archive.get(label, target=self._out(), version=number, queue=True))
        self._check_got(label, number)

    def _delete_file(self, label):
        if names := sorted(self.versions[label][-1].keys() - {"kept"}):
            self._archive.delete(label, [self._folder / label / (name := self._rng.choice(names))])
            self.deleted += [files.pop(name) for files in self.versions[label] if name in files]
            self.done["delete"] += 1

    def _delete_holding(self, label):
        self._archive.delete(label)
        self.deleted += [content for files in self.versions.pop(label) for content in files.values()]
        self.done["delete"] += 1

    def _out(self):
        shutil.rmtree(self._folder / "out", ignore_errors=True)
        return self._folder / "out"

    def _check_got(self, label, number):
        assert trees.files_in(self._folder / "out" / label) == self.versions[label][number - 1]


class Archivist(User):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.assets = {}  # By identifier: its files.

    def act(self):
        actions = (self._deposit, self._retrieve, self._delete)
        identifier = self._rng.choice([*self.assets, None])
        (action,) = self._rng.choices(actions, (3, 3, 1)) if identifier else actions[:1]
        yield from action(identifier) or ()

    def check(self, archive):
        for identifier, files in self.assets.items():
            assert len(list(archive.packages(identifier))) == 1
            assert packages.retrieved(archive, identifier) == files

    def _deposit(self, _):
        identifier, home = f"urn:soak:{(number := next(self._numbers))}", self._archive.home
        files = packages.uof(
            {f"content/{index}": self._content() for index in range(6)}, identifier=identifier
        )
        (home / "upload").mkdir(exist_ok=True)
        packages.write(self._folder / "sip.zip", files).rename(home / f"upload/{number}.zip")
        while True:
            ticket = next(
                self._archive.tickets(f"{number}.zip"), None
            )  # The ticket of a dead loader continues as a new ticket.
            if ticket and ticket.job.state == "done":
                break
            if ticket and ticket.job.state == "error":
                self.failures.append(ticket.job.error)
                self._archive.retry(ticket.job.id, queue=True)
            yield
        self.assets[identifier] = files
        self.done["deposit"] += 1

    def _retrieve(self, identifier):
        job = self._archive.retrieve(identifier, target="dip.tar", queue=True)
        yield from self._until_done(job)
        assert packages.read(self._archive.dip_path(job.id)) == self.assets[identifier]

    def _delete(self, identifier):
        self._archive.delete(identifier)
        self.deleted += [content for path, content in self.assets.pop(identifier).items() if "/" in path]
        self.done["delete"] += 1
