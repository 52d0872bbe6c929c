"""Resolve a user's paths and patterns into the entries to read, or the paths to delete."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from msgspec import Struct

from longhold.catalog import Catalog, entries, holdings
from longhold.catalog.deletions import deletions_after, last_deletion
from longhold.errors import NotFound, TooLarge, UsageError
from longhold.fs.paths import Roots, resolve
from longhold.fs.patterns import MAX_PATTERN_LENGTH, Glob, has_magic
from longhold.lifecycle.labels import find_version
from longhold.model import Deletion, Entry, Finding, Holding, Version
from longhold.nearline.archived import absolute, incompleteness_findings
from longhold.nearline.exact_names import KnownNames
from longhold.util.iterate import batched
from longhold.util.names import as_bytes, as_folder, as_text, lineage, show, unshow

MAX_SEARCHES = 250  # Each search may read the whole version.


class Selection(Struct, tag=True):
    """The selected entries of a version. Each path or match includes everything under it."""

    holding_id: int
    version: int
    base: bytes
    paths: list[bytes] = []
    globs: list[bytes] = []
    findings: list[Finding] = []
    names: list[bytes] = []  # Like `globs`, but without wildcards.
    last_deletion: int | None = None  # The holding's last deletion when the selection was made.


def select(
    catalog: Catalog,
    holding: Holding,
    version: Version,
    wanted: Iterable[bytes],
    on_this_machine: bool = True,
    advance: Callable[[], None] = lambda: None,
) -> Selection:
    """Select what `wanted` matches, or everything if it is empty. Raise `NotFound` if nothing matches."""
    selection = Selection(holding.id, version.number, version.base)
    with catalog.reading() as tx:
        selection.last_deletion = last_deletion(tx, holding.id)
        find_version(tx, holdings.by_id(tx, holding.id), version.number)  # It may have just been deleted.
    with KnownNames(catalog, holding.id) as known:
        _add_all(catalog, known, selection, version.source, wanted, on_this_machine, advance)
    if not (selection.paths or selection.globs or selection.names):
        if selection.findings:
            path, reason = selection.findings[0].path or b"", selection.findings[0].reason
            raise NotFound(
                f"{show(path)}: {reason} of '{holding.label}'",
                f"Paths are absolute or start from {show(version.base)}, as `longhold ls` shows them.",
            )
        selection.paths.append(b"/")
    selection.findings += incompleteness_findings(version)
    return selection


def _add_all(
    catalog: Catalog,
    known: KnownNames,
    selection: Selection,
    source: bytes,
    wanted: Iterable[bytes],
    on_this_machine: bool,
    advance: Callable[[], None],
) -> None:
    holding_id, number, searches = selection.holding_id, selection.version, 0
    for patterns in batched(wanted, entries.PAGE):
        with catalog.reading() as tx:
            plain = entries.lookup(tx, holding_id, number, (absolute(selection.base, p) for p in patterns))
        for pattern in patterns:
            advance()
            if (path := absolute(selection.base, pattern)) in plain:
                selection.paths.append(path)
            elif meant := known_path(known, selection.base, pattern, on_this_machine):
                if entries.exists(catalog.reading, holding_id, number, meant):
                    selection.paths.append(meant)
                else:
                    selection.findings.append(_no_match(selection, pattern, is_name=True))
            elif (searches := searches + 1) <= MAX_SEARCHES:
                _add_matches(catalog, known, selection, source, pattern)
            else:
                reason = f"it is no path in version {number}, and only {MAX_SEARCHES} are tried as patterns"
                selection.findings.append(Finding("failed", "no-match", pattern, reason))


def known_path(known: KnownNames, base: bytes, argument: bytes, on_this_machine: bool) -> bytes | None:
    """Return the first interpretation of the argument that is, or was, a path in the holding."""
    paths = list(_interpretations(base, argument, on_this_machine))
    found = known.among(paths)
    return next((path for path in paths if path in found), None)


def _no_match(selection: Selection, pattern: bytes, is_name: bool = False) -> Finding:
    why = f"nothing matches it in version {selection.version}"
    if is_name and has_magic(pattern):
        why = f"it is no pattern but the exact name of an entry that is not in version {selection.version}"
    return Finding("failed", "no-match", pattern, why)


def _add_matches(
    catalog: Catalog, known: KnownNames, selection: Selection, source: bytes, pattern: bytes
) -> None:
    if name := known.as_name(pattern, len(as_folder(selection.base)) - 1):
        trial = Selection(selection.holding_id, selection.version, selection.base, names=[name])
        if next(_selected(catalog, trial), None):
            selection.names.append(name)
        else:
            selection.findings.append(_no_match(selection, pattern, is_name=True))
        return
    if _has_match(catalog, selection, glob := known.with_exact_folders(pattern, (selection.base, source))):
        selection.globs.append(glob)
        return
    spellings = _other_spellings(catalog, selection, pattern)
    if len(spellings) == 1:
        selection.paths += spellings
        reason = "matched a name that looks the same but is in another Unicode normal form"
        selection.findings.append(Finding("note", "normalised", pattern, reason))
    elif spellings:
        reason = f"{len(spellings)} names in other Unicode forms look the same in version {selection.version}"
        selection.findings.append(Finding("failed", "ambiguous", pattern, reason))
    else:
        selection.findings.append(_no_match(selection, pattern))


def _interpretations(base: bytes, pattern: bytes, on_this_machine: bool) -> Iterator[bytes]:
    """Yield the paths that the argument may mean: as typed, unescaped, and from the working directory."""
    if pattern and 0 not in pattern:
        yield absolute(base, pattern)
        if b"\\" in pattern:
            yield absolute(base, unshow(pattern))
        if on_this_machine and (on_disk := resolve(pattern.rstrip(b"/") or b"/")) != absolute(base, pattern):
            yield on_disk


def _has_match(catalog: Catalog, selection: Selection, pattern: bytes) -> bool:
    is_long_path = len(pattern) > MAX_PATTERN_LENGTH and b"*" not in pattern
    if is_long_path or (pattern.startswith(b"/") and not has_magic(pattern)):
        return False
    trial = Selection(selection.holding_id, selection.version, selection.base, globs=[pattern])
    return next(_selected(catalog, trial), None) is not None


def _other_spellings(catalog: Catalog, selection: Selection, pattern: bytes) -> set[bytes]:
    if pattern.isascii():
        return set()
    wanted = _normal(absolute(selection.base, pattern))
    everything = entries.beneath(catalog.reading, selection.holding_id, selection.version, b"/")
    return {entry.path for entry in everything if _normal(entry.path) == wanted}


def _normal(path: bytes) -> bytes:
    return as_bytes(unicodedata.normalize("NFC", as_text(path)))


def selected(catalog: Catalog, selection: Selection) -> Iterator[Entry]:
    """Yield each selected entry once. Then add what was deleted meanwhile to the selection's findings."""
    undone_before = {change.id for change in _deletions_since(catalog, selection) if change.state == "undone"}

    def deletions() -> Iterator[Deletion]:
        return (change for change in _deletions_since(catalog, selection) if change.id not in undone_before)

    for page in batched(_selected(catalog, selection), entries.PAGE):
        # Once its newest version is deleted, a holding lists entries that this version never had.
        if any(selection.version in change.versions for change in deletions()):
            break
        yield from page
    for deletion in deletions():
        selection.findings.extend(_left_out(selection, deletion))


def _deletions_since(catalog: Catalog, selection: Selection) -> Iterator[Deletion]:
    if selection.last_deletion is not None:
        yield from deletions_after(catalog.reading, selection.holding_id, selection.last_deletion)


def _left_out(selection: Selection, deletion: Deletion) -> Iterator[Finding]:
    """Yield findings for what a deletion may have removed while the selection was being read."""
    # The entries of a deleted holding stay readable until it is purged.
    if selection.version in deletion.versions or (deletion.is_whole and deletion.state == "purged"):
        why = f"version {selection.version} was deleted while it was being read, so files may be left out"
        yield Finding("failed", "deleted", None, why)
    wanted, has_patterns = set(selection.paths), bool(selection.globs or selection.names)
    above = {folder for path in wanted for folder in lineage(path)} if deletion.paths else set()
    for path in deletion.paths:
        if has_patterns or path in above or not wanted.isdisjoint((b"/", *lineage(path))):
            why = "it was deleted from the archive while the version was being read, so it may be left out"
            yield Finding("failed", "deleted", path, why)


def _selected(catalog: Catalog, selection: Selection) -> Iterator[Entry]:
    holding_id, version = selection.holding_id, selection.version
    with Roots(selection.paths) as roots:
        for paths in batched(roots, entries.PAGE):
            with catalog.reading() as tx:
                found = entries.lookup(tx, holding_id, version, paths)
            for path in paths:
                if entry := found.get(path):
                    yield entry
                if not entry or entry.kind == "directory":
                    yield from entries.beneath(catalog.reading, holding_id, version, path)
    if (selection.globs or selection.names) and b"/" not in selection.paths:
        yield from _matching(catalog, selection)


def _matching(catalog: Catalog, selection: Selection) -> Iterator[Entry]:
    globs = [Glob(pattern, with_contents=True) for pattern in selection.globs]
    globs += [Glob(name, with_contents=True, is_literal=True) for name in selection.names]
    # A relative pattern is not matched against the directories above what was put.
    cut = len(as_folder(selection.base)) - 1
    listed = set(selection.paths)
    for entry in entries.beneath(catalog.reading, selection.holding_id, selection.version, b"/"):
        path = entry.path
        is_match = any(glob.matches(path if glob.is_absolute else path[cut:]) for glob in globs)
        if is_match and not (listed and listed.intersection(lineage(path))):
            yield entry


# The paths must fit into one record, where one byte may be escaped as six.
MAX_PATHS, _MAX_BYTES = 50_000, 2 * 2**20


def paths_to_delete(
    catalog: Catalog, holding: Holding, wanted: Iterable[bytes], on_this_machine: bool
) -> list[bytes]:
    """Return the paths to delete. Raise if any argument matches nothing.

    Unlike a get, a deletion does not treat a plain name as a pattern.
    """
    with (
        KnownNames(catalog, holding.id) as known,
        Roots(_found(catalog, known, holding, wanted, on_this_machine)) as roots,
    ):
        paths = list(islice(roots, MAX_PATHS + 1))
    if not paths:
        raise UsageError("the list of paths is empty, so nothing was deleted")
    if paths == [b"/"]:
        raise UsageError(f"that is all of '{holding.label}'", "To delete the holding, give no path.")
    if len(paths) > MAX_PATHS or sum(map(len, paths)) > _MAX_BYTES:
        limit = f"one deletion takes {MAX_PATHS:,} paths, of 2 MiB in all"
        raise TooLarge(limit, "Delete their folders, or a part at a time.")
    return paths


def _found(
    catalog: Catalog, known: KnownNames, holding: Holding, wanted: Iterable[bytes], on_this_machine: bool
) -> Iterator[bytes]:
    base, searches = holding.newest.base, 0
    for pattern in wanted:
        matches: Iterator[bytes] = iter(())
        hint = "That is the exact name of an entry that was deleted earlier, so it is not taken as a pattern."
        if path := known_path(known, base, pattern, on_this_machine):
            matches = iter([path] if entries.exists(catalog.reading, holding.id, None, path) else [])
        elif (searches := searches + 1) > MAX_SEARCHES:
            raise TooLarge(f"one deletion takes {MAX_SEARCHES} patterns")
        elif name := known.as_name(pattern, len(as_folder(base)) - 1):
            matches = _named(catalog, known, holding, name)
        else:
            if has_magic(pattern):
                glob = Glob(known.with_exact_folders(pattern, (base, holding.newest.source)))
                matches = _paths_matching(catalog, holding, glob)
            hint = f"Paths are absolute or start from {show(base)}, as `longhold ls` shows them."
        if not (first := next(matches, None)):
            raise NotFound(
                f"no version of '{holding.label}' has '{show(pattern)}', so nothing was deleted", hint
            )
        yield first
        yield from matches


def _named(catalog: Catalog, known: KnownNames, holding: Holding, name: bytes) -> Iterator[bytes]:
    """Return the one entry that the name means: the one in the folder that was put, or else the only one."""
    in_source = absolute(holding.newest.source, name)
    paths = {in_source}
    if not known.among(paths):
        paths = known.ending_in(name, len(as_folder(holding.newest.base)) - 1, limit=2)
    if len(paths) > 1:
        raise UsageError(
            f"'{show(name)}' could mean {' or '.join(map(show, sorted(paths)))}, so nothing was deleted",
            "Give the whole path.",
        )
    return (path for path in paths if entries.exists(catalog.reading, holding.id, None, path))


def _paths_matching(catalog: Catalog, holding: Holding, glob: Glob) -> Iterator[bytes]:
    cut = 0 if glob.is_absolute else len(as_folder(holding.newest.base)) - 1
    everything = entries.beneath(catalog.reading, holding.id, None, glob.directory)
    return (entry.path for entry in everything if glob.matches(entry.path[cut:]))
