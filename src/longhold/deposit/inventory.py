"""The members of one package and their manifest entries. There may be a million, so they are kept on disk."""

import sqlite3
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple

from longhold.util.names import as_bytes, as_text, folded

# Where a member's bytes are: in the container, in the spool file, or only in the stored AIP.
Source = Literal["container", "spool", "aip"]

_FLUSH_AT = 5000
_TABLES = """
PRAGMA journal_mode = OFF; PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF;
PRAGMA cache_size = -32000; BEGIN;
CREATE TABLE members (path BLOB, is_directory, size, mode, mtime, source, position, checksums, format);
CREATE TABLE manifest_entries (path BLOB, manifest BLOB, algorithm, digest, format, media_type, requirement,
    from_list);
"""
_INDEX_MEMBERS = "CREATE INDEX members_path ON members (path)"
_UNDER = "path > CAST({0} || '/' AS BLOB) AND path < CAST({0} || '0' AS BLOB)"

CannotWrite = sqlite3.OperationalError


def is_full(error: CannotWrite) -> bool:
    return error.sqlite_errorcode & 0xFF in (
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_IOERR,
        sqlite3.SQLITE_CANTOPEN,
    )


class Member(NamedTuple):
    path: bytes  # Relative to the package's root, with no slash at either end.
    is_directory: bool
    size: int
    mode: int
    mtime: int
    source: Source = "spool"
    position: int = 0
    checksums: str = ""  # For a stored file: "algorithm:digest" pairs, separated by spaces.
    format: str | None = None


class ManifestEntry(NamedTuple):
    """What one line of a manifest, or one reference in a METS file, says about a member."""

    path: bytes
    manifest: bytes
    algorithm: str  # Empty if there is no usable checksum.
    digest: str
    format: str | None = None
    media_type: str | None = None
    requirement: str | None = None  # The id of the rule that a wrong checksum breaks, such as CSIP71.
    from_list: bool = False  # It comes from a checksum list among plain files, which may be out of date.


def _loose(path: bytes) -> bytes:
    return as_bytes(folded(as_text(path)))


class Inventory:
    """Add the members, call `index`, and then query and add manifest entries.

    Any method raises `CannotWrite` if the disk is full.
    """

    def __init__(self, file: Path) -> None:
        self._db = sqlite3.connect(file)
        self._members: list[Member] = []
        self._manifest_entries: list[ManifestEntry] = []
        self._has_loose_names = False
        try:
            self._db.executescript(_TABLES)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def add(self, member: Member) -> None:
        self._members.append(member)
        if len(self._members) >= _FLUSH_AT:
            self._flush()

    def add_manifest_entry(self, entry: ManifestEntry) -> None:
        self._manifest_entries.append(entry)
        if len(self._manifest_entries) >= _FLUSH_AT:
            self._flush()

    def remove_manifest_entry(self, entry: ManifestEntry) -> None:
        where = "path = ? AND manifest = ? AND digest = ?"
        self._query(f"DELETE FROM manifest_entries WHERE {where}", entry.path, entry.manifest, entry.digest)

    def clear(self) -> None:
        """Remove all members, so that others can be added and indexed."""
        self._query("DROP INDEX members_path")
        self._query("DELETE FROM members")

    def index(self) -> None:
        self._query(_INDEX_MEMBERS)
        first = "SELECT min(rowid) FROM members WHERE is_directory GROUP BY path"
        self._query(f"DELETE FROM members WHERE is_directory AND rowid NOT IN ({first})")

    def clashes(self) -> Iterator[bytes]:
        """Yield the paths that occur twice, or both as a file and as a folder."""
        inside = f"SELECT 1 FROM members WHERE {_UNDER.format('file.path')}"
        query = f"""SELECT path FROM members GROUP BY path HAVING count(*) > 1
            UNION SELECT path FROM members AS file WHERE NOT is_directory AND EXISTS ({inside})"""
        return map(itemgetter(0), self._query(query))

    def get(self, path: bytes) -> Member | None:
        if self._members:
            self._flush()
        row = self._db.execute("SELECT * FROM members WHERE path = ?", (path,)).fetchone()
        return Member._make(row) if row else None

    def named_like(self, path: bytes) -> Member | None:
        """Return the file whose path differs at most in letter case, if there is exactly one."""
        if not self._has_loose_names:  # Few packages need this table.
            self._db.create_function("loose", 1, _loose)
            self._query("CREATE TABLE loose_names AS SELECT loose(path) AS name, path FROM members")
            self._query("CREATE INDEX loose_names_name ON loose_names (name)")
            self._has_loose_names = True
        rows = self._query("SELECT path FROM loose_names WHERE name = ? LIMIT 2", _loose(path)).fetchall()
        member = self.get(rows[0][0]) if len(rows) == 1 else None
        return None if member is None or member.is_directory else member

    def children(self, folder: bytes) -> Iterator[bytes]:
        """Yield the names in `folder`, which is empty or ends in a slash. Folder names end in a slash."""
        query = "SELECT path, is_directory FROM members WHERE path >= ? ORDER BY path LIMIT 1"
        start = folder
        while (row := self._query(query, start).fetchone()) and row[0].startswith(folder):
            name, slash, _ = row[0][len(folder) :].partition(b"/")
            if not slash or not self.get(folder + name):
                yield name + (b"/" if slash or row[1] else b"")
            start = folder + name + (b"0" if slash else b"\0")

    def remove(self, path: bytes) -> int:
        """Remove a member and everything under it. Return the number of files removed."""
        where = f"FROM members WHERE path = ?1 OR {_UNDER.format('?1')}"
        files: int = self._query(f"SELECT count(nullif(is_directory, 1)) {where}", path).fetchone()[0]
        self._query(f"DELETE {where}", path)
        return files

    def move_root(self, folder: bytes) -> None:
        """Make `folder`, which ends in a slash, the new root, and remove everything outside it."""
        self._query("DROP INDEX members_path")
        self._query("DELETE FROM members WHERE substr(path, 1, ?) != ?", len(folder), folder)
        self._query("UPDATE members SET path = substr(path, ?)", len(folder) + 1)
        self._query(_INDEX_MEMBERS)

    def set_format(self, path: bytes, format_id: str) -> None:
        self._query("UPDATE members SET format = ? WHERE path = ?", format_id, path)

    def totals(self, folder: bytes = b"") -> tuple[int, int]:
        """Return the number and total size of the package's files, in all or under `folder`."""
        query = (
            "SELECT count(*), coalesce(sum(size), 0) FROM members WHERE NOT is_directory AND source != 'aip'"
        )
        rows = self._query(f"{query} AND {_UNDER.format('?1')}", folder) if folder else self._query(query)
        files, size = rows.fetchone()
        return files, size

    def files(self) -> Iterator[Member]:
        """Yield the package's own files, in the order in which their bytes are stored."""
        query = "SELECT * FROM members WHERE NOT is_directory AND source != 'aip' ORDER BY rowid"
        return map(Member._make, self._query(query))

    def empty_folders(self) -> Iterator[bytes]:
        inside = f"SELECT 1 FROM members WHERE {_UNDER.format('folder.path')}"
        query = f"SELECT path FROM members AS folder WHERE is_directory AND NOT EXISTS ({inside})"
        return map(itemgetter(0), self._query(query))

    def with_manifest_entries(self) -> Iterator[tuple[Member, list[ManifestEntry]]]:
        """Yield all members with their manifest entries, in the order in which their bytes are stored."""
        cut = len(Member._fields)
        rows = self._query_manifests(
            "SELECT m.*, c.* FROM members m LEFT JOIN manifest_entries c USING (path) ORDER BY m.rowid"
        )
        for _, group in groupby(rows, itemgetter(0)):
            same = list(group)
            yield Member._make(same[0][:cut]), [ManifestEntry._make(row[cut:]) for row in same if row[cut]]

    def unlisted(self, manifest: bytes | None = None) -> Iterator[Member]:
        """Yield the files that `manifest` does not list or, by default, that no manifest lists."""
        listed = "SELECT 1 FROM manifest_entries c WHERE c.path = m.path AND manifest = coalesce(?, manifest)"
        query = f"SELECT * FROM members m WHERE NOT is_directory AND NOT EXISTS ({listed}) ORDER BY rowid"
        return map(Member._make, self._query_manifests(query, manifest))

    def listed_twice(self) -> Iterator[tuple[bytes, bytes, bool]]:
        """Yield path, manifest and whether the digests agree, for each file listed twice in a manifest."""
        return self._query_manifests(
            "SELECT path, manifest, min(digest) = max(digest) FROM manifest_entries "
            "GROUP BY 1, 2 HAVING count(*) > 1"
        )

    def _query_manifests(self, query: str, *parameters: Any) -> sqlite3.Cursor:
        self._query("CREATE INDEX IF NOT EXISTS manifest_entries_path ON manifest_entries (path, manifest)")
        return self._query(query, *parameters)

    def _query(self, query: str, *parameters: Any) -> sqlite3.Cursor:
        self._flush()
        return self._db.execute(query, parameters)

    def _flush(self) -> None:
        pending: list[Any]
        for table, pending in (("members", self._members), ("manifest_entries", self._manifest_entries)):
            if pending:
                self._db.executemany(
                    f"INSERT INTO {table} VALUES ({','.join('?' * len(pending[0]))})", pending
                )
                pending.clear()
