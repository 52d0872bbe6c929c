"""Take the names of purged files out of an index, without changing what the index does in a replay."""

from collections.abc import Collection

from msgspec.structs import replace

from longhold.catalog import Transaction, live_names, repacks
from longhold.catalog.packs import StoredPack
from longhold.format.nesting import folders_above
from longhold.model import Entry, erased
from longhold.util.names import as_folder, parent


def erasable_among(tx: Transaction, stored: StoredPack, paths: Collection[bytes]) -> set[bytes]:
    """Return those paths of the pack's index under which the holding has nothing any more."""
    if repacks.must_keep_endings(tx, stored.number):
        return set()
    live = live_names.live_among(tx, stored.holding_id, {*paths, *map(parent, paths)})
    return {path for path in paths if (parent(path) if erased.is_erased(path) else path) not in live}


def without_purged_names(tx: Transaction, stored: StoredPack, uid: str, lines: list[Entry]) -> list[Entry]:
    """Leave out the lines with erasable paths.

    Such a line may have ended a file whose path is one of its parents. A placeholder line in the nearest
    folder that still exists has the same effect.
    """
    erasable = erasable_among(tx, stored, {line.path for line in lines})
    live = {b"/", *live_names.live_among(tx, stored.holding_id, set(folders_above(erasable)))}
    marked = {
        b"/",
        *(parent(line.path) for line in lines if erased.is_erased(line.path) and line.path not in erasable),
    }
    result: list[Entry] = []
    for line in lines:
        if line.path not in erasable:
            result.append(line)
            continue
        folder = parent(line.path)
        while folder not in live:
            folder = parent(folder)
        if line.kind != "gone" and folder not in marked:
            marked.add(folder)
            result.append(Entry(erased.path_in(as_folder(folder), uid), "deleted"))
        if line.is_packed:  # Other entries refer to its content.
            result.append(replace(line, path=erased.path_in(b"/", uid, line.offset)))
    return result
