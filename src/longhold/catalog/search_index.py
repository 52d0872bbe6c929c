"""The search index: one row for each word of each field of an AIP."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, insert, select, tuple_

from longhold.catalog.schema import fields, holdings, packages, words
from longhold.catalog.scope import Scope
from longhold.catalog.sql_helpers import insert_rows, most_selective
from longhold.model import Entry, Package
from longhold.util.words import MAX_WORD_BYTES, words_of

PAGE = 128
_BUILT_IN_FIELDS = ("id", "checksum")


class Term(NamedTuple):
    word: bytes
    field: str | None
    is_prefix: bool


class Hit(NamedTuple):
    identifier: str
    aip: int
    holding_id: int


def describe(tx: Connection, holding_id: int, package: Package, replaced: Package | None) -> None:
    """Index the words of the package's description for its AIP, in place of those of `replaced`."""
    if replaced:
        _remove(tx, holding_id, package.aip, _described(replaced))
    insert_rows(tx, words, [(word, field, holding_id, package.aip, 0) for word, field in _described(package)])
    if new := package.description.keys() - set(tx.scalars(select(fields.c.name))):
        tx.execute(insert(fields), [{"name": name} for name in new])


def forget(tx: Connection, holding_id: int, package: Package) -> None:
    _remove(tx, holding_id, package.aip, _described(package))


def forget_checksums(tx: Connection, holding_id: int, purged: Sequence[Entry]) -> None:
    for aip in {entry.since for entry in purged if entry.checksums}:
        digests = _digests([entry for entry in purged if entry.since == aip])
        _remove(tx, holding_id, aip, [(digest, "checksum") for digest in digests], of_description=False)


def _remove(
    tx: Connection, holding_id: int, aip: int, old: list[tuple[bytes, str]], of_description: bool = True
) -> None:
    row = (words.c.word == bindparam("old_word")) & (words.c.field == bindparam("old_field"))
    own = (words.c.holding_id == holding_id) & (words.c.aip == aip)
    source = words.c.pack == 0 if of_description else words.c.pack != 0
    if old:
        tx.execute(delete(words).where(row, own, source), [{"old_word": w, "old_field": f} for w, f in old])


def _described(package: Package) -> list[tuple[bytes, str]]:
    described = package.description.items()
    return sorted({(word, field) for field, texts in described for text in texts for word in words_of(text)})


def add_checksums(tx: Connection, holding_id: int, aip: int, pack: int, listed: Sequence[Entry]) -> None:
    insert_rows(tx, words, [(digest, "checksum", holding_id, aip, pack) for digest in _digests(listed)])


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


def matching(tx: Connection, terms: Sequence[Term], after: Hit | None, scope: Scope) -> list[Hit]:
    """Return a page of the AIPs that have all the terms, ordered by identifier."""
    own = (words.c.holding_id == packages.c.holding_id) & (words.c.aip == packages.c.version)
    fits = [holdings.c.id == packages.c.holding_id, *(exists().where(own, _has(term)) for term in terms)]
    term_queries = [select(words.c.holding_id).where(_has(term)) for term in terms]
    # Select the assets first, so that no database sorts all the matches to return one page.
    assets = select(holdings.c.id).where(
        exists().where(*fits),
        *map(holdings.c.id.in_, most_selective(tx, term_queries)),
        *scope.conditions(holdings),
    )
    order = holdings.c.label, packages.c.aip
    query = select(*order, holdings.c.id).where(*fits).order_by(*order).limit(PAGE)
    if after:
        assets = assets.where(holdings.c.label >= after.identifier)
        query = query.where(tuple_(*order) > (after.identifier, after.aip))
    ids = tx.scalars(assets.order_by(holdings.c.label).limit(PAGE + 1)).all()
    return [Hit(*row) for row in tx.execute(query.where(holdings.c.id.in_(ids)))]


def _has(term: Term) -> ColumnElement[bool]:
    word = words.c.word
    found = (word >= term.word) & (word < term.word + b"\xff") if term.is_prefix else word == term.word
    return found & (words.c.field == term.field) if term.field else found
