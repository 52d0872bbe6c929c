"""Find the files that the rows of a sheet, or the arguments of `describe`, name."""

from collections.abc import Iterable, Iterator

from longhold.catalog import Catalog, entries, packages
from longhold.errors import NotFound, UsageError
from longhold.fs.description_sheets import is_whole, meant_paths
from longhold.model import Holding, Version
from longhold.nearline.messages import MAX_PATH_LENGTH
from longhold.nearline.typed_paths import TypedPaths, is_ending
from longhold.util.iterate import batched
from longhold.util.names import as_folder, as_text, show

_PATHS_AT_ONCE = 200


def only_path(catalog: Catalog, holding: Holding, version: Version, typed: bytes) -> bytes:
    """Return the one path that is meant, or an empty path for the holding. The end of a path is enough."""
    (found,) = meanings(catalog, holding, version, [typed])
    if not found and is_ending(typed) and 0 not in typed:
        with TypedPaths(catalog, holding.id, version) as known:
            found = known.ending_in(typed, version.number)
    return the_one(holding, typed, found)


def the_one(holding: Holding, typed: bytes, found: list[bytes]) -> bytes:
    if not found:
        raise NotFound(f"'{holding.label}' has no file or folder '{show(typed[:300])}'")
    if found[1:]:
        raise UsageError(
            f"'{show(typed[:300])}' could mean {show(found[0])} or {show(found[1])}", "Give more of the path."
        )
    return found[0]


def meanings(
    catalog: Catalog, holding: Holding, version: Version, typed: Iterable[bytes]
) -> Iterator[list[bytes]]:
    """Yield for each name the paths that it may mean. A path as `ls` shows it has no other meaning."""
    listed_from, inner = [as_folder(version.base)], _inner_folders(catalog, holding, version)
    for batch in batched(map(as_text, typed), _PATHS_AT_ONCE):
        found = {name: [b""] for name in batch if not name or is_whole(name)}
        for starts in ([listed_from], inner):
            open_names = [name for name in batch if name not in found and _could_be_path(name)]
            wanted = [(name, meant_paths(name, folders)) for name in open_names for folders in starts]
            with catalog.reading() as tx:
                every = {path for _, paths in wanted for path in paths}
                present = entries.existing(tx, holding.id, version.number, every)
            for name, paths in wanted:
                if path := next(filter(present.__contains__, paths), None):
                    found.setdefault(name, []).append(path)
        yield from (found.get(name, []) for name in batch)


def _could_be_path(name: str) -> bool:
    return len(name) <= MAX_PATH_LENGTH and "\0" not in name


def _inner_folders(catalog: Catalog, holding: Holding, version: Version) -> list[list[bytes]]:
    """Return for each package, or for the folder that was put, the folders from which a name may start."""
    with catalog.reading() as tx:

        def with_only_folder(top: bytes) -> list[bytes]:
            inside = entries.children(tx, holding.id, version.number, top, b"", 2)
            is_alone = len(inside) == 1 and inside[0].kind == "directory"
            return [as_folder(top), *([inside[0].path + b"/"] if is_alone else [])]

        if holding.door == "nearline":
            return [with_only_folder(version.base)]
        return [
            [top + b"/", top + b"/data/"] if package.profile == "bagit" else with_only_folder(top)
            for package in packages.in_version(tx, holding.id, version.number)
            for top in [package.folder.encode()]
        ]
