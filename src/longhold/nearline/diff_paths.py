"""Find the path in a holding that the argument of `diff` means, by the rule in `typed_paths.py`."""

import os

from longhold.errors import NotFound, UsageError
from longhold.nearline.archived import SEVERAL_MATCHES, VersionReader, absolute
from longhold.nearline.working_folder import with_local_paths
from longhold.util.names import is_within, lineage, show


def paths_to_compare(archived: VersionReader, typed: bytes, on_disk: bytes) -> tuple[bytes, bytes | None]:
    """Return the path on disk to compare, and the archived path that the argument names, if there is one.

    If the working folder has nothing of that name, the archived path is looked for where it was put from.
    """
    if typed.startswith((b"/", b"../")) or not typed.strip(b"./") or archived.exists(on_disk):
        return on_disk, None
    if is_here := os.path.lexists(on_disk):
        if is_within(on_disk, archived.version.source):
            return on_disk, None
        typed = absolute(b"/", typed)[
            1:
        ]  # In a restored folder, `./raw` may be a copy of the archived `raw`.
    elif (meant := with_local_paths(archived, [typed])[0]) != typed:
        return meant, None
    if archived.exists(as_listed := absolute(archived.version.base, typed)):
        return on_disk if is_here else as_listed, as_listed
    try:
        listing = archived.select([typed])
    except NotFound:
        return on_disk, None
    if any(finding.code == SEVERAL_MATCHES for finding in listing.findings):
        if is_here:
            return on_disk, None
        raise UsageError(
            f"several paths in '{archived.holding.label}' end with '{show(typed)}'", "Give more of the path."
        )
    first, base = next(iter(listing), None), archived.version.base
    above = lineage(first.path) if first else ()
    named = [path for path in above if path.endswith(absolute(b"/", typed)) and is_within(path, base)]
    if not named:
        return on_disk, None
    return on_disk if is_here else named[-1], named[-1]
