"""Files whose content on disk a diff found changed, although their size and times were not."""

import hashlib
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, exists, insert, select

from longhold.catalog.schema import changed_files
from longhold.model import Entry
from longhold.util.iterate import batched


def add(tx: Connection, holding_id: int, files: Sequence[Entry]) -> None:
    fingerprints = set(map(_fingerprint, files))
    if new := fingerprints - _known(tx, holding_id, fingerprints):
        tx.execute(insert(changed_files), [{"holding_id": holding_id, "fingerprint": item} for item in new])


def among(tx: Connection, holding_id: int, entries: Iterable[Entry]) -> set[bytes]:
    """Return the paths of those entries whose files a diff found changed."""
    if not tx.scalar(select(exists().where(changed_files.c.holding_id == holding_id))):
        return set()
    fingerprints = {entry.path: _fingerprint(entry) for entry in entries if entry.has_content}
    known = _known(tx, holding_id, fingerprints.values())
    return {path for path, fingerprint in fingerprints.items() if fingerprint in known}


def _known(tx: Connection, holding_id: int, fingerprints: Iterable[bytes]) -> set[bytes]:
    column = changed_files.c.fingerprint
    query = select(column).where(changed_files.c.holding_id == holding_id)
    return {
        known for batch in batched(fingerprints, 1000) for known in tx.scalars(query.where(column.in_(batch)))
    }


def _fingerprint(file: Entry) -> bytes:
    """Return a hash that all hard links of a file share, and that changes when a put stores new content."""
    return hashlib.sha256(b"%d %d %s" % (file.inode, file.ctime_ns, file.sha256 or b"")).digest()
