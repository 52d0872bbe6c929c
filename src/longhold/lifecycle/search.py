"""Search the descriptions and tags of holdings, and the metadata of their packages."""

import re
from collections.abc import Iterator, Sequence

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
from longhold.util.names import lineage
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
            matcher, by_id = _Matcher(tx, terms, ids, all_versions), holdings.by_ids(tx, ids)
            found = [hit for id in ids if id in by_id for hit in matcher.hits_in(by_id[id])]
        for hit in found:
            key = hit.identifier, hit.owner, hit.package.aip if hit.package else 0
            if key[:2] != after[:2] or key[2] > after[2]:
                yield (after := key), hit
        if len(ids) < search_index.PAGE:
            return
        start = next((by_id[id].label, by_id[id].owner) for id in reversed(ids) if id in by_id)


class _Matcher:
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
        described, every = Descriptions(self._tx, holding), self._packages.get(holding.id, [])
        current = described.packages if every[1:] else every
        first = current[0] if current else None
        deposited, edits = stated_by(first.description) if first else {}, self._edits.get(holding.id, {})
        corrected = _corrected(deposited, edits)
        general = self._own_terms(holding) | (self._terms_in(holding, first, corrected) if first else set())
        files = self._matching_files(holding, described, current, self._still_needed(general))
        searched: Sequence[Package | None] = every if self._all_versions else current
        for package in searched or [None]:
            aip = package.aip if package else 0
            inside = [file for owner, file in files[:MAX_FILES] if owner == aip]
            if package is None or (first and aip == first.aip):
                fields, matches = with_edits(deposited, edits), general == self._terms
            else:
                fields, matches = self._match_other_package(holding, described, package, corrected)
            if matches and package:
                inside = [file for file in inside if file.path != package.folder.encode()]
            if matches or inside:
                has_more = bool(inside and files[MAX_FILES:])
                yield SearchHit(
                    holding.id, holding.label, holding.owner, title_in(fields), package, inside, has_more
                )

    def _own_terms(self, holding: Holding) -> set[Term]:
        return self._found.get((holding.id, HOLDING), set())

    def _still_needed(self, in_holding: set[Term]) -> set[Term]:
        """A part of a holding must have the terms that the holding lacks, or all if it lacks none."""
        return self._terms - in_holding or self._terms

    def _match_other_package(
        self, holding: Holding, described: Descriptions, package: Package, corrected: Description
    ) -> tuple[Description, bool]:
        """Return the description of an accrual or an earlier edition, and whether it has the terms."""
        fields = stated = stated_by(package.description)
        if package.adds_to and package in described.packages:
            fields = described.of(package.folder.encode())
            changed = {name: values for name, values in stated.items() if fields.get(name) != values}
            corrected = corrected | changed
        needed = self._still_needed(self._own_terms(holding))
        return fields, needed <= self._terms_in(holding, package, corrected)

    def _terms_in(self, holding: Holding, package: Package, corrected: Description) -> set[Term]:
        """Return the terms that the package has outside the values that an edit has corrected."""
        found = self._found.get((holding.id, package.aip), set())
        if self._all_versions or not (found and any(corrected.values())):
            return found
        left = dict(package.description)
        for name, values in corrected.items():
            for field in left.keys() & fields_searched_for(name):
                left[field] = [value for value in left[field] if value not in values]
        before, after = words_by_field(package.description), words_by_field(left)
        return {term for term in found if term.is_among(after) or not term.is_among(before)}

    def _matching_files(
        self, holding: Holding, described: Descriptions, current: list[Package], terms: set[Term]
    ) -> list[tuple[int, FileHit]]:
        """Return one file more than is listed, each with its AIP. A file that was put has the AIP 0."""
        found: dict[tuple[int, bytes], FileHit] = {}
        if terms <= self._found.get((holding.id, FILES), set()):
            for aip, path, fields in self._candidate_files(holding, described, current, terms):
                indexed = words_by_field(lower_cased(fields))
                if all(term.is_among(indexed) for term in terms):
                    found.setdefault((aip, path), FileHit(path, title_in(fields)))
                if len(found) > MAX_FILES:
                    break
        return [(aip, file) for (aip, _), file in found.items()]

    def _candidate_files(
        self, holding: Holding, described: Descriptions, current: list[Package], terms: set[Term]
    ) -> Iterator[tuple[int, bytes, Description]]:
        by_folder = {package.folder.encode(): package.aip for package in current}
        every_aip = {package.aip for package in self._packages.get(holding.id, [])}
        for paths in descriptions.paths_with(self._tx, holding.id, sorted(terms)):
            for path, fields in described.of_paths(paths).items():
                yield next(filter(None, map(by_folder.get, lineage(path))), 0), path, fields
            if self._all_versions:
                rows = descriptions.at_paths(self._tx, holding.id, paths)
                yield from ((row.aip, row.path, row.fields) for row in rows if row.aip in every_aip)


def _corrected(deposited: Description, edits: Description) -> Description:
    return {name: deposited.get(name, []) for name in edits}
