"""Choose an identifier for a package that has none. A file name never adds a package to another asset."""

import hashlib
import secrets
from collections.abc import Iterator

from longhold.catalog import Catalog, deletions, holdings, packages
from longhold.catalog.scope import EVERYTHING
from longhold.deposit import uploads
from longhold.deposit.duplicates import has_same_files
from longhold.deposit.sip import Sip
from longhold.deposit.tickets import DepositRequest
from longhold.util.names import MAX_TEXT_LENGTH, as_text, is_control

_SUFFIX_BYTES = 6


def candidates(sip: Sip, request: DepositRequest) -> Iterator[str]:
    """Yield identifiers to try.

    The second depends on the content, so a resent package finds its own asset.
    """
    stem = as_text(uploads.stem_of(request.file_name))
    stem = "".join("_" if is_control(char) else char for char in stem)[:MAX_TEXT_LENGTH].strip() or "package"
    yield stem
    stem = stem[: MAX_TEXT_LENGTH - 1 - 2 * _SUFFIX_BYTES]
    yield f"{stem}-{_fingerprint(sip, request)[:_SUFFIX_BYTES].hex()}"
    while True:
        yield f"{stem}-{secrets.token_hex(_SUFFIX_BYTES)}"


def is_available(catalog: Catalog, sip: Sip, request: DepositRequest, name: str) -> bool:
    """Return whether the name is unused, or belongs to the same package with the same owner and group."""
    with catalog.reading() as tx:
        asset = holdings.asset(tx, name)
        if not asset:
            # A deleted asset needs its identifier back if the deletion is undone.
            is_deleted = any(deletion.is_whole for deletion in deletions.pending(tx, EVERYTHING, label=name))
            return not is_deleted and not holdings.owned(tx, request.owner, name)
        current = packages.in_version(tx, asset.id, asset.newest.number)
    is_theirs = (asset.owner, asset.group) == (request.owner, request.group)
    return is_theirs and any(has_same_files(catalog, sip, asset, package) for package in current)


def _fingerprint(sip: Sip, request: DepositRequest) -> bytes:
    digest = hashlib.sha256(ascii((request.owner, request.group)).encode())
    for member, listed in sip.inventory.with_manifest_entries():
        if not member.is_directory:
            digest.update(
                ascii((member.path, member.size, sorted(entry.digest for entry in listed))).encode()
            )
    return digest.digest()
