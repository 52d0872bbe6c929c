"""Find AIPs by words, prefixes and fields."""

import re
from collections.abc import Iterator

from longhold.catalog import Catalog, Transaction, packages, search_index
from longhold.catalog.scope import Scope
from longhold.catalog.search_index import Hit, Term
from longhold.errors import UsageError
from longhold.model import Package, SearchResult
from longhold.util.words import field_name, words_of

MAX_QUERY_LENGTH = 4096
MAX_TERMS = 64

_PART = re.compile(r'(?:([\w-]+):)?("[^"]*"|\S+)')


def search(catalog: Catalog, query: str) -> Iterator[SearchResult]:
    return (SearchResult(hit.identifier, package) for hit, package in hits(catalog, query, Scope(), None))


def hits(catalog: Catalog, query: str, scope: Scope, after: Hit | None) -> Iterator[tuple[Hit, Package]]:
    if len(query) > MAX_QUERY_LENGTH:
        raise UsageError(f"the query has {len(query):,} characters; the limit is {MAX_QUERY_LENGTH:,}")
    with catalog.reading() as tx:
        terms = list(dict.fromkeys(_terms(tx, query)))
    if not terms:
        raise UsageError("the query has no word to search for")
    if len(terms) > MAX_TERMS:
        raise UsageError(f"the query has {len(terms)} words; the limit is {MAX_TERMS}")
    return _results(catalog, terms, scope, after)


def _terms(tx: Transaction, query: str) -> Iterator[Term]:
    for part in _PART.finditer(query):
        field, text = field_name(part[1] or ""), part[2]
        if not field or not search_index.is_field(tx, field):
            field, text = "", part[0]  # An identifier may contain a colon too.
        for piece in text.strip('"').split():
            found = words_of(piece)
            for place, word in enumerate(found, 1):
                yield Term(word, field or None, is_prefix=piece.endswith("*") and place == len(found))


def _results(
    catalog: Catalog, terms: list[Term], scope: Scope, after: Hit | None
) -> Iterator[tuple[Hit, Package]]:
    while True:
        with catalog.reading() as tx:
            page = search_index.matching(tx, terms, after, scope)
            found = packages.newest_of(tx, [(hit.holding_id, hit.aip) for hit in page]) if page else {}
        yield from ((hit, found[hit.holding_id, hit.aip]) for hit in page)
        if len(page) < search_index.PAGE:
            return
        after = page[-1]
