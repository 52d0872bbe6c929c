"""Decide what a put has to store."""

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import compress, groupby
from typing import NamedTuple

import msgspec
from msgspec import Struct

from longhold.config.settings import PackSettings
from longhold.format.batching import Batcher
from longhold.format.records import VersionHead
from longhold.fs.ignore import IgnoreRules
from longhold.fs.paths import Roots, common_path
from longhold.fs.reading import Status, is_racy, is_unchanged, kind_of, special
from longhold.fs.walk import ProtectedPaths
from longhold.model import Entry, Finding, Tally
from longhold.nearline.archived import PAGE, VersionReader
from longhold.nearline.moved_folder import (
    ArchivedEntryMover,
    origin_of_move,
    refuse_unannounced_move,
    refuse_unlikely_move,
)
from longhold.nearline.put_choices import PutChoices
from longhold.nearline.put_items import ContentMatcher, PutItem
from longhold.nearline.survey import Inspector, Seen, exclusions, walk, with_statuses
from longhold.util.iterate import batched
from longhold.util.names import as_folder, parent, quote, show, unquote
from longhold.util.spill import Spill

_INODE = struct.Struct(">QQ")


Batches = list[list[PutItem]]


class PlanRules(NamedTuple):
    """The user's choices, and the archive's rules for what it does not take."""

    choices: PutChoices
    own: ProtectedPaths
    max_file_bytes: int | None


class Extent(Struct):
    """`source` is the deepest path that contains all existing roots, and `base` contains their parents."""

    source: bytes | None = None
    base: bytes | None = None


def extent_of(survey: Inspector, roots: Roots) -> Extent:
    extent = Extent()
    for root, status in with_statuses(survey, roots):
        if not status.fault:  # A path that fails must not change the layout of the others.
            extent = Extent(common_path(extent.source, root), common_path(extent.base, parent(root)))
    return extent


def version_for(
    before: VersionReader | None,
    extent: Extent,
    choices: PutChoices,
    begun: int | None = None,
    reference: str | None = None,
) -> VersionHead:
    """Return the version that a put writes to.

    `begun` is the version that an earlier run of this job added to. Only this job may continue that version.
    """
    source, base, number = extent.source, extent.base, 1
    if before:
        holding, newest = before.holding, before.version
        # A purge resets the base of an emptied holding to "/". The new files must not inherit that base.
        if newest.base != b"/" or newest.files or newest.links or newest.directories:
            base = common_path(base, newest.base)
        resumes = not newest.finished and (newest.number, newest.source, newest.base) == (begun, source, base)
        number = holding.last_number + (not resumes or holding.last_number != newest.number)
    old = origin_of_move(before, choices.moved_from, source)
    paths = quote(source or b"/"), quote(base or b"/")
    return VersionHead(number, *paths, False, reference, choices.note, quote(old) if old else None)


def planned_for(batches: Batches) -> Tally:
    files = [item for batch in batches for item in batch if item.kind == "file"]
    return Tally(
        planned_files=len(files) + sum(len(item.other_names) for item in files),
        planned_size=sum(item.reusable.size if item.reusable else item.size for item in files),
    )


def after_claiming(planned: Iterable[Batches], claim: Callable[[int], None]) -> Iterator[Batches]:
    """Claim the total size before yielding any batch, so that no work starts unless all fits the quota."""
    with Spill() as held:
        size = 0
        for place, batches in enumerate(planned):
            size += sum(item.size for batch in batches for item in batch)
            held.add(place.to_bytes(8), msgspec.msgpack.encode(batches))
        claim(size)
        yield from (msgspec.msgpack.decode(body, type=Batches) for _, body in held.items())


def _too_large(path: bytes, size: int, limit: int | None) -> Finding | None:
    if limit is None or size <= limit:
        return None
    reason = "the file is larger than this archive allows (the setting put.max_file_bytes)"
    return Finding("failed", "too-large", path, reason, f"{limit:,} bytes at most", f"{size:,}")


class Planner:
    """Yields the items to store in short lists. The caller may collect `findings` and `counts` between."""

    def __init__(
        self,
        newest: VersionReader | None,
        survey: Inspector,
        roots: Roots,
        version: VersionHead,
        rules: PlanRules,
    ) -> None:
        self.findings: list[Finding] = []
        self.counts = Tally()  # Of the paths that need no item.
        self._must_end_batch = False
        self._newest = newest
        self._survey = survey
        self._roots = roots
        self._rules, self._choices = rules, rules.choices
        self._version = version
        self._base = as_folder(unquote(version.base))
        # Another job's unfinished version may still change, so this put needs its own version.
        self._needs_version = bool(
            newest and not newest.version.finished and newest.version.number != version.number
        )
        self._needs_version |= bool(newest and version.note not in (None, newest.version.note))

    def items(self) -> Iterator[list[PutItem]]:
        newest, choices, version = self._newest, self._choices, self._version
        if newest and version.moved_from:
            yield from self._moving(newest, unquote(version.moved_from), unquote(version.source))
            return
        if newest and not choices.keep_both:
            refuse_unannounced_move(newest, self._survey, self._roots)
        yield from self._from_disk()

    def _moving(self, newest: VersionReader, old: bytes, new: bytes) -> Iterator[list[PutItem]]:
        refuse_unlikely_move(newest, self._survey, self._roots, old)
        with closing(ArchivedEntryMover(newest, old, new)) as carrier:
            yield from self._from_disk(carrier)
            if not self._choices.snapshot:
                yield from carrier.items(lambda finding: self.findings.append(finding))
        # The old place goes last, so that a put that is interrupted and repeated still finds it.
        self._must_end_batch = True
        yield [PutItem(old, "gone", waits=True)]

    def _from_disk(self, carrier: ArchivedEntryMover | None = None) -> Iterator[list[PutItem]]:
        excludes = exclusions(self._survey, self._roots, self._choices.excludes, self._rules.own)
        excludes.ignore = IgnoreRules(self._choices.ignore_rules, self._choices.ignore_files)
        why = (
            "a file or folder has exactly this name, so only that name was excluded and it was not used "
            "as a pattern"
        )
        self.findings += [Finding("note", "exact-name", name, why) for name in excludes.names]
        with Spill() as shared, ContentMatcher(self._newest, self._survey) as matcher:
            for roots in batched(self._roots, PAGE):
                for found, findings in walk(self._survey, roots, excludes, self._rules.own):
                    self.findings += findings
                    if carrier:
                        carrier.note_on_disk(self._storable(found))
                    yield matcher.match(list(self._compare(found, shared)))
                self.counts.ignored += self._survey.count_ignored()
            yield from map(matcher.match, batched(self._shared_files(shared), PAGE))
            if matcher.has_repeats:
                self._must_end_batch = True  # The repeats wait for the packs before them.
                yield []
                yield from matcher.repeats()
        if self._choices.snapshot and self._newest:
            for paths in batched((entry.path for entry in self._known(self._newest)), PAGE):
                yield [PutItem(path, "gone") for path in compress(paths, self._survey.are_gone(paths))]

    def _storable(self, found: list[Seen]) -> Iterator[tuple[bytes, bool]]:
        """Yield the paths that can be stored, each with whether it is a folder."""
        limit, kinds = self._rules.max_file_bytes, {path: kind_of(status) for path, status in found}
        files = [
            path
            for path, status in found
            if kinds[path] == "file" and not _too_large(path, status.st_size, limit)
        ]
        yield from ((path, False) for path in compress(files, self._survey.are_readable(files)))
        yield from ((path, kind == "directory") for path, kind in kinds.items() if kind not in (None, "file"))

    def batches(
        self, settings: PackSettings, advance: Callable[[], None], report: Callable[[list[Finding]], None]
    ) -> Iterator[Batches]:
        """Yield batches, each for one pack. The caller must report the findings that remain at the end."""
        batcher = Batcher[PutItem](settings)
        for items in self.items():
            advance()
            if self._must_end_batch:
                self._must_end_batch = False
                yield batcher.rest()
            if len(self.findings) > 1000:
                report(self.findings)
                self.findings = []
            if batches := batcher.add(items):
                yield batches
        if batches := batcher.rest():
            yield batches

    def _compare(self, found: list[Seen], shared: Spill) -> Iterator[PutItem]:
        known = self._newest.lookup([path for path, _ in found]) if self._newest else {}
        found_changed = self._newest.found_changed(list(known.values())) if self._newest else set()
        limit = self._rules.max_file_bytes
        for path, status in found:
            if (kind := kind_of(status)) is None:
                self.findings.append(special(path, status))
                continue
            if not path.startswith(self._base):
                self.findings.append(
                    Finding(
                        "failed",
                        "changing",
                        path,
                        "this path was created after the put had started. Run the put again to archive it",
                    )
                )
                continue
            stored = known.get(path)
            if stored and stored.kind == "directory" != kind:
                self._note_displaced(path)
            if (
                stored
                and not self._needs_version
                and self._is_unchanged(stored, status, path in found_changed)
            ):
                self.counts.unchanged += 1
            elif kind == "file" and (refusal := _too_large(path, status.st_size, limit)):
                self.findings.append(refusal)
                continue
            else:
                stored, self._needs_version = None, False
            if kind == "file" and status.st_nlink > 1:
                # Other hard links to the file may come at any point in the walk.
                key = _INODE.pack(status.st_dev, status.st_ino) + path
                shared.add(
                    key, msgspec.msgpack.encode(PutItem(path, kind, status.st_size, link_target=stored))
                )
            elif not stored:
                if kind == "symlink":
                    self._note_outside_target(path)
                yield PutItem(path, kind, status.st_size if kind == "file" else 0)

    def _is_unchanged(self, stored: Entry, status: Status, was_found_changed: bool) -> bool:
        assert self._newest
        if not (is_unchanged(stored, status) and self._newest.can_reuse(stored)):
            return False
        must_read = stored.has_content and (self._choices.rehash or was_found_changed or is_racy(stored))
        return not must_read or self._survey.has_content_of(stored)

    def _note_displaced(self, path: bytes) -> None:
        assert self._newest
        reason = (
            "this file or link replaces a folder of the same name. "
            f"The folder is still in version {self._newest.version.number}"
        )
        self.findings.append(Finding("note", "displaced", path, reason))

    def _shared_files(self, shared: Spill) -> Iterator[PutItem]:
        for _, group in groupby(shared.items(), key=lambda pair: pair[0][: _INODE.size]):
            names = [msgspec.msgpack.decode(value, type=PutItem) for _, value in group]
            stored = next((name.link_target for name in names if name.link_target), None)
            if new := [name.path for name in names if not name.link_target]:
                yield PutItem(new[0], "file", 0 if stored else names[0].size, tuple(new[1:]), stored)

    def _note_outside_target(self, path: bytes) -> None:
        if (targets := self._survey.follow(path)) and not any(map(self._roots.covers, targets[1:])):
            reason = (
                f"only the link was archived. It points to {show(targets[0])}, which is not part of this put"
            )
            self.findings.append(Finding("note", "link-outside", path, reason))

    def _known(self, newest: VersionReader) -> Iterator[Entry]:
        """Yield the archived entries under the roots that exist.

        A missing root fails, but its files do not count as removed, because its volume may only be unmounted.
        """
        for root, status in with_statuses(self._survey, self._roots):
            if status.kind == "directory":
                yield from newest.beneath(root)
