"""Read the descriptions in a package's metadata.csv. A sheet that has flaws never refuses the package."""

from collections.abc import Iterator
from itertools import islice

import msgspec

from longhold.deposit.findings import quoted
from longhold.deposit.inventory import Member
from longhold.deposit.profiles.base import has_folder
from longhold.deposit.sip import Sip
from longhold.errors import LongholdError
from longhold.fs.description_sheets import MAX_SIZE, Sheet, SheetRow, is_whole, meant_paths
from longhold.model.descriptions import Description, merged
from longhold.util.spill import Spill

_NAMES = (b"metadata.csv", b"Metadata.csv", b"metadata.CSV", b"Metadata.CSV", b"METADATA.CSV")
_SUBFOLDERS = (b"", b"metadata/", b"Metadata/")
_CODE = "description"


class DepositedDescriptions:
    def __init__(self, sip: Sip, is_bag: bool) -> None:
        self.of_package: Description = {}
        self.files = 0
        self._sip = sip
        self._is_bag = is_bag
        self._by_path = sip.closer.enter_context(Spill())

    def read(self) -> None:
        for top in self._tops():
            places = (top + folder + name for folder in _SUBFOLDERS for name in _NAMES)
            for file in filter(None, map(self._sip.file, places)):
                try:
                    self._read(file, top)
                except LongholdError as error:
                    why = f"the file is archived, but its descriptions are not used, because {error}"
                    self._sip.findings.warn(_CODE, file.path, why.rstrip("."))

    def items(self, folder: bytes) -> Iterator[tuple[bytes, Description]]:
        """Yield each described path as it will be in the package's folder."""
        for path, body in self._by_path.items() if self.files else ():
            yield folder + b"/" + path, _decode(body)

    def _tops(self) -> list[bytes]:
        if self._is_bag:
            return [b"", b"data/"]
        names = list(islice(self._sip.inventory.children(b""), 2))
        return (
            [b"", *names]
            if len(names) == 1 and names[0].endswith(b"/") and names[0] not in _SUBFOLDERS
            else [b""]
        )

    def _read(self, file: Member, top: bytes) -> None:
        sheet = Sheet(self._sip.read(file, 0, MAX_SIZE + 1))
        for _ in sheet.rows():  # If the file cannot be read to its end, none of it is used.
            self._sip.advance(0, 0)
        if sheet.other_columns:
            why = (
                "these columns are not Dublin Core fields, so they are not part of the description: "
                f"{quoted(', '.join(sheet.other_columns))}"
            )
            self._sip.findings.note(_CODE, file.path, why)
        folders = list(dict.fromkeys([top, *self._tops()]))
        for row in sheet.rows():
            self._sip.advance(0, 0)
            try:
                problem = row.problem or self._add(row, folders)
            except LongholdError as error:
                problem = str(error)
            if problem:
                self._sip.findings.warn(_CODE, file.path, f"row {row.number} is not used, because {problem}")

    def _add(self, row: SheetRow, folders: list[bytes]) -> str | None:
        """Return why the row names no file, or None."""
        if is_whole(row.filename):
            self.of_package = merged(self.of_package, row.fields)
            return None
        if not row.filename:
            return "it has no file name"
        sip, paths = self._sip, meant_paths(row.filename.lstrip("/"), folders)
        path = next(filter(sip.file, paths), None) or next(
            (one for one in paths if has_folder(sip, one)), None
        )
        if not path:
            return f"the package has no file or folder {quoted(row.filename)}"
        earlier = self._by_path.get(path)
        self._by_path.add(
            path, msgspec.msgpack.encode(merged(_decode(earlier), row.fields) if earlier else row.fields)
        )
        self.files += not earlier
        return None


_decode = msgspec.msgpack.Decoder(Description).decode
