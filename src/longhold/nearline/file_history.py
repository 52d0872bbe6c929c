"""List the versions in which one file changed, also before its folder moved."""

import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from longhold.catalog import Catalog, entries
from longhold.errors import NotFound, UsageError
from longhold.lifecycle.labels import all_versions
from longhold.model import Entry, Holding, Version
from longhold.model.history import FileChange, change_of, content_mark
from longhold.nearline.archived import former_paths
from longhold.nearline.typed_paths import TypedPaths, is_ending, path_hint
from longhold.util.names import as_bytes, as_text, show


def history_of(catalog: Catalog, holding: Holding, typed: bytes) -> Iterator[FileChange]:
    versions = list(all_versions(catalog, holding))
    path = _meant(catalog, holding, versions, typed)
    # Each path applies from the version that moved the file there.
    places, found = (
        [(holding.last_number + 1, path), *former_paths(versions, path), (0, b"")],
        list[tuple[range, Entry]](),
    )
    with catalog.reading() as tx:
        for (end, place), (start, _) in pairwise(places):
            for entry in entries.history_of(tx, holding.id, place):
                found.append((range(max(entry.since, start), min(entry.until or end, end)), entry))
    if not (files := [pair for pair in found if pair[1].kind != "directory"]):
        if found:
            raise UsageError(
                f"{show(path)} is a folder, and only a file or link has a history",
                "To see what changed in a version, run `longhold changes`.",
            )
        raise _not_found(holding, typed)
    return _changes(versions, {number: entry for numbers, entry in files for number in numbers})


def _changes(versions: list[Version], by_version: dict[int, Entry]) -> Iterator[FileChange]:
    before = None
    for version in versions:
        now = by_version.get(version.number)
        if now and not before:
            yield change_of("added", now, version)
        elif before and not now:
            yield change_of("removed", before, version)
        elif before and now and content_mark(before) != content_mark(now):
            yield change_of("changed", now, version, before.path)
        elif before and now and before.path != now.path:
            yield change_of("moved", now, version, before.path)
        before = now


def _meant(catalog: Catalog, holding: Holding, versions: list[Version], typed: bytes) -> bytes:
    moves = [version for version in versions if version.moved_from]
    with TypedPaths(catalog, holding.id, holding.newest) as known:
        forms = (as_bytes(unicodedata.normalize(form, as_text(typed))) for form in ("NFC", "NFD"))
        for spelling in dict.fromkeys([typed, *forms]):
            if path := known.exact(spelling):
                return path
            name = known.literal_name(spelling) or (spelling if is_ending(spelling) else None)
            if paths := known.ending_in(name, moves=moves) if name else []:
                break
        else:
            raise _not_found(holding, typed)
        if len(paths) > 1:
            raise UsageError(
                f"several paths end with '{show(typed)}' ({known.describe(paths)})", "Give more of the path."
            )
    return paths[0]


def _not_found(holding: Holding, typed: bytes) -> NotFound:
    return NotFound(
        f"no version of '{holding.label}' has a file '{show(typed[:300])}'", path_hint(holding.label)
    )
