"""The search index: one row for each word of each field of a package, a holding or a file."""

from collections.abc import Collection, Iterable, Sequence
from itertools import compress
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, bindparam, delete, exists, insert, select, tuple_

from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import fields, holdings, packages, words
from longhold.catalog.scope import Scope
from longhold.catalog.sql_helpers import insert_rows, most_selective
from longhold.model import Entry, Package
from longhold.model.descriptions import Description
from longhold.util.words import MAX_WORD_BYTES, words_by_field

PAGE = 128
# The values of the column `aip` for the words of a holding itself, and for those of its files.
HOLDING, FILES = 0, -1
_BUILT_IN_FIELDS = ("id", "checksum")

_FIELDS = Prepared(select(fields.c.name))

_Row = tuple[bytes, str, int, int, int]


class Term(NamedTuple):
    word: bytes
    fields: tuple[str, ...]  # If this is empty, the word may be in any field.
    is_prefix: bool

    def is_among(self, indexed: Iterable[tuple[bytes, str]]) -> bool:
        return any(
            (word.startswith(self.word) if self.is_prefix else word == self.word)
            and (not self.fields or field in self.fields)
            for word, field in indexed
        )


def describe(tx: Connection, holding_id: int, package: Package, replaced: Package | None) -> None:
    """Index the words of the package's description for its AIP, in place of those of `replaced`."""
    if replaced:
        _remove(tx, _rows(holding_id, package.aip, 0, replaced.description))
    _add(tx, _rows(holding_id, package.aip, 0, package.description))


def forget(tx: Connection, holding_id: int, package: Package) -> None:
    _remove(tx, _rows(holding_id, package.aip, 0, package.description))


def set_own_text(tx: Connection, holding_id: int, texts: Description, is_new: bool = False) -> None:
    if not is_new:
        tx.execute(delete(words).where(words.c.holding_id == holding_id, words.c.aip == HOLDING))
    _add(tx, _rows(holding_id, HOLDING, 0, texts))


def replace_files(
    tx: Connection, holding_id: int, old: dict[int, Description], new: dict[int, Description]
) -> None:
    """Both maps have the texts of files by the numbers of their descriptions."""
    before, after = (
        {row for number, texts in by_number.items() for row in _rows(holding_id, FILES, number, texts)}
        for by_number in (old, new)
    )
    _remove(tx, sorted(before - after))
    _add(tx, sorted(after - before))


def forget_own_and_files(tx: Connection, holding_id: int) -> None:
    tx.execute(delete(words).where(words.c.holding_id == holding_id, words.c.aip.in_((HOLDING, FILES))))


def _rows(holding_id: int, aip: int, source: int, texts: Description) -> list[_Row]:
    return [(word, field, holding_id, aip, source) for word, field in words_by_field(texts)]


def _add(tx: Connection, rows: list[_Row]) -> None:
    insert_rows(tx, words, rows)
    used = {row[1] for row in rows}.difference(_BUILT_IN_FIELDS)
    if used and (new := used - {name for (name,) in _FIELDS.rows(tx)}):
        tx.execute(insert(fields), [{"name": name} for name in new])


def _remove(tx: Connection, rows: list[_Row]) -> None:
    names = [f"old_{column.name}" for column in words.c]
    this = (column == bindparam(name) for column, name in zip(words.c, names, strict=True))
    if rows:
        tx.execute(delete(words).where(*this), [dict(zip(names, row, strict=True)) for row in rows])


def add_checksums(tx: Connection, holding_id: int, aip: int, pack: int, listed: Sequence[Entry]) -> None:
    insert_rows(tx, words, [(digest, "checksum", holding_id, aip, pack) for digest in _digests(listed)])


def forget_checksums(tx: Connection, holding_id: int, purged: Sequence[Entry]) -> None:
    own = words.c.holding_id == holding_id, words.c.field == "checksum", words.c.pack != 0
    for aip in {entry.since for entry in purged if entry.checksums}:
        digests = _digests([entry for entry in purged if entry.since == aip])
        query = delete(words).where(*own, words.c.aip == aip, words.c.word == bindparam("digest"))
        tx.execute(query, [{"digest": digest} for digest in digests])


def _digests(listed: Sequence[Entry]) -> list[bytes]:
    return sorted(
        {
            checksum.partition(":")[2].encode()[:MAX_WORD_BYTES]
            for entry in listed
            for checksum in entry.checksums
        }
    )


def is_field(tx: Connection, name: str) -> bool:
    return name in _BUILT_IN_FIELDS or tx.scalar(select(fields).where(fields.c.name == name)) is not None


def candidates(tx: Connection, terms: Sequence[Term], start: tuple[str, str], scope: Scope) -> list[int]:
    """Return a page of the holdings that have each term somewhere, from this label and owner on."""
    own = packages.c.holding_id == holdings.c.id

    def has(term: Term) -> ColumnElement[bool]:
        in_package = exists().where(own, _is_in(packages.c.holding_id, packages.c.version, term))
        return in_package | _is_in(holdings.c.id, HOLDING, term) | _is_in(holdings.c.id, FILES, term)

    order = holdings.c.label, holdings.c.owner
    term_queries = [select(words.c.holding_id).where(_has(term)) for term in terms]
    query = select(holdings.c.id).where(
        *map(has, terms),
        *map(holdings.c.id.in_, most_selective(tx, term_queries)),
        *scope.conditions(holdings),
        holdings.c.label >= start[0],
        tuple_(*order) >= start,
    )
    return list(tx.scalars(query.order_by(*order).limit(PAGE)))


def terms_by_source(
    tx: Connection, holding_ids: Collection[int], terms: Sequence[Term]
) -> dict[tuple[int, int], set[Term]]:
    """Return the terms that each source has. A key is a holding's id with an AIP, `HOLDING` or `FILES`."""
    found = {}
    owner, aip = packages.c.holding_id, packages.c.version
    query = select(owner, aip, *(_is_in(owner, aip, term) for term in terms))
    for row in tx.execute(query.where(owner.in_(holding_ids), packages.c.aip == aip)):
        found[row[0], row[1]] = set(compress(terms, row[2:]))
    for source in (HOLDING, FILES):
        query = select(holdings.c.id, *(_is_in(holdings.c.id, source, term) for term in terms))
        for row in tx.execute(query.where(holdings.c.id.in_(holding_ids))):
            found[row[0], source] = set(compress(terms, row[1:]))
    return found


def files_with(holding_id: int, term: Term) -> Select[int]:
    """Return a query for the numbers of the descriptions that have the term."""
    return select(words.c.pack).where(words.c.holding_id == holding_id, words.c.aip == FILES, _has(term))


def _is_in(holding_id: ColumnElement[int], aip: ColumnElement[int] | int, term: Term) -> ColumnElement[bool]:
    return (
        exists()
        .where(words.c.holding_id == holding_id, words.c.aip == aip, _has(term))
        .correlate_except(words)
    )


def _has(term: Term) -> ColumnElement[bool]:
    word = words.c.word
    found = (word >= term.word) & (word < term.word + b"\xff") if term.is_prefix else word == term.word
    return found & words.c.field.in_(term.fields) if term.fields else found
