"""Choose the old versions that a prune deletes."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import timedelta, timezone
from itertools import groupby, zip_longest
from operator import attrgetter

from msgspec.structs import astuple

from longhold.catalog import Catalog, entries
from longhold.catalog.deletions import deletions_after
from longhold.errors import UsageError
from longhold.lifecycle.freed_versions import freed_versions
from longhold.lifecycle.labels import all_versions
from longhold.model import Entry, Holding, Version
from longhold.model.history import LINK_MARK, KeepRules, PrunedVersion, content_mark
from longhold.util.names import is_within, moved, show
from longhold.util.spill import Spill
from longhold.util.units import count

_PERIODS = {"daily": "%Y-%m-%d", "weekly": "%G-%V", "monthly": "%Y-%m", "yearly": "%Y"}

_Reasons = dict[int, list[str]]  # By version, why it is kept.


def plan(
    catalog: Catalog, holding: Holding, rules: KeepRules, drops_deleted_files: bool, utc_offset: timedelta
) -> list[PrunedVersion]:
    if min(astuple(rules)) < 0 or not any(astuple(rules)):
        raise UsageError(
            "a prune needs a rule for the versions to keep",
            "For example, keep the five newest (`--keep-last 5`).",
        )
    if holding.door == "deposit":
        raise UsageError(f"'{holding.label}' was made from deposited packages, so it cannot be pruned")
    versions = list(all_versions(catalog, holding))
    kept = _kept_by_rules(versions, rules, timezone(utc_offset))
    if not drops_deleted_files and len(kept) < len(versions):
        _DeletedFiles(catalog, holding, versions).keep_their_versions(kept)
    for version in versions:
        if version.moved_from and min(kept) < version.number and version.number not in kept:
            kept[version.number].append("it records that the folder has moved")
    return [
        PrunedVersion(one.number, one.created, one.note, one.number in kept, kept.get(one.number, []))
        for one in versions
    ]


def _kept_by_rules(versions: list[Version], rules: KeepRules, zone: timezone) -> _Reasons:
    """An unfinished version may lack files, so it does not take the place of a finished one."""
    kept: _Reasons = defaultdict(list, {versions[-1].number: ["newest"]})
    finished = [version for version in reversed(versions) if version.finished]
    for version in finished[: rules.last]:
        kept[version.number].append("last")
    for rule, form in _PERIODS.items():
        last_of_period: dict[str, int] = {}
        for version in finished:
            last_of_period.setdefault(version.created.astimezone(zone).strftime(form), version.number)
        for number in list(last_of_period.values())[: getattr(rules, rule)]:
            kept[number].append(rule)
    return kept


class _DeletedFiles:
    """Finds the files that the user no longer has on disk, as opposed to the old states of edited files.

    Versions are given by their position in the list of those that exist.
    """

    def __init__(self, catalog: Catalog, holding: Holding, versions: list[Version]) -> None:
        self._catalog = catalog
        self._holding = holding
        self._versions = versions
        self._numbers = [version.number for version in versions]
        self._freed = sorted(freed_versions(catalog, holding.id))
        # A version that was deleted by hand may have shown that a file was gone from disk.
        self._after_unknown = {self._place(number) for number in _deleted_by_hand(catalog, holding)}

    def keep_their_versions(self, kept: _Reasons) -> None:
        # Files that are in the same versions share their fate, so only those ranges are held in memory.
        files, example, gaps = Counter[range](), dict[range, bytes](), set[range]()
        for entry, gap in self._deleted():
            files[places := self._places(entry)] += 1
            example.setdefault(places, entry.path)
            gaps.add(gap)
        safe, saved = sorted(map(self._place, kept)), defaultdict[int, list[range]](list)
        for places in sorted(files, key=attrgetter("stop")):
            if not _overlaps(places, safe):
                saved[next((one for one in saved if one in places), places[-1])].append(places)
        for place, ranges in saved.items():
            number = count(sum(files[places] for places in ranges), "file")
            kept[self._numbers[place]].append(
                f"it has the last copy of {number} that you may have deleted or freed, such as "
                f"{show(example[ranges[0]])}"
            )
        for gap in sorted(filter(None, gaps), key=attrgetter("stop")):
            # Without this version, a later prune would take the deleted file for an edited one.
            if not _overlaps(gap, sorted(map(self._place, kept))):
                kept[self._numbers[gap[-1]]].append(
                    "it records that a file was deleted before its name was used again"
                )

    def _deleted(self) -> Iterator[tuple[Entry, range]]:
        """Yield each deleted file, and the versions between it and the next file at its path."""
        with Spill() as arrivals:
            arrivals.update(pair for entry in self._files() for pair in self._arrivals_of(entry))
            for _, group in groupby(self._files(), attrgetter("path")):
                history = list(group)
                for entry, following in zip_longest(history, history[1:]):
                    places = self._places(entry)
                    if places and places.stop < len(self._numbers):
                        gap = range(places.stop, self._place(following.since)) if following else range(0)
                        if self._is_deleted(entry, following if not gap else None, arrivals):
                            yield entry, gap

    def _is_deleted(self, entry: Entry, following: Entry | None, arrivals: Spill) -> bool:
        """`following` is what the next version has at the entry's path."""
        place, mark = self._places(entry).stop, content_mark(entry)
        successor, version = content_mark(following) if following else None, self._versions[place]
        if version.moved_from and is_within(entry.path, version.moved_from):
            successor = arrivals.get(
                b"%d path %s" % (place, moved(entry.path, version.moved_from, version.source))
            )
        if successor == mark:
            return False
        # After a move, a file that was only in the archive has no inode.
        was_off_disk = not entry.inode or _overlaps(range(entry.since, entry.until or 0), self._freed)
        if was_off_disk or place in self._after_unknown:
            return True  # Whatever came later at this path may be another file.
        if successor and not (entry.has_content and successor.startswith(LINK_MARK)):
            return False  # It was edited.
        return arrivals.get(b"%d content %s" % (place, mark)) is None  # Otherwise it was renamed.

    def _arrivals_of(self, entry: Entry) -> Iterator[tuple[bytes, bytes]]:
        if 0 < (place := self._place(entry.since)) < len(self._numbers):
            if entry.size:
                yield b"%d content %s" % (place, content_mark(entry)), b""
            if self._versions[place].moved_from:
                yield b"%d path %s" % (place, entry.path), content_mark(entry)

    def _files(self) -> Iterator[Entry]:
        everything = entries.beneath(self._catalog.reading, self._holding.id, None, b"/")
        return (entry for entry in everything if entry.kind != "directory")

    def _places(self, entry: Entry) -> range:
        return range(self._place(entry.since), self._place(entry.until or entries.NEWEST))

    def _place(self, number: int) -> int:
        """Return the position of this version, or of the next one that still exists."""
        return bisect_left(self._numbers, number)


def _deleted_by_hand(catalog: Catalog, holding: Holding) -> Iterator[int]:
    for deletion in deletions_after(catalog.reading, holding.id, 0):
        if deletion.state != "undone" and not deletion.is_prune:
            yield from deletion.versions


def _overlaps(places: range, ascending: list[int]) -> bool:
    return bisect_left(ascending, places.start) < bisect_left(ascending, places.stop)
