"""Sources of entries for a get: the newest entries across holdings, and a filter for accounts."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import msgspec
from msgspec import Struct

from longhold.catalog import Catalog, entries, holdings, journal, repacks
from longhold.catalog.deletions import deletions_after, last_deletion
from longhold.format.records import PackAdded, Record
from longhold.fs.paths import tree_key
from longhold.fs.patterns import Regex
from longhold.model import Actor, Entry, Finding
from longhold.nearline.archived import incompleteness_findings
from longhold.nearline.find import at_paths, by_regex
from longhold.nearline.get_directories import Source
from longhold.nearline.get_target import OUTSIDE_BASE, Placement
from longhold.nearline.survey import Inspector
from longhold.privilege.access import AccountAccess
from longhold.util.iterate import batched
from longhold.util.names import as_folder, as_text, is_within
from longhold.util.spill import Spill


class Search(Struct, tag=True):
    """Selects, for each path, the entry that was most recently put into any of these holdings."""

    holding_ids: list[int]
    paths: list[bytes]  # Each path includes everything under it.
    are_regexes: bool = False
    reader: Actor | None = None  # Whom the audit log names.


class SearchSource:
    def __init__(
        self, catalog: Catalog, search: Search, survey: Inspector, newest: Spill, advance: Callable[[], None]
    ) -> None:
        self.findings: list[Finding] = []
        self._catalog = catalog
        self._search = search
        self._newest = newest
        self._advance = advance
        self._used: set[int] = set()
        self._origin = lru_cache(maxsize=10_000)(self._origin_of)
        with catalog.reading() as tx:
            deleted_before = last_deletion(tx, None)
        why = "no path matches this pattern" if search.are_regexes else "no holding has it"
        for paths in batched(search.paths, 1 if search.are_regexes else entries.PAGE):
            advance()
            missing = self._collect_matches(paths[0]) if search.are_regexes else self._collect(paths, survey)
            self.findings += [Finding("failed", "no-match", argument, why) for argument in missing]
        for holding_id in self._used:
            with catalog.reading() as tx:
                self.findings += incompleteness_findings(holdings.by_id(tx, holding_id).newest)
        for deletion in deletions_after(catalog.reading, None, deleted_before):
            if deletion.holding in search.holding_ids:
                why = (
                    f"a deletion in '{deletion.label}' overlapped this get, so files may be missing or older"
                )
                gone: Sequence[bytes | None] = deletion.paths or [None]
                self.findings += [Finding("failed", "deleted", path, why) for path in gone]

    def __iter__(self) -> Iterator[Entry]:
        for _, body in self._newest.items():
            yield msgspec.msgpack.decode(body, type=Entry)

    def directories(self, paths: list[bytes]) -> list[Entry]:
        known: dict[bytes, Entry] = {}
        for holding_id in sorted(self._used) if paths else ():
            with self._catalog.reading() as tx:
                found = entries.lookup(tx, holding_id, entries.NEWEST, paths)
            known |= {path: entry for path, entry in found.items() if entry.kind == "directory"}
        return [known.get(path) or Entry(path, "directory") for path in paths]

    def _collect(self, given: list[bytes], survey: Inspector) -> list[bytes]:
        """Collect the entries at the paths, and return the paths that no holding has.

        A put stores paths with their links resolved, so the resolved form is tried too.
        """
        missing = self._collect_at({path: b"/" + posixpath.normpath(path).lstrip(b"/") for path in given})
        absolute = [path for path in missing if path.startswith(b"/")]
        still = self._collect_at(dict(zip(absolute, survey.resolve(absolute), strict=True)))
        return sorted({*missing} - {*absolute} | {*still})

    def _collect_at(self, paths_by_argument: dict[bytes, bytes]) -> list[bytes]:
        found = set()
        for holding_id, path, entry in at_paths(
            self._catalog, self._search.holding_ids, paths_by_argument.values()
        ):
            found.add(path)
            self._keep(holding_id, entry)
        return [given for given, path in paths_by_argument.items() if path not in found]

    def _collect_matches(self, pattern: bytes) -> list[bytes]:
        regex, missing = Regex(as_text(pattern)), [pattern]
        for holding_id in self._search.holding_ids:
            self._advance()
            for entry in by_regex(self._catalog, holding_id, regex):
                missing = []
                self._keep(holding_id, entry)
        return missing

    def _origin_of(self, number: int) -> Record:
        with self._catalog.reading() as tx:
            return journal.record(tx, repacks.origin_of(tx, number))

    def _is_older(self, first: Entry, second: Entry) -> bool:
        """The order of the records is safer than the clock, but an imported file is older than its record."""
        records = self._origin(first.pack), self._origin(second.pack)
        dates = [isinstance(one.change, PackAdded) and one.change.version.created for one in records]
        if any(dates):
            return (dates[0] or records[0].time) < (dates[1] or records[1].time)
        return records[0].number < records[1].number

    def _keep(self, holding_id: int, entry: Entry) -> None:
        self._advance()
        key = tree_key(entry.path)
        kept = self._newest.get(key)
        if not kept or self._is_older(msgspec.msgpack.decode(kept, type=Entry), entry):
            self._used.add(holding_id)
            self._newest.add(key, msgspec.msgpack.encode(entry))


class AccountSource:
    """Yields entries with their destination paths and the account as owner, except those out of bounds."""

    def __init__(self, source: Source, placement: Placement, access: AccountAccess) -> None:
        self.findings = source.findings
        self._source = source
        self._placement = placement
        self._access = access

    def __iter__(self) -> Iterator[Entry]:
        for entry in self._source:
            path = self._placement.destination(entry.path)
            if not entry.path.startswith(as_folder(self._placement.base)):
                self.findings.append(Finding("failed", "unwritable", entry.path, OUTSIDE_BASE))
            elif why := self._access.refusal(path):
                self.findings.append(Finding("failed", "out-of-bounds", path, why))
            else:
                yield self._access.as_restored(entry, path)

    def directories(self, paths: list[bytes]) -> list[Entry]:
        # Never create a root, because a missing root may only be unmounted.
        allowed = [
            path for path in paths if not self._access.refusal(path) and path not in self._access.roots
        ]
        top, base = self._placement.directory, as_folder(self._placement.base)
        inside = [path for path in allowed if path != top and is_within(path, top)]
        archived = self._source.directories([base + path[len(as_folder(top)) :] for path in inside])
        known = dict(zip(inside, archived, strict=True))
        return [
            self._access.as_restored(known.get(path, Entry(path, "directory", gid=-1)), path)
            for path in allowed
        ]
