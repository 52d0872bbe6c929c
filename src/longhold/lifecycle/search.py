"""Search the descriptions and tags of holdings, and the metadata of their packages."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from longhold.catalog import Catalog, Transaction, descriptions, holdings, packages, search_index
from longhold.catalog.scope import Scope
from longhold.catalog.search_index import FILES, HOLDING, Term
from longhold.errors import UsageError
from longhold.lifecycle.descriptions import Descriptions
from longhold.model import Holding, Package
from longhold.model.descriptions import (
    Description,
    field_named,
    fields_searched_for,
    lower_cased,
    stated_by,
    title_in,
    with_edits,
)
from longhold.model.search import MAX_FILES, FileHit, SearchHit
from longhold.util.names import is_within
from longhold.util.words import field_name, words_by_field, words_of

MAX_QUERY_LENGTH = 4096
MAX_TERMS = 64

Key = tuple[str, str, int]  # A result's label, owner and AIP, by which the results are sorted.

_PART = re.compile(r'(?:([\w.-]+):)?("[^"]*"|\S+)')


def hits(
    catalog: Catalog, query: str, scope: Scope, after: Key | None, all_versions: bool = False
) -> Iterator[tuple[Key, SearchHit]]:
    if len(query) > MAX_QUERY_LENGTH:
        raise UsageError(
            f"the search text has {len(query):,} characters, but the limit is {MAX_QUERY_LENGTH:,}",
            "Shorten the search text.",
        )
    with catalog.reading() as tx:
        terms = list(dict.fromkeys(_terms(tx, query)))
    if not terms:
        raise UsageError(
            "the search text contains no word", "Enter at least one word or number to search for."
        )
    if len(terms) > MAX_TERMS:
        raise UsageError(
            f"the search text has {len(terms)} words, but the limit is {MAX_TERMS}",
            "Search with fewer words.",
        )
    return _results(catalog, terms, scope, after or ("", "", 0), all_versions)


def _terms(tx: Transaction, query: str) -> Iterator[Term]:
    for part in _PART.finditer(query):
        field, text = field_name(part[1] or ""), part[2]
        if not field or not (field_named(field) or search_index.is_field(tx, field)):
            field, text = "", part[0]  # An identifier may contain a colon too.
        for piece in text.strip('"').split():
            found = words_of(piece)
            for place, word in enumerate(found, 1):
                is_prefix = piece.endswith("*") and place == len(found)
                yield Term(word, fields_searched_for(field) if field else (), is_prefix)


def _results(
    catalog: Catalog, terms: list[Term], scope: Scope, after: Key, all_versions: bool
) -> Iterator[tuple[Key, SearchHit]]:
    start = after[:2]
    while True:
        with catalog.reading() as tx:
            ids = search_index.candidates(tx, terms, start, scope)
            page, by_id = _Page(tx, terms, ids, all_versions), holdings.by_ids(tx, ids)
            found = [hit for id in ids if id in by_id for hit in page.hits_in(by_id[id])]
        for hit in found:
            key = hit.identifier, hit.owner, hit.package.aip if hit.package else 0
            if key[:2] != after[:2] or key[2] > after[2]:
                yield (after := key), hit
        if len(ids) < search_index.PAGE:
            return
        start = next((by_id[id].label, by_id[id].owner) for id in reversed(ids) if id in by_id)


class _Page:
    """Decides which of some holdings match. The index also has words that are no longer current."""

    def __init__(self, tx: Transaction, terms: list[Term], ids: list[int], all_versions: bool) -> None:
        self._tx = tx
        self._terms = set(terms)
        self._all_versions = all_versions
        self._found = search_index.terms_by_source(tx, ids, terms)
        self._edits = descriptions.of_holdings(tx, ids)
        self._packages: dict[int, list[Package]] = {}
        aips = sorted(key for key in self._found if key[1] > 0)
        for (holding_id, _), package in sorted(packages.newest_of(tx, aips).items()) if aips else ():
            self._packages.setdefault(holding_id, []).append(package)

    def hits_in(self, holding: Holding) -> Iterator[SearchHit]:
        described, edits = Descriptions(self._tx, holding), self._edits.get(holding.id, {})
        every = self._packages.get(holding.id, [])
        current = described.packages if every[1:] else every
        first = current[0] if current else None
        deposited = stated_by(first.description) if first else {}
        corrected = {} if self._all_versions else {name: deposited.get(name, []) for name in edits}
        own = self._found.get((holding.id, HOLDING), set())
        general = own | (self._terms_in(holding, first, corrected) if first else set())
        # A file's description must have the terms that the holding's does not have.
        needed = self._terms - general or self._terms
        has_files = needed <= self._found.get((holding.id, FILES), set())
        files = list(islice(self._files(holding, described, needed), MAX_FILES + 1)) if has_files else []
        searched: Sequence[Package | None] = every if self._all_versions else current
        for package in searched or [None]:
            top = package.folder.encode() if package else b"/"
            is_current = package is None or package.aip in {one.aip for one in current}
            is_first = package is None or (first is not None and package.aip == first.aip)
            inside = [file for file in files[:MAX_FILES] if is_current and is_within(file.path, top)]
            if package and not is_first:
                in_package = self._terms_in(holding, package, corrected)
                fields, matches = (
                    stated_by(package.description),
                    (self._terms - own or self._terms) <= in_package,
                )
            else:
                fields, matches = with_edits(deposited, edits), general == self._terms
            if matches or inside:
                has_more = bool(inside and files[MAX_FILES:])
                yield SearchHit(
                    holding.id, holding.label, holding.owner, title_in(fields), package, inside, has_more
                )

    def _terms_in(self, holding: Holding, package: Package, corrected: Description) -> set[Term]:
        """Return the terms that the package has outside the values that an edit has corrected."""
        found = self._found.get((holding.id, package.aip), set())
        if not (found and any(corrected.values())):
            return found
        left = dict(package.description)
        for name, values in corrected.items():
            for field in left.keys() & fields_searched_for(name):
                left[field] = [value for value in left[field] if value not in values]
        before, after = words_by_field(package.description), words_by_field(left)
        return {term for term in found if term.is_among(after) or not term.is_among(before)}

    def _files(self, holding: Holding, described: Descriptions, terms: set[Term]) -> Iterator[FileHit]:
        seen = set()
        for paths in descriptions.paths_with(self._tx, holding.id, sorted(terms)):
            for path, fields in described.of_paths(paths).items():
                indexed = words_by_field(lower_cased(fields))
                if path not in seen and all(term.is_among(indexed) for term in terms):
                    seen.add(path)
                    yield FileHit(path, title_in(fields))
