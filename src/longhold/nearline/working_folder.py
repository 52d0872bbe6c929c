"""The part of the rule in `typed_paths.py` that needs the user's own disk, which a server cannot see."""

import os
from collections.abc import Iterable, Iterator

from longhold.errors import UsageError
from longhold.fs.paths import resolve
from longhold.fs.patterns import has_magic
from longhold.model import Version
from longhold.nearline.archived import PAGE, VersionReader, absolute, is_dotted, top_folders
from longhold.util.iterate import batched
from longhold.util.names import as_folder, is_within, lineage, parent, show


def with_local_paths(
    archived: VersionReader, typed: Iterable[bytes], for_deletion: bool = False
) -> list[bytes]:
    """Return the arguments, with each one that means a file on this machine replaced by its absolute path."""
    version, result = archived.version, []
    for batch in batched(typed, PAGE // 4):
        readings = [
            (absolute(version.base, argument), resolve(argument.rstrip(b"/") or b"/")) for argument in batch
        ]
        known = archived.known_among([path for pair in readings for path in pair])
        _refuse_two_meanings(archived, batch, readings, for_deletion)
        undecided: dict[int, list[bytes]] = {}
        for argument, (as_listed, from_here) in zip(batch, readings, strict=True):
            if is_dotted(argument) or (from_here in known and as_listed not in known):
                result.append(from_here)
            elif as_listed in known:
                if for_deletion and from_here in known and from_here != as_listed and argument[:1] != b"/":
                    raise _two_meanings(argument, as_listed, from_here, for_deletion)
                result.append(argument)
            else:
                undecided[len(result)] = list(_on_disk(version, argument, from_here, for_deletion))
                result.append(argument)
        if on_disk := [path for paths in undecided.values() for path in paths]:
            known = archived.known_among(on_disk)
            for place, paths in undecided.items():
                # A file that was never archived must not be mistaken for another with the same ending.
                result[place] = next((path for path in paths if path not in known), result[place])
    return result


def _refuse_two_meanings(
    archived: VersionReader, typed: list[bytes], readings: list[tuple[bytes, bytes]], for_deletion: bool
) -> None:
    """Raise if a relative path fits several entries, as it does when two trees have the same name."""
    relative = [
        (argument, pair)
        for argument, pair in zip(typed, readings, strict=True)
        if not (argument.startswith(b"/") or is_dotted(argument))
    ]
    above = dict.fromkeys(map(parent, top_folders(archived))) if relative else {}
    meanings = {
        argument: dict.fromkeys([*pair, *(absolute(folder, argument) for folder in above)])
        for argument, pair in relative
    }
    asked = [path for paths in meanings.values() if len(paths) > 1 for path in paths]
    present = {path for page in batched(asked, PAGE) for path in archived.lookup(page)}
    for argument, paths in meanings.items():
        if len(found := [path for path in paths if path in present]) > 1:
            raise _two_meanings(argument, found[0], found[1], for_deletion)


def _on_disk(version: Version, argument: bytes, from_here: bytes, for_deletion: bool) -> Iterator[bytes]:
    """Yield the files on disk that the argument may name."""
    if has_magic(argument) or argument.startswith(b"/"):
        return
    top = next((path for path in lineage(version.source) if parent(path) == version.base), version.base)
    inside = (absolute(folder, argument) for folder in (version.base, top, version.source))
    for path in dict.fromkeys((from_here, *inside)):
        counts = is_within(path, as_folder(top)) or (for_deletion and path == from_here)
        if counts and os.path.lexists(path):
            yield path


def _two_meanings(argument: bytes, one: bytes, other: bytes, for_deletion: bool) -> UsageError:
    return UsageError(
        f"'{show(argument)}' could mean {show(one)} or {show(other)}"
        + ", so nothing was deleted" * for_deletion,
        "Give the full path.",
    )
