"""A folder that is put from a new place: notice that, and continue its tree in the holding."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, groupby, islice

import msgspec
from msgspec.structs import replace

from longhold.errors import Conflict, NotFound, UsageError
from longhold.fs.paths import common_path
from longhold.model import Entry, Finding, Version
from longhold.nearline.archived import PAGE, VersionReader, top_folders
from longhold.nearline.put_items import PutItem
from longhold.nearline.survey import Inspector, with_statuses
from longhold.util.iterate import batched
from longhold.util.names import as_folder, is_within, lineage, moved, parent, show, split
from longhold.util.spill import Spill

# A put looks for a move with this many of its own paths, and of the files in each.
_MAX_ROOTS, _MAX_COMPARED = 20, 50


def refuse_unannounced_move(newest: VersionReader, survey: Inspector, roots: Iterable[bytes]) -> None:
    """Raise if a folder is new to the holding, but has much the same files as one at another place."""
    for root, status in with_statuses(survey, islice(roots, _MAX_ROOTS)):
        if status.kind == "directory" and (old := _likely_origin(newest, survey, root)):
            raise Conflict(
                f"nothing was stored, because {show(root)} looks like the folder that "
                f"'{newest.holding.label}' has as {show(old)}",
                f"If the folder has moved, say so (`--moved-from {shlex.quote(show(old))}`). If it is "
                "another folder, let the holding have both (`--keep-both`).",
            )


def refuse_unlikely_move(
    newest: VersionReader, survey: Inspector, roots: Iterable[bytes], old: bytes
) -> None:
    """Raise if the old path seems to be a mistake, because its files would turn up in the wrong folder."""
    root, *others = islice(roots, 2)
    if others:
        raise UsageError("a move needs exactly one folder to put", "Put each moved folder by itself.")
    likely = _likely_origin(newest, survey, root)
    if likely and likely != old and not _is_alike(newest, survey, old, root, True):
        raise Conflict(
            f"nothing was stored, because {show(root)} looks like {show(likely)}, and not like {show(old)}",
            "Check the old path (`--moved-from OLD`).",
        )


def _likely_origin(newest: VersionReader, survey: Inspector, root: bytes) -> bytes | None:
    for old, has_same_name in () if newest.exists(root) else _possible_origins(newest, root).items():
        if not (is_within(root, old) or is_within(old, root)) and _is_alike(
            newest, survey, old, root, has_same_name
        ):
            return old
    return None


def _possible_origins(newest: VersionReader, root: bytes) -> dict[bytes, bool]:
    """Return the folders that the root may have been, and for each whether it has the same name."""
    origins: dict[bytes, bool] = {}
    trees = list(dict.fromkeys([newest.version.source, *top_folders(newest)]))
    for tree in trees:
        for above in lineage(root):  # The root may be the tree itself, or a folder inside it.
            if split(above)[1] == split(tree)[1]:
                origins[moved(root, above, tree)] = True
    return origins | {path: False for path in (*trees, *map(parent, trees)) if path not in origins}


def _is_alike(newest: VersionReader, survey: Inspector, old: bytes, new: bytes, has_same_name: bool) -> bool:
    sample = [
        replace(entry, path=moved(entry.path, old, new))
        for entry in islice(newest.beneath(old), PAGE)
        if entry.has_content and entry.size
    ]
    in_both = list(compress(sample, (not is_gone for is_gone in survey.are_gone([e.path for e in sample]))))
    has_same_paths = 2 * len(in_both) >= len(sample)
    if not in_both or not (has_same_name or has_same_paths):
        return False
    compared = in_both[:: -(-len(in_both) // _MAX_COMPARED)]
    equal = sum(survey.resemble(compared))
    return bool(equal and has_same_name and has_same_paths) or 2 * equal >= len(compared)


def origin_of_move(newest: VersionReader | None, old: bytes | None, new: bytes | None) -> bytes | None:
    """Check the choice `moved_from`. Return it, or None if an earlier put has already made the move."""
    if not (old and new):
        return None
    if is_within(old, new) or is_within(new, old):
        raise UsageError(
            f"{show(new)} cannot have moved from {show(old)}, because one of them contains the other",
            "Put the outer folder as it is now (`--snapshot`) instead. Equal content is not stored again.",
        )
    if newest and (newest.exists(old) or (not newest.version.finished and newest.version.moved_from == old)):
        return old
    if newest and newest.exists(new) and newest.known_among([old]):
        return None
    if not newest:
        raise NotFound(
            "there is no holding with this label, so nothing can have moved",
            "Give the label of the holding that has the folder (`--label NAME`).",
        )
    raise NotFound(
        f"the newest version of '{newest.holding.label}' does not have {show(old)}",
        f"It has these folders: {', '.join(map(show, top_folders(newest)[:5] or [newest.version.source]))}.",
    )


class ArchivedEntryMover:
    """Brings to the new place the entries that are only in the archive, such as files that were freed."""

    def __init__(self, newest: VersionReader, old: bytes, new: bytes) -> None:
        self._newest = newest
        self._old, self._new = old, new
        self._on_disk = Spill()

    def close(self) -> None:
        self._on_disk.close()

    def note_on_disk(self, found: Iterable[tuple[bytes, bool]]) -> None:
        """Take paths that the put stores from disk, each with whether it is a folder."""
        self._on_disk.update((path, b"folder" if is_folder else b"other") for path, is_folder in found)

    def items(self, report: Callable[[Finding], None]) -> Iterator[list[PutItem]]:
        with Spill() as linked:
            for page in batched(self._newest.beneath(self._old), PAGE):
                entries = [replace(entry, path=moved(entry.path, self._old, self._new)) for entry in page]
                there = self._newest.lookup([entry.path for entry in entries])
                for entry in entries:
                    if entry.has_content and entry.path in there and there[entry.path].sha256 != entry.sha256:
                        why = (
                            "the holding already has another file here. The one from the old place is "
                            f"still in version {self._newest.version.number}"
                        )
                        report(Finding("note", "displaced", entry.path, why))
                wanted = [
                    entry for entry in entries if entry.path not in there and self._is_vacant(entry.path)
                ]
                linked.update(
                    (b"%d %d %d\0%s" % (*e.link_key, e.path), msgspec.msgpack.encode(e))
                    for e in wanted
                    if e.shared
                )
                yield [_carrying([entry]) for entry in wanted if not entry.shared]
            groups = groupby(linked.items(), lambda pair: pair[0].partition(b"\0")[0])
            names = ([msgspec.msgpack.decode(body, type=Entry) for _, body in group] for _, group in groups)
            yield from batched(map(_carrying, names), PAGE)

    def _is_vacant(self, path: bytes) -> bool:
        """A file on disk also takes the place of everything that was under a folder of its name."""
        above = (one for one in lineage(parent(path)) if is_within(one, self._new))
        return self._on_disk.get(path) is None and all(self._on_disk.get(one) != b"other" for one in above)


def _carrying(names: list[Entry]) -> PutItem:
    """Return the item for an entry, which for a file with hard links has several names."""
    # Without its ctime, a file that appears at this path later cannot count as unchanged.
    entry = replace(names[0], ctime_ns=0, inode=0, pack=0, since=0, until=None)
    if entry.has_content:
        entry = replace(
            entry, kind="file", target=None, content_pack=None, offset=0, reused=False, link_group=0
        )
    others = tuple(name.path for name in names[1:])
    return PutItem(entry.path, entry.kind, 0, others, reusable=entry, is_carried=True)


def base_after_move(entries: Iterable[Entry], version: Version, advance: Callable[[], None]) -> bytes:
    """Return the deepest folder that contains all the entries that are left after a move."""
    base = None
    for entry in entries:
        advance()
        if not (base and entry.path.startswith(as_folder(base))):
            base = common_path(base, parent(entry.path))
    return base or version.base
