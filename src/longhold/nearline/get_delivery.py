"""Restore one batch into the target directory: either symbolic links, or files from one pack."""

import os
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import attrgetter

from longhold.fs.guard import Guard
from longhold.fs.reading import CHUNK_SIZE
from longhold.fs.writing import Chunks, Writer
from longhold.model import Entry, Finding, Tally
from longhold.nearline.get_target import Placement, has_same_metadata
from longhold.privilege.access import Advance

# Passes each file's content to a callback. Returns the files that could not be read, with the reasons.
Reader = Callable[[list[Entry], Callable[[Entry, Chunks], None]], list[tuple[Entry, str]]]

_OFFSET, _LINK_KEY = attrgetter("offset"), attrgetter("link_key")


class Delivery:
    """Restores one batch. After `begin`, pass each file from `next_round` to `write` or `report_lost`."""

    def __init__(self, guard: Guard, advance: Advance, placement: Placement, run: str, attempt: int) -> None:
        self._tally = Tally()
        self._target = placement.open(guard)
        self._advance = advance
        self._writer = Writer(run, attempt, guard)
        self._findings = self._writer.findings
        self._replacing: set[bytes] = set()
        self._other_names: dict[bytes, list[Entry]] = {}
        self._next_round: list[Entry] = []

    def close(self) -> None:
        self._target.close()

    def begin(self, batch: list[Entry]) -> None:
        if not batch[0].has_content:
            self._deliver_links(batch)
            return
        for names in _hard_links_together(batch):
            needed = [name for name in names if self._is_needed(name)]
            if needed and len(needed) < len(names) and (restored := self._delivered_earlier(names, needed)):
                self._link(restored, needed)
            elif needed:
                self._queue(needed)

    def next_round(self) -> list[Entry]:
        """Return the files whose content is needed next, sorted by offset."""
        files, self._next_round = self._next_round, []
        return sorted(files, key=_OFFSET)

    def write(self, file: Entry, chunks: Chunks) -> None:
        others = self._other_names.get(file.path)
        try:
            self._writer.file(
                *self._target.locate_to_change(file.path), file, chunks, file.path in self._replacing
            )
        except OSError as error:
            self._fail(file, error)
            if others:
                self._queue(others)
            return
        self._tally.files += 1
        self._tally.size += file.size
        if others:
            self._link(file, others)

    def report_lost(self, file: Entry, reason: str) -> None:
        for name in (file, *self._other_names.get(file.path, ())):
            self._findings.append(self._target.loss(name.path, reason))

    def outcome(self) -> tuple[Tally, list[Finding]]:
        return self._tally, self._findings

    def _deliver_links(self, links: list[Entry]) -> None:
        for link in filter(self._is_needed, links):
            try:
                folder, name = self._target.locate_to_change(link.path)
                self._writer.symlink(folder, name, link, link.path in self._replacing)
                self._tally.links += 1
            except OSError as error:
                self._findings.append(self._target.failure(link.path, error))

    def _queue(self, names: list[Entry]) -> None:
        self._next_round.append(names[0])
        if len(names) > 1:
            self._other_names[names[0].path] = names[1:]

    def _is_needed(self, entry: Entry) -> bool:
        self._advance(0, 0)
        try:
            action = self._target.action_for(entry)
        except OSError as error:
            self._findings.append(self._target.failure(entry.path, error))
            return False
        if action == "restore":
            return True
        if action == "replace":
            self._replacing.add(entry.path)
            return True
        if action == "present":
            self._count_present(entry)
        else:
            self._findings.append(self._target.refusal(entry.path, action))
        return False

    def _count_present(self, entry: Entry) -> None:
        self._tally.unchanged += 1
        if entry.has_content:
            self._tally.planned_files -= 1
            self._tally.planned_size -= entry.size if entry.kind == "file" else 0

    def _delivered_earlier(self, names: list[Entry], needed: list[Entry]) -> Entry | None:
        """Return a hard link to this file that is already restored, with the right mode and time."""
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

    def _fail(self, entry: Entry, error: OSError) -> None:
        # Another get may have just restored the same file.
        if isinstance(error, FileExistsError) and self._target.action_for(entry) == "present":
            self._count_present(entry)
        else:
            self._findings.append(self._target.failure(entry.path, error))

    def _link(self, file: Entry, names: list[Entry]) -> None:
        folder, source = self._target.locate(file.path)
        source_folder = os.dup(folder)
        try:
            for place, entry in enumerate(names):
                try:
                    folder, name = self._target.locate_to_change(entry.path)
                    self._writer.hardlink(source_folder, source, folder, name, entry.path in self._replacing)
                except FileExistsError as error:
                    self._fail(entry, error)
                except OSError:
                    # The target has no hard links, or this file has too many. Write the content again.
                    self._findings.append(self._target.not_linked(entry.path))
                    self._queue(names[place:])
                    return
                else:
                    self._tally.files += 1
                    self._advance(1, 0)
        finally:
            os.close(source_folder)


def _hard_links_together(files: list[Entry]) -> Iterator[list[Entry]]:
    """Yield the names of each file. Files that only have the same content stay apart."""
    yield from ([file] for file in files if not file.shared)
    shared = sorted((file for file in files if file.shared), key=_LINK_KEY)
    yield from (list(names) for _, names in groupby(shared, _LINK_KEY))


def deliver(
    delivery: Delivery, batch: list[Entry], read: Reader, advance: Advance
) -> tuple[Tally, list[Finding]]:
    def counted(chunks: Chunks) -> Chunks:
        for chunk in chunks:
            advance(0, len(chunk))
            yield chunk

    def write(file: Entry, chunks: Chunks) -> None:
        is_large = file.size > CHUNK_SIZE
        delivery.write(file, counted(chunks) if is_large else chunks)
        advance(1, 0 if is_large else file.size)

    delivery.begin(batch)
    while files := delivery.next_round():
        for file, reason in read(files, write):
            delivery.report_lost(file, reason)
    return delivery.outcome()
