"""Turn the paths and patterns that a user gives into entries of one version."""

import posixpath
import unicodedata
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from longhold.catalog import Catalog, entries
from longhold.disk.paths import resolve
from longhold.errors import NotFound
from longhold.iterate import batched
from longhold.model import Entry, Finding, Holding, Version
from longhold.names import as_bytes, as_folder, as_text, count, lineage, show, unshow
from longhold.trees.globs import MAX_PATTERN_LENGTH, Glob, has_magic
from longhold.trees.roots import Roots

MAX_SEARCHES = 250  # Each may read the whole version.


class Selection(Struct, tag=True):
    """Each path or match stands for itself and all under it."""

    holding_id: int
    version: int
    base: bytes
    paths: list[bytes] = []
    globs: list[bytes] = []
    findings: list[Finding] = []


def select(
    catalog: Catalog,
    holding: Holding,
    version: Version,
    wanted: Iterable[bytes],
    on_this_machine: bool = True,
    advance: Callable[[], None] = lambda: None,
) -> Selection:
    """Raises `NotFound` if none of `wanted` matches. With nothing wanted, all is selected."""
    selection = Selection(holding.id, version.number, version.base)
    searches = 0
    for patterns in batched(wanted, entries.PAGE):
        with catalog.reading() as tx:
            plain = entries.lookup(
                tx, holding.id, version.number, (absolute(version.base, p) for p in patterns)
            )
        for pattern in patterns:
            advance()
            if (path := absolute(version.base, pattern)) in plain:
                selection.paths.append(path)
            elif not _add_path(catalog, selection, pattern, on_this_machine):
                searches += 1
                _add_matches(catalog, selection, pattern, may_search=searches <= MAX_SEARCHES)
    if not selection.paths and not selection.globs:
        if selection.findings:
            path, reason = selection.findings[0].path or b"", selection.findings[0].reason
            raise NotFound(
                f"{show(path)}: {reason} of '{holding.label}'",
                f"Paths are absolute or start from {show(version.base)}, as `longhold ls` shows them.",
            )
        selection.paths.append(b"/")
    selection.findings += shortfalls(version)
    return selection


def shortfalls(version: Version) -> Iterator[Finding]:
    """Why a version may show less than was put."""
    if not version.finished:
        why = f"the put of version {version.number} has not finished, so files may be missing or older"
        yield Finding("skipped", "unfinished", None, why)
    if version.unreadable_packs:
        packs = count(version.unreadable_packs, "pack")
        why = f"the last rebuild could not read the index of {packs}, so files may be missing or older"
        yield Finding("skipped", "bad-index", None, why)


def _add_path(catalog: Catalog, selection: Selection, pattern: bytes, on_this_machine: bool) -> bool:
    for path in readings(selection.base, pattern, on_this_machine):
        if entries.exists(catalog.reading, selection.holding_id, selection.version, path):
            selection.paths.append(path)
            return True
    return False


def _add_matches(catalog: Catalog, selection: Selection, pattern: bytes, may_search: bool) -> None:
    if not may_search:
        reason = (
            f"it is no path in version {selection.version}, and only {MAX_SEARCHES} are tried as patterns"
        )
        selection.findings.append(Finding("failed", "no-match", pattern, reason))
        return
    if _has_match(catalog, selection, pattern):
        selection.globs.append(pattern)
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
        reason = f"nothing matches it in version {selection.version}"
        selection.findings.append(Finding("failed", "no-match", pattern, reason))


def absolute(base: bytes, path: bytes) -> bytes:
    return b"/" + posixpath.normpath(posixpath.join(base, path)).lstrip(b"/")


def readings(base: bytes, pattern: bytes, on_this_machine: bool) -> Iterator[bytes]:
    """As it stands, as a listing would show it, and as a path from the working directory."""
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
    return next(selected(catalog, trial), None) is not None


def _other_spellings(catalog: Catalog, selection: Selection, pattern: bytes) -> set[bytes]:
    if pattern.isascii():
        return set()
    wanted = _normal(absolute(selection.base, pattern))
    everything = entries.beneath(catalog.reading, selection.holding_id, selection.version, b"/")
    return {entry.path for entry in everything if _normal(entry.path) == wanted}


def _normal(path: bytes) -> bytes:
    return as_bytes(unicodedata.normalize("NFC", as_text(path)))


def selected(catalog: Catalog, selection: Selection) -> Iterator[Entry]:
    """Each selected entry, once."""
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
    if selection.globs and b"/" not in selection.paths:
        yield from _matching(catalog, selection)


def _matching(catalog: Catalog, selection: Selection) -> Iterator[Entry]:
    globs = [Glob(pattern, with_contents=True) for pattern in selection.globs]
    # A relative pattern is not tried on the directories above what was put.
    cut = len(as_folder(selection.base)) - 1
    listed = set(selection.paths)
    for entry in entries.beneath(catalog.reading, selection.holding_id, selection.version, b"/"):
        path = entry.path
        is_match = any(glob.matches(path if glob.is_absolute else path[cut:]) for glob in globs)
        if is_match and not (listed and listed.intersection(lineage(path))):
            yield entry
