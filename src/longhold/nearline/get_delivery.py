"""Bring one batch of links, or of files from one pack, into the target."""

import os
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from longhold.care.reading import read_files
from longhold.care.vault import Vault
from longhold.disk.reading import CHUNK_SIZE
from longhold.disk.writing import Chunks, Writer
from longhold.jobs.lease import Lease
from longhold.model import Entry, Tally
from longhold.nearline.get_target import Target, has_same_metadata

_OFFSET = attrgetter("offset")


class Delivery:
    def __init__(self, vault: Vault, target: Target, lease: Lease) -> None:
        self.tally = Tally()
        self._vault = vault
        self._target = target
        self._lease = lease
        self._writer = Writer(str(lease.job_id), lease.task.failures)
        self.findings = self._writer.findings
        self._replacing: set[bytes] = set()
        self._other_names: dict[bytes, list[Entry]] = {}
        self._next_round: list[Entry] = []

    def deliver(self, batch: list[Entry]) -> None:
        if batch[0].has_content:
            self._deliver_files(batch)
            return
        for link in batch:
            if self._is_needed(link):
                try:
                    self._writer.symlink(*self._target.locate(link.path), link, link.path in self._replacing)
                    self.tally.links += 1
                except OSError as error:
                    self.findings.append(self._target.failure(link.path, error))

    def _deliver_files(self, batch: list[Entry]) -> None:
        for _, group in groupby(sorted(batch, key=_OFFSET), key=_OFFSET):
            names = list(group)
            needed = [name for name in names if self._is_needed(name)]
            if needed and len(needed) < len(names) and (twin := self._delivered_earlier(names, needed)):
                self._link(twin, needed)
            elif needed:
                self._queue(needed)
        while files := self._next_round:
            self._next_round = []
            for file, reason in read_files(self._vault, batch[0].location[0], files, self._write):
                for name in (file, *self._other_names.get(file.path, ())):
                    self.findings.append(self._target.loss(name.path, reason))
            self._next_round.sort(key=_OFFSET)

    def _queue(self, names: list[Entry]) -> None:
        self._next_round.append(names[0])
        if len(names) > 1:
            self._other_names[names[0].path] = names[1:]

    def _is_needed(self, entry: Entry) -> bool:
        self._lease.advance()
        try:
            action = self._target.action_for(entry)
        except OSError as error:
            self.findings.append(self._target.failure(entry.path, error))
            return False
        if action == "restore":
            return True
        if action == "replace":
            self._replacing.add(entry.path)
            return True
        if action == "present":
            self._count_present(entry)
        else:
            self.findings.append(self._target.refusal(entry.path, action))
        return False

    def _count_present(self, entry: Entry) -> None:
        self.tally.unchanged += 1
        if entry.has_content:
            self.tally.planned_files -= 1
            self.tally.planned_size -= entry.size if entry.kind == "file" else 0

    def _delivered_earlier(self, names: list[Entry], needed: list[Entry]) -> Entry | None:
        """A name of this file that is in place, down to its mode and time."""
        missing = {name.path for name in needed}
        for name in names:
            try:
                if (
                    name.path not in missing
                    and has_same_metadata(name, self._target.lstat(name.path))
                    and self._target.action_for(name) == "present"
                ):
                    return name
            except OSError:
                continue
        return None

    def _write(self, file: Entry, chunks: Chunks) -> None:
        others = self._other_names.get(file.path)
        try:
            folder, name = self._target.locate(file.path)
            if file.size > CHUNK_SIZE:
                chunks = self._counted(chunks)
            self._writer.file(folder, name, file, chunks, file.path in self._replacing)
        except OSError as error:
            self._fail(file, error)
            if others:
                self._queue(others)
            return
        self.tally.files += 1
        self.tally.size += file.size
        self._lease.advance(1, 0 if file.size > CHUNK_SIZE else file.size)
        if others:
            self._link(file, others)

    def _fail(self, entry: Entry, error: OSError) -> None:
        # Another get of the same file may have come first.
        if isinstance(error, FileExistsError) and self._target.action_for(entry) == "present":
            self._count_present(entry)
        else:
            self.findings.append(self._target.failure(entry.path, error))

    def _counted(self, chunks: Chunks) -> Iterator[bytes | memoryview]:
        for chunk in chunks:
            self._lease.advance(size=len(chunk))
            yield chunk

    def _link(self, file: Entry, names: list[Entry]) -> None:
        folder, source = self._target.locate(file.path)
        source_folder = os.dup(folder)
        try:
            for place, entry in enumerate(names):
                try:
                    folder, name = self._target.locate(entry.path)
                    self._writer.hardlink(source_folder, source, folder, name, entry.path in self._replacing)
                except FileExistsError as error:
                    self._fail(entry, error)
                except OSError:
                    # The target has no hard links, or no more for this file: write the content again.
                    self.findings.append(self._target.not_linked(entry.path))
                    self._queue(names[place:])
                    return
                else:
                    self.tally.files += 1
                    self._lease.advance(files=1)
        finally:
            os.close(source_folder)
