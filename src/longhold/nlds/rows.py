"""Decide what each row of NLDS's catalog becomes in longhold, and what is odd about it."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import urlsplit

from longhold.catalog.nlds_catalog import FileRow, NldsHolding, NldsTransaction
from longhold.catalog.nlds_files import NldsFile, key_of
from longhold.errors import UsageError
from longhold.model import NLDS_OFFSET, Entry, Finding, stand_in_checksum
from longhold.stores.nlds import bucket_address, tar_address
from longhold.util.names import as_bytes, check_text, is_plain_path, show


class CopiesInNlds(NamedTuple):
    bucket: str | None = None
    tar: str | None = None
    adler32: int | None = None


class InterpretedRow(NamedTuple):
    id: int
    entry: Entry | None  # It is None if the row is left out.
    copies: CopiesInNlds
    oddities: list[Finding]


def title_of(holding: NldsHolding) -> str:
    return f"NLDS's holding {holding.id} ('{show(holding.label)}' of {show(holding.user)})"


def time_of(transaction: NldsTransaction) -> datetime:
    """NLDS's times have no zone, and are taken as local times."""
    return transaction.time.astimezone(UTC) if transaction.time else datetime.fromtimestamp(0, UTC)


def bad_owner(holding: NldsHolding) -> Finding | None:
    try:
        check_text("user", holding.user)
        check_text("group", holding.group)
    except UsageError as error:
        return Finding("skipped", "nlds-bad-row", None, f"{title_of(holding)} is left out, because {error}")
    return None


def reused_id(holding: NldsHolding, path: bytes | None) -> Finding:
    what = f"this path of {title_of(holding)}" if path else title_of(holding)
    why = (
        "NLDS has given it the id of something that was imported before and then removed from NLDS's catalog"
    )
    return Finding("skipped", "nlds-bad-row", path, f"{what} is left out, because {why}")


def checked_against(
    known: NldsFile | None, one: InterpretedRow, holding: NldsHolding, transaction: NldsTransaction
) -> InterpretedRow:
    """Leave out a row whose id longhold knows for another file."""
    if one.entry and known and known.transaction_key != key_of(transaction.uuid):
        return one._replace(entry=None, oddities=[reused_id(holding, one.entry.path)])
    return one


def empty_holding(holding: NldsHolding) -> Finding:
    return Finding(
        "skipped", "nlds-empty", None, f"{title_of(holding)} is left out, because it has no stored file"
    )


def empty_transaction(holding: NldsHolding, transaction: NldsTransaction) -> Finding:
    reason = (
        f"the transaction {show(transaction.uuid)} of {title_of(holding)} has no stored file, so it makes "
        "no version"
    )
    return Finding("note", "nlds-empty", None, reason)


def imported(holding: NldsHolding, row: FileRow, mtime: int) -> InterpretedRow:
    """NLDS keeps no modification times, so `mtime` is the time of the transaction."""
    path, path_type = as_bytes(row.path or ""), row.path_type or ""

    def left_out(code: str, why: str) -> Finding:
        return Finding("skipped", code, path, f"this path of {title_of(holding)} is left out, because {why}")

    copies = CopiesInNlds(_bucket_of(row), *_tar_of(row))
    if not is_plain_path(path):
        return InterpretedRow(
            row.id, None, copies, [left_out("nlds-bad-row", "it is not a plain absolute path")]
        )
    entry = Entry(path, "file", 0, (row.mode or 0) & 0o7777, _unsigned(row.uid), _unsigned(row.gid), mtime)
    if path_type.startswith("LINK") and row.link_path:
        entry.kind, entry.target = "symlink", as_bytes(row.link_path)
        return InterpretedRow(row.id, entry, CopiesInNlds(), [])
    if path_type == "DIRECTORY":
        entry.kind = "directory"
        return InterpretedRow(row.id, entry, CopiesInNlds(), [])
    if path_type != "FILE" or row.size is None or row.size < 0:
        why = (
            f"its row, of the type '{show(path_type)}', is neither a file with a size nor a link with a "
            "target"
        )
        return InterpretedRow(row.id, None, copies, [left_out("nlds-bad-row", why)])
    oddities = [
        Finding(
            "note", "nlds-placeholder", path, f"in {title_of(holding)}, {why}, so it does not count as a copy"
        )
        for why in _unusable_locations(row, copies)
    ]
    if not (copies.bucket or copies.tar):
        why = "NLDS has no copy of its bytes. Its upload has failed, or has not ended yet"
        return InterpretedRow(row.id, None, copies, [*oddities, left_out("nlds-no-bytes", why)])
    entry.size, entry.offset = row.size, NLDS_OFFSET + row.id
    entry.sha256 = stand_in_checksum(entry.offset)
    return InterpretedRow(row.id, entry, copies, oddities)


def _unsigned(number: int | None) -> int:
    return (number or 0) % 2**32


def _bucket_of(row: FileRow) -> str | None:
    if row.object_host and row.object_root and row.object_key == row.path:
        return bucket_address(row.object_host, f"nlds.{row.object_root}")
    return None


def _tar_of(row: FileRow) -> tuple[str | None, int | None]:
    if not (row.tape_host and row.tape_root) or row.has_failed:
        return None, None
    is_adler32 = (row.algorithm or "").upper() == "ADLER32" and (row.checksum or "").isdecimal()
    adler32 = int(row.checksum or 0) % 2**32 if is_adler32 else None
    if "://" not in row.tape_host:
        return tar_address(row.tape_host, f"{row.tape_root}/{row.tape_path}"), adler32
    # NLDS 1.0.0 has the whole tape_url as the host, and ID.USER.GROUP_HASH as the root.
    url, (folder, _, name) = urlsplit(row.tape_host), row.tape_root.rpartition("_")
    return tar_address(url.netloc, f"{url.path}/nlds.{folder}/{row.tar_name or name + '.tar'}"), adler32


def _unusable_locations(row: FileRow, copies: CopiesInNlds) -> Iterator[str]:
    if row.object_host is not None and not copies.bucket:
        is_placeholder = not (row.object_host and row.object_root)
        yield f"the file's object location {'is a placeholder' if is_placeholder else 'names another path'}"
    if row.tape_host is not None and not copies.tar:
        fault = "names a tar that has failed" if row.has_failed else "is a placeholder"
        yield f"the file's tape location {fault}"
