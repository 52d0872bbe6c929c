"""Read and write sheets of descriptions, such as Archivematica's metadata.csv."""

import csv
import io
import json
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from typing import NamedTuple

from msgspec import msgpack

from longhold.errors import LongholdError, TooLarge, UsageError
from longhold.model.descriptions import ELEMENTS, FIELDS, Description, field_named, tidied, unknown_field
from longhold.util.names import as_bytes, as_text, show, unshow
from longhold.util.spill import Spill

MAX_SIZE = 64 * 2**20
WHOLE = "."  # The file name of the row that describes the whole holding or package.

_MAX_ROWS_ABOVE_HEADER = 100
_FILE_HEADINGS = ("filename", "file", "path", "parts")
_LABEL_HEADINGS = ("label", "holding")
_SPREADSHEET_FILES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
# A spreadsheet would run a cell that begins like this, unless an apostrophe is put before it.
_FORMULA = re.compile("'*[=+@-]")


class SheetRow(NamedTuple):
    number: int  # As a spreadsheet counts its rows.
    label: str
    filename: str
    fields: Description
    problem: str | None = None  # Why the row cannot be used.


class Sheet:
    """Raises `UsageError` if the file as a whole cannot be read."""

    def __init__(self, content: bytes) -> None:
        self._text = _decoded(content)
        self._header_row, self._delimiter, headings = self._find_header()
        self._keys = keys = list(map(_key, headings))
        self._file = next((keys.index(name) for name in _FILE_HEADINGS if name in keys), None)
        self._label = next((keys.index(name) for name in _LABEL_HEADINGS if name in keys), None)
        self._fields = list(map(field_named, headings))
        self.has_labels = self._label is not None
        self.other_columns = [
            heading
            for place, heading in enumerate(headings)
            if heading and not self._fields[place] and place not in (self._file, self._label)
        ]

    def _records(self, delimiter: str, strict: bool) -> Iterator[list[str]]:
        reader = csv.reader(
            io.StringIO(self._text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict
        )
        return ([cell.strip() for cell in cells] for cells in reader)

    def _find_header(self) -> tuple[int, str, list[str]]:
        found, nearest = [], list[str]()
        for delimiter in ",;\t":
            with suppress(csv.Error):
                for number, cells in enumerate(
                    islice(self._records(delimiter, False), _MAX_ROWS_ABOVE_HEADER), 1
                ):
                    if any(_key(cell) in (*_FILE_HEADINGS, *_LABEL_HEADINGS) for cell in cells):
                        nearest = nearest or cells
                        if any(map(field_named, cells)):
                            found.append((number, delimiter, cells))
                            break
        if found:
            return min(found)
        if misspelt := [cell for cell in nearest if is_meant_as_field(cell)]:
            raise unknown_field(misspelt[0])
        raise UsageError(
            "the sheet has no header row with a column 'filename' and a Dublin Core column such as 'dc.title'"
        )

    def rows(self) -> Iterator[SheetRow]:
        """Yield the rows that have a value. An empty cell says nothing about its field."""
        number = 0
        try:
            for number, cells in enumerate(self._records(self._delimiter, True), 1):
                if number > self._header_row and any(cells) and list(map(_key, cells)) != self._keys:
                    row = self._row(number, list(map(_unescaped, cells)))
                    if row.fields or row.problem:
                        yield row
        except csv.Error as error:
            raise UsageError(
                f"row {number + 1} of the sheet cannot be read ({error})",
                "Look for a quotation mark that is not closed, or save the sheet again from a spreadsheet.",
            ) from None

    def _row(self, number: int, cells: list[str]) -> SheetRow:
        by_place = dict(enumerate(cells))
        label, filename = (
            by_place.get(place, "") if place is not None else "" for place in (self._label, self._file)
        )
        given: Description = {}
        for key, name, cell in zip_longest(self._keys, self._fields, cells):
            if cell and not key:
                why = (
                    "it has a value in a column without a heading. A value may contain the separator, and "
                    "need quotation marks"
                )
                return SheetRow(number, label, filename, {}, why)
            if cell and name:
                given.setdefault(name, []).append(cell)
        try:
            return SheetRow(number, label, filename, tidied(given))
        except LongholdError as error:
            return SheetRow(number, label, filename, {}, str(error))


def _decoded(content: bytes) -> str:
    if len(content) > MAX_SIZE:
        raise TooLarge(
            "the sheet is larger than 64 MiB, which is the limit", "Divide it into several sheets."
        )
    hint = "In the spreadsheet, save it with the file type 'CSV UTF-8'."
    if content.startswith(_SPREADSHEET_FILES):
        raise UsageError("the sheet is a workbook of a spreadsheet program, and not a CSV file", hint)
    try:
        return content.decode(json.detect_encoding(content))  # It knows the byte order marks.
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"line {line} of the sheet is not in the encoding UTF-8", hint) from None


def _key(heading: str) -> str:
    return "".join(filter(str.isalnum, heading[:100])).lower()


def is_meant_as_field(heading: str) -> bool:
    return re.match(r"(?i)dc(terms)?[.:]", heading) is not None


def _unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def meant_paths(filename: str, folders: Sequence[bytes]) -> list[bytes]:
    """Return the paths that a row's file name may mean, the likeliest first.

    Each folder is empty or ends in a slash. Archivematica keeps the files in objects/, so its sheets have
    that prefix whether or not the depositor made such a folder.
    """
    written = dict.fromkeys([filename, filename.replace("\\", "/"), as_text(unshow(as_bytes(filename)))])
    forms = dict.fromkeys(
        posixpath.normpath(form)
        for name in written
        for form in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    )
    names = [
        *forms,
        *(f"objects/{form}" for form in forms),
        *(form.removeprefix("objects/") for form in forms),
    ]
    return list(dict.fromkeys(posixpath.join(folder, as_bytes(name)) for name in names for folder in folders))


def is_whole(filename: str) -> bool:
    return bool(filename) and posixpath.normpath(filename.replace("\\", "/")) in (WHOLE, "/", "objects")


def sheet_lines(rows: Iterable[tuple[bytes, Description]]) -> Iterator[str]:
    """Yield a sheet with a row for each file name. A field with several values gets several columns."""
    widths = Counter(title=1)
    with Spill() as kept:  # The header depends on all rows.
        for number, (path, fields) in enumerate(rows):
            widths |= Counter({name: len(values) for name, values in fields.items()})
            kept.add(number.to_bytes(8), msgpack.encode((path, fields)))
        columns = [(name, place) for name in FIELDS for place in range(widths[name])]
        headings = (f"{'dc' if name in ELEMENTS else 'dcterms'}.{name}" for name, _ in columns)
        yield "\ufeff" + _line(["filename", *headings])  # Without the mark, Excel does not read UTF-8.
        for path, fields in (msgpack.decode(body) for _, body in kept.items()):
            values = ((fields.get(name, [])[place:] or [""])[0] for name, place in columns)
            yield _line([show(path), *values])


def _line(cells: Iterable[str]) -> str:
    csv.writer(line := io.StringIO()).writerow("'" + cell if _FORMULA.match(cell) else cell for cell in cells)
    return line.getvalue()
