"""Answer "may I delete this from disk?" by comparing content.

A comparison can take hours, so before it answers yes, it checks that neither the archive nor the disk has
changed in the meantime.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

import msgspec
from msgspec import Struct

from longhold.errors import NotFound
from longhold.fs.reading import Status, is_unchanged, kind_of, special
from longhold.fs.walk import ArchivePaths
from longhold.model import Entry, Finding, Tally
from longhold.nearline.archived import PAGE, CopyCount, VersionReader
from longhold.nearline.survey import (
    OTHER_CONTENT,
    Difference,
    Exclusions,
    Inspector,
    Seen,
    State,
    exclusions,
    walk,
)
from longhold.privilege.access import Access
from longhold.util.iterate import batched
from longhold.util.names import as_folder, moved, show, split
from longhold.util.spill import Spill
from longhold.util.units import count

_OWN = "this path holds the archive itself, so deleting it would destroy the archive"
_DELETED = "the path was deleted from the archive during the comparison"
_CHANGED = "the path changed during the comparison. Stop the program that writes to it, and compare again"
_ADDED = "the path was created during the comparison"


class DiffOptions(NamedTuple):
    path: bytes
    excludes: list[bytes]
    read_back: bool
    may_undelete: bool  # Whether the user who asks could undo a deletion of the holding.
    named: bytes | None = None  # The archived path that the user's argument names.


class _Match(Struct, array_like=True, gc=False):
    """A path that matched an entry, with the status that it had on disk before it was read."""

    status: Status
    entry: Entry
    is_racy: bool


_decode_match = msgspec.msgpack.Decoder(_Match).decode


class Comparison:
    """Yields the differences, once. Reading `safe` finishes the comparison and gives the answer."""

    def __init__(
        self,
        archived: VersionReader,
        options: DiffOptions,
        access: Access,
        own: ArchivePaths,
        check_catalog: Callable[[], None],
        progress: Callable[[Tally], None] | None,
    ) -> None:
        """`check_catalog` raises if the catalog is behind a store."""
        self.holding = archived.holding
        self.version = archived.version
        self.path = options.path
        self.matched = Tally()
        self.copies = CopyCount()  # Of the paths that match the archive.
        self.counts: Counter[State] = Counter()
        self._archived = archived
        self._options = options
        self._safety = archived.safety(options.read_back, partial(self._advance, 0))
        self._access = access
        self._own = own
        self._check_catalog = check_catalog
        self._progress = progress
        self._read = Tally()
        self._complete = False
        self.archived_path = self._find_archived_path()
        self._differences = self._compare()

    def __iter__(self) -> Iterator[Difference]:
        for difference in self._differences:
            self.counts[difference.state] += 1
            yield difference

    @property
    def safe(self) -> bool:
        for _ in self:
            pass
        return self._complete and not self._has_blockers

    @property
    def _has_blockers(self) -> bool:
        return not self.counts.keys() <= {"only-archived"}

    def _find_archived_path(self) -> bytes:
        """Return the path in the holding to compare with, which differs if the tree was moved or restored."""
        with self._access.file_ops(Inspector, self._advance) as survey:
            (status,) = survey.statuses([self.path])
            if status.fault:
                raise NotFound(f"{show(self.path)} cannot be compared: {status.fault}")
            base, source = self.version.base, self.version.source
            for candidate in (self.path, as_folder(base) + split(self.path)[1]):
                if self._archived.exists(candidate):
                    return candidate
            named = self._options.named
            if named and (status.kind != "directory" or self._has_children_of(survey, named)):
                return named
            if status.kind != "directory" or self.path.startswith(as_folder(source)):
                return self.path
            for top in (base, b"/"):
                if not any(survey.are_gone([as_folder(self.path) + source[len(as_folder(top)) :]])):
                    return top
            return source

    def _has_children_of(self, survey: Inspector, archived_folder: bytes) -> bool:
        """Tell a copy of an archived folder from a renamed folder that only has the same name."""
        children = self._archived.children(archived_folder, b"", PAGE)
        return not all(survey.are_gone([moved(child.path, archived_folder, self.path) for child in children]))

    def _compare(self) -> Iterator[Difference]:
        if not self._options.may_undelete:
            why = (
                f"the holding '{self.holding.label}' belongs to {self.holding.owner}, who could delete it, "
                "and you could not undo that deletion. Archive the files in a holding of your own"
            )
            yield Difference("unsafe", self.path, why)
        own = self._own.under(self.path)  # These are unsafe even if they are excluded.
        yield from (Difference("unsafe", place, _OWN) for place in own)
        with (
            self._access.file_ops(Inspector, self._advance) as survey,
            Spill() as matches,
            Spill() as verdicts,
        ):
            excludes = exclusions(survey, [self.path], self._options.excludes, self._access.marks)
            try:
                for found, findings in walk(survey, [self.path], excludes, self._access.marks):
                    yield from self._compare_page(survey, found, matches, verdicts)
                    yield from (_not_compared(finding) for finding in findings if finding.path not in own)
                yield from self._only_archived(survey)
                if not self._has_blockers:
                    yield from self._check_again(survey, excludes, matches)
            except NotFound:
                why = f"version {self.version.number} was deleted during the comparison"
                yield Difference("unsafe", self.path, why)
        self._complete = True

    def _compare_page(
        self, survey: Inspector, found: list[Seen], matches: Spill, verdicts: Spill
    ) -> Iterator[Difference]:
        names = [moved(path, self.path, self.archived_path) for path, _ in found]
        known = self._archived.lookup(names)
        same: dict[bytes, _Match] = {}
        for (path, status), name in zip(found, names, strict=True):
            if entry := known.get(name):
                difference, is_racy = survey.compare(path, kind_of(status), entry)
                if difference:
                    yield self._record_hidden_change(difference, entry, status)
                else:
                    same[path] = _Match(status, entry, is_racy)
            elif kind_of(status) is None:
                yield Difference("new", path, special(path, status).reason)
            elif not self._is_implied(path, status):
                yield Difference("new", path, "the path is not in the archive")
        unsafe = self._unsafe([match.entry for match in same.values()], verdicts)
        matches.update((path, msgspec.msgpack.encode(match)) for path, match in same.items())
        for path, match in same.items():
            if match.entry.path in unsafe:
                yield Difference("unsafe", path, unsafe[match.entry.path])
            else:
                self.matched.count(match.entry)

    def _is_implied(self, path: bytes, status: Status) -> bool:
        """Return whether this is a directory that has no entry because its files were put one by one."""
        return kind_of(status) == "directory" and self._archived.exists(
            moved(path, self.path, self.archived_path)
        )

    def _record_hidden_change(self, difference: Difference, entry: Entry, status: Status) -> Difference:
        """Record a change that left the size and times the same, as the next put would otherwise miss it."""
        if difference.reason == OTHER_CONTENT and is_unchanged(entry, status):
            self._archived.note_changed([entry])
        return difference

    def _unsafe(self, entries: list[Entry], verdicts: Spill) -> dict[bytes, str]:
        """Return why entries are unsafe, by path.

        Of the hard links to one file, only the first is checked.
        """
        keys = {entry.path: b"%d %d %d" % (entry.pack, *entry.location) for entry in entries if entry.shared}
        first = {key: path for path, key in reversed(keys.items()) if verdicts.get(key) is None}
        report = self._safety(
            [entry for entry in entries if not entry.shared or first.get(keys[entry.path]) == entry.path]
        )
        self.copies.add(report.copies)
        unsafe = report.unsafe
        verdicts.update((key, msgspec.msgpack.encode(unsafe.get(path))) for key, path in first.items())
        reasons = ((path, msgspec.msgpack.decode(verdicts.get(key) or b"")) for path, key in keys.items())
        return unsafe | {path: why for path, why in reasons if why}

    def _only_archived(self, survey: Inspector) -> Iterator[Difference]:
        top = self.archived_path
        archived = self._archived.beneath(top)
        for paths in batched((moved(entry.path, top, self.path) for entry in archived), PAGE):
            for path in compress(paths, survey.are_gone(paths)):
                yield Difference("only-archived", path, "the path is in the archive, but not on disk")

    def _check_again(self, survey: Inspector, excludes: Exclusions, matches: Spill) -> Iterator[Difference]:
        """Check both sides again. The slow steps come first, so that the last checks are recent."""
        yield from self._racy_files_again(survey, matches)
        self._check_catalog()
        archived = self._archived.refreshed()
        if not self._has_blockers:
            yield from self._lost_since(archived, matches)
        if not self._has_blockers:
            yield from self._written_since(survey, excludes, matches)
        if not self._has_blockers and (newer := archived.refreshed()).version != archived.version:
            yield from self._lost_since(newer, matches)

    def _lost_since(self, archived: VersionReader, matches: Spill) -> Iterator[Difference]:
        safety = archived.safety(False, lambda _: None)
        for page in batched(matches.items(), PAGE):
            self._advance(0, 0)
            before = {path: _decode_match(body).entry for path, body in page}
            known = archived.lookup([entry.path for entry in before.values()])
            self.copies.add((report := safety(list(known.values()))).copies)
            unsafe = report.unsafe
            for path, entry in before.items():
                now = known.get(entry.path)
                is_there = now and (now.since, now.sha256, now.target) == (
                    entry.since,
                    entry.sha256,
                    entry.target,
                )
                if why := unsafe.get(entry.path) if is_there else _DELETED:
                    self._unmatch(entry)
                    yield Difference("unsafe", path, why)

    def _racy_files_again(self, survey: Inspector, matches: Spill) -> Iterator[Difference]:
        """Read again the files whose times would not show a change."""
        survey.forget_digests()
        for path, body in matches.items():
            match = _decode_match(body)
            if match.is_racy and (difference := survey.compare(path, "file", match.entry).difference):
                self._unmatch(match.entry)
                yield self._record_hidden_change(difference, match.entry, match.status)

    def _written_since(self, survey: Inspector, excludes: Exclusions, matches: Spill) -> Iterator[Difference]:
        for found, findings in walk(survey, [self.path], excludes, self._access.marks):
            self._advance(0, 0)
            yield from map(_not_compared, findings)
            for path, status in found:
                if not (stored := matches.get(path)):
                    if not self._is_implied(path, status):
                        yield Difference("new", path, _ADDED)
                elif (match := _decode_match(stored)).status != status:
                    # A directory's times change with its contents, and those are checked separately.
                    is_directory = kind_of(status) == "directory"
                    if not is_directory or survey.compare(path, "directory", match.entry).difference:
                        self._unmatch(match.entry)
                        yield Difference("changed", path, _CHANGED)

    def _unmatch(self, entry: Entry) -> None:
        (lost := Tally()).count(entry)
        self.matched += Tally(
            files=-lost.files, size=-lost.size, links=-lost.links, directories=-lost.directories
        )

    def _advance(self, files: int, size: int) -> None:
        self._read.files += files
        self._read.size += size
        if self._progress:
            self._progress(self._read)


def describe_copies(copies: CopyCount) -> str | None:
    """Return a sentence on how many copies the compared paths have, or None if no path is archived."""
    if copies.verified is None:
        return None
    text = f"The archived paths have {count(copies.verified, 'verified copy', 'verified copies')}"
    if away := sorted(copies.away - copies.behind):
        text += (
            f", counting {_name_stores(away)}, which {'is' if len(away) == 1 else 'are'} not connected now"
        )
    if not (behind := sorted(copies.behind)):
        return f"{text}, and no store is behind"
    return f"{text}, and {_name_stores(behind)} {'is' if len(behind) == 1 else 'are'} behind"


def _name_stores(names: list[str]) -> str:
    return f"the store{'s' * (len(names) > 1)} {', '.join(repr(name) for name in names)}"


def _not_compared(finding: Finding) -> Difference:
    if finding.code == "own-home":
        return Difference("unsafe", finding.path or b"", _OWN)
    return Difference("unreadable", finding.path or b"", finding.reason)


_MAX_PATHS_SHOWN = 5
_MAX_CAUSES = 1000  # The most that are kept in memory at a time.


@dataclass
class Cause:
    """A group of differences that have the same state and reason."""

    first: Difference
    paths: list[bytes]  # Only the first few paths are kept.
    number: int = 1

    @property
    def subject(self) -> str:
        if self.number == 1:
            return show(self.first.path)
        more = f" and {self.number - _MAX_PATHS_SHOWN:,} more" if self.number > _MAX_PATHS_SHOWN else ""
        return f"{count(self.number, 'path')} ({', '.join(map(show, self.paths))}{more})"


def by_cause(differences: Iterable[Difference]) -> Iterator[Cause]:
    """Yield the unsafe paths last, grouped by reason, and each other difference by itself.

    Without the grouping, one store that is down would fill the screen.
    """
    causes: dict[str, Cause] = {}
    for difference in differences:
        if difference.state != "unsafe":
            yield Cause(difference, [difference.path])
        elif cause := causes.get(difference.reason):
            cause.number += 1
            if cause.number <= _MAX_PATHS_SHOWN:
                cause.paths.append(difference.path)
        else:
            if len(causes) == _MAX_CAUSES:
                yield from causes.values()
                causes.clear()
            causes[difference.reason] = Cause(difference, [difference.path])
    yield from causes.values()
