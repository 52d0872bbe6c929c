"""The calls of the Python API that show, edit and search descriptions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import cast

from msgspec.structs import replace

from longhold.archive.holding_calls import HoldingCalls
from longhold.errors import NotFound, RecordNotStored, UsageError
from longhold.fs.description_sheets import (
    MAX_SIZE,
    WHOLE,
    Sheet,
    SheetRow,
    is_meant_as_field,
    is_whole,
    sheet_lines,
)
from longhold.fs.reading import reason
from longhold.model import Finding, Holding
from longhold.model.descriptions import DescribedItem, DescriptionsEdited, tidied, unknown_field
from longhold.model.search import SearchHit, SearchResult
from longhold.nearline import arguments
from longhold.nearline.arguments import AnyPath
from longhold.nearline.working_folder import with_local_paths
from longhold.service import descriptions
from longhold.util.names import as_bytes, as_folder, as_text, is_text, show, split


class DescriptionCalls(HoldingCalls):
    def description(self, label: str, path: AnyPath | None = None) -> DescribedItem:
        """Return the Dublin Core of a holding, or of one of its files or folders."""
        request = descriptions.GetDescription(self.holding(label).id, self._described_path(label, path))
        return self.call(descriptions.get_description, request)

    def descriptions(self, label: str, *, version: int | None = None) -> Iterator[DescribedItem]:
        """Yield the holding's own description, and then those of its files and folders."""
        holding_id = self.holding(label).id
        yield self.call(descriptions.get_description, descriptions.GetDescription(holding_id, b"", version))
        yield from self.call(
            descriptions.list_descriptions, descriptions.ListDescriptions(holding_id, version)
        )

    def describe(
        self, label: str, fields: Mapping[str, str | Sequence[str]], *, path: AnyPath | None = None
    ) -> DescribedItem:
        """Set these fields, and leave the others as they are. An empty value removes a field."""
        request = descriptions.Describe(
            self.holding(label).id, tidied(fields), self._described_path(label, path)
        )
        return self.call(descriptions.describe, request)

    def _described_path(self, label: str, path: AnyPath | None) -> bytes:
        return b"" if path is None else with_local_paths(self.archived(label), arguments.encoded(path))[0]

    def describe_from(self, sheet: AnyPath, label: str | None = None) -> DescriptionsEdited:
        """Set the fields that a CSV file gives. Without `label`, each row must name its holding."""
        read = _read_sheet(next(arguments.encoded(sheet)))
        given, find = None if label is None else self.holding(label), cache(self._holding_or_none)
        findings, edits = _unused_columns(read), []
        for row in read.rows():
            try:
                if row.problem:
                    raise UsageError(row.problem)
                holding, filename = _subject_of(row, read.has_labels, given, find)
                edits.append(descriptions.Edit(holding.id, row.fields, as_bytes(filename), row.number))
            except (UsageError, NotFound) as error:
                reason = f"row {row.number} is not used, because {error}"
                findings.append(Finding("skipped", "description", None, reason))
        if not edits:
            return DescriptionsEdited(0, 0, findings)
        try:
            result = self.call(descriptions.describe_many, descriptions.DescribeMany(edits))
        except RecordNotStored as unstored:
            cast(DescriptionsEdited, unstored.result).findings[:0] = findings
            raise
        return replace(result, findings=findings + result.findings)

    def _holding_or_none(self, label: str) -> Holding | None:
        try:
            return self.holding(label) if is_text(label) else None
        except NotFound:
            return None

    def description_sheet(self, label: str) -> Iterator[str]:
        """Return the lines of a CSV file with all the holding's descriptions, which `describe_from` reads."""
        base = as_folder(self.holding(label).newest.base)
        return sheet_lines((_name_in_sheet(one.path, base), one.fields) for one in self.descriptions(label))

    def search_hits(self, query: str, *, all_versions: bool = False) -> Iterator[SearchHit]:
        """Find the holdings and packages that have all the words, each with its matching files."""
        return iter(self.call(descriptions.search, descriptions.Search(query, all_versions)))

    def search(self, query: str, *, all_versions: bool = False) -> Iterator[SearchResult]:
        """Like `search_hits`, but yield only pairs of a label and a package."""
        hits = self.search_hits(query, all_versions=all_versions)
        return (SearchResult(hit.identifier, hit.package) for hit in hits)


def _name_in_sheet(path: bytes, base: bytes) -> bytes:
    """A folder named "objects" gets its full path, because that name alone means the holding."""
    if not path:
        return WHOLE.encode()
    name = path.removeprefix(base)
    return path if is_whole(as_text(name)) else name


def _read_sheet(path: bytes) -> Sheet:
    try:
        with open(path, "rb") as file:
            return Sheet(file.read(MAX_SIZE + 1))
    except OSError as error:
        raise NotFound(f"the sheet {show(path)} cannot be read: {reason(error)}") from error


def _unused_columns(sheet: Sheet) -> list[Finding]:
    if misspelt := list(filter(is_meant_as_field, sheet.other_columns)):
        raise unknown_field(misspelt[0])
    why = (
        "these columns are not Dublin Core fields, so they are not used: "
        f"{show(', '.join(sheet.other_columns))}"
    )
    return [Finding("note", "description", None, why)] * bool(sheet.other_columns)


def _subject_of(
    row: SheetRow, has_labels: bool, given: Holding | None, find: Callable[[str], Holding | None]
) -> tuple[Holding, str]:
    """Return the holding that a row is about, and the file name within it."""
    if has_labels and (row.label or not given):
        if given and row.label != given.label:
            raise UsageError(f"it is about the holding '{show(row.label)}', and not '{given.label}'")
        if not (holding := given or find(row.label)):
            raise NotFound(f"there is no holding '{show(row.label)}'" if row.label else "it has no label")
        return holding, row.filename
    if not row.filename:
        raise UsageError("it has no file name")
    if given:
        return given, row.filename
    # A folder that was put is named like its holding, unless the user chose another label.
    first, _, rest = row.filename.replace("\\", "/").partition("/")
    if holding := find(row.filename):
        return holding, WHOLE
    if holding := find(first):
        if holding.door == "nearline" and split(holding.newest.source)[1] == as_bytes(first):
            return holding, row.filename
        return holding, rest
    raise NotFound(
        f"'{show(row.filename[:300])}' does not begin with the label of a holding",
        "Name the holding (`longhold describe LABEL --from SHEET`), or add a column 'label'.",
    )
