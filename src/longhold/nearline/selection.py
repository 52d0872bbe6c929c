"""Resolve a user's paths and patterns into the entries to read."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from longhold.catalog import Catalog, entries, holdings
from longhold.catalog.deletions import deletions_after, last_deletion
from longhold.errors import NotFound
from longhold.fs.paths import Roots
from longhold.fs.patterns import MAX_PATTERN_LENGTH, Glob, has_magic
from longhold.lifecycle.labels import find_version
from longhold.model import Deletion, Entry, Finding, Holding, Version
from longhold.nearline.archived import SEVERAL_MATCHES, absolute, incompleteness_findings
from longhold.nearline.typed_paths import MAX_SEARCHES, TypedPaths, is_ending, path_hint
from longhold.util.iterate import batched
from longhold.util.names import as_bytes, as_folder, as_text, lineage, show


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
    advance: Callable[[], None] = lambda: None,
) -> Selection:
    """Select what `wanted` matches, or everything if it is empty. Raise `NotFound` if nothing matches."""
    selection = Selection(holding.id, version.number, version.base)
    with catalog.reading() as tx:
        selection.last_deletion = last_deletion(tx, holding.id)
        find_version(tx, holdings.by_id(tx, holding.id), version.number)  # It may have just been deleted.
    with TypedPaths(catalog, holding.id, version) as typed:
        _add_all(catalog, typed, selection, wanted, advance)
    if not (selection.paths or selection.globs or selection.names):
        if selection.findings:
            path, reason = selection.findings[0].path or b"", selection.findings[0].reason
            raise NotFound(f"{show(path)}: {reason} of '{holding.label}'", path_hint(holding.label))
        selection.paths.append(b"/")
    selection.findings += incompleteness_findings(version)
    return selection


def _add_all(
    catalog: Catalog,
    typed: TypedPaths,
    selection: Selection,
    wanted: Iterable[bytes],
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
            elif meant := typed.exact(pattern):
                if entries.exists(catalog.reading, holding_id, number, meant):
                    selection.paths.append(meant)
                else:
                    selection.findings.append(_no_match(selection, pattern, is_name=True))
            elif (searches := searches + 1) <= MAX_SEARCHES:
                _add_matches(catalog, typed, selection, pattern)
            else:
                reason = (
                    f"one request searches for at most {MAX_SEARCHES} patterns or path endings, "
                    f"and this is not a complete path in version {number}"
                )
                selection.findings.append(Finding("failed", "no-match", pattern, reason))


def _no_match(selection: Selection, pattern: bytes, is_name: bool = False) -> Finding:
    why = f"no file or folder matches this in version {selection.version}"
    if is_name and has_magic(pattern):
        why = (
            "this is the exact name of an archived file or folder, so it was not used as a pattern, "
            f"but that file or folder is not in version {selection.version}"
        )
    return Finding("failed", "no-match", pattern, why)


def _add_matches(catalog: Catalog, typed: TypedPaths, selection: Selection, pattern: bytes) -> None:
    if name := typed.literal_name(pattern):
        trial = Selection(selection.holding_id, selection.version, selection.base, names=[name])
        if next(_selected(catalog, trial), None):
            selection.names.append(name)
            _note_several(typed, selection, name)
        else:
            selection.findings.append(_no_match(selection, pattern, is_name=True))
        return
    if _has_match(catalog, selection, glob := typed.pattern(pattern)):
        selection.globs.append(glob)
        if is_ending(pattern):
            _note_several(typed, selection, pattern)
        return
    spellings = _other_spellings(catalog, selection, pattern)
    if len(spellings) == 1:
        selection.paths += spellings
        reason = "the archived name looks the same as this one, but encodes its accents differently (Unicode)"
        selection.findings.append(Finding("note", "normalised", pattern, reason))
    elif spellings:
        reason = (
            f"this name was not found, but {len(spellings)} names look the same and encode their accents "
            f"differently (Unicode) in version {selection.version}"
        )
        selection.findings.append(Finding("failed", "ambiguous", pattern, reason))
    else:
        selection.findings.append(_no_match(selection, pattern))


def _note_several(typed: TypedPaths, selection: Selection, name: bytes) -> None:
    if len(paths := typed.ending_in(name, selection.version)) > 1:
        reason = f"several paths end with this name, and all of them are included: {typed.describe(paths)}"
        selection.findings.append(Finding("note", SEVERAL_MATCHES, name, reason))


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
    ending = _normal(absolute(b"/", pattern)) if is_ending(pattern) else None
    found = {
        entry.path
        for entry in everything
        if (path := _normal(entry.path)) == wanted or (ending and path.endswith(ending))
    }
    return {path for path in found if _normal(path) == wanted} or found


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
        why = f"version {selection.version} was deleted while it was being read, so files may be missing"
        yield Finding("failed", "deleted", None, why)
    wanted, has_patterns = set(selection.paths), bool(selection.globs or selection.names)
    above = {folder for path in wanted for folder in lineage(path)} if deletion.paths else set()
    for path in deletion.paths:
        if has_patterns or path in above or not wanted.isdisjoint((b"/", *lineage(path))):
            why = "this path was deleted from the archive while it was being read, so it may be missing"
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
