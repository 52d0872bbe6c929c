"""Take the names of purged files out of an index, without changing what the index does in a replay."""

from msgspec.structs import replace

from longhold.catalog import Transaction, live_names
from longhold.format.nesting import folders_above
from longhold.model import Entry, erased
from longhold.util.names import as_folder, parent


def without_purged_names(tx: Transaction, holding_id: int, uid: str, lines: list[Entry]) -> list[Entry]:
    """Leave out each line at whose path the holding has nothing any more.

    Such a line has nothing to end. But it may have ended a file whose path is one of its parents, so a line
    without a name takes its place in the nearest folder that still exists.
    """
    paths = {line.path for line in lines}
    live = live_names.live_among(tx, holding_id, {b"/", *paths, *folders_above(paths)})
    result: list[Entry] = []
    marked = {b"/"}
    for line in lines:
        if line.path in live or (erased.is_erased(line.path) and parent(line.path) in live):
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
