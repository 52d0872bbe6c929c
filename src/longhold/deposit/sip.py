"""A package that is being checked. All members share one spool file, so their names never reach a disk."""

import io
import os
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from longhold.deposit.findings import Findings, PackageError
from longhold.deposit.inventory import Inventory, Member
from longhold.errors import LongholdError
from longhold.fs.reading import CHUNK_SIZE
from longhold.model.deposits import DepositOptions
from longhold.util.names import as_bytes, as_text, show

Advance = Callable[[int, int], None]

FINDER_FOLDER = b"__MACOSX"
_LITTER = {b".DS_Store", b"Thumbs.db", b"desktop.ini"}
_APPLE_DOUBLE = b"\x00\x05\x16\x07"


if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class Sip:
    def __init__(
        self, folder: Path, findings: Findings, advance: Advance, closer: ExitStack, options: DepositOptions
    ) -> None:
        """`closer` collects everything that must be closed when the work on the package ends."""
        self.folder = folder
        self.findings = findings
        self.advance = advance
        self.closer = closer
        self.options = options
        self.inventory = closer.enter_context(closing(Inventory(folder / "inventory")))
        self.spool = closer.enter_context((folder / "spool").open("w+b", CHUNK_SIZE))
        self.descriptors = {"spool": self.spool.fileno()}
        self.wrapper = b""  # The path of the folders around the package's root.
        # Set while the names from a zip file are in an assumed encoding, which only a manifest can confirm.
        self.doubt_about_names: PackageError | None = None
        self.tolerated_mismatches = 0  # Listed checksums that are wrong, but do not refuse the package.

    def file(self, path: bytes) -> Member | None:
        member = self.inventory.get(path)
        return None if member is None or member.is_directory else member

    def find(self, *spellings: bytes) -> Member | None:
        """Return the file with the first spelling that exists, or the only one in another Unicode form."""
        for path in spellings:
            if member := self.file(path):
                return member
        forms = {
            as_bytes(unicodedata.normalize(form, as_text(path)))
            for path in spellings
            for form in ("NFC", "NFD")
        }
        found = list(filter(None, map(self.file, forms.difference(spellings))))
        if len(found) != 1:
            self.refuse_if_doubtful(*spellings)
            return None
        self.findings.note(
            "normalised",
            found[0].path,
            "the package lists the file under a name that looks the same but is stored differently "
            "(another Unicode normalisation form). The two names are treated as the same file",
        )
        return found[0]

    def refuse_if_doubtful(self, *paths: bytes) -> None:
        """Refuse the package if one of these unconfirmed paths depends on the assumed encoding."""
        if self.doubt_about_names and not all(map(bytes.isascii, paths)):
            self.findings.fail(*self.doubt_about_names.args)
            self.findings.refuse_if_failed()

    def why_missing(self, path: bytes) -> str:
        """Return a sentence to append to the finding about a missing file, if a similar name explains it."""
        if similar := self.inventory.named_like(path):
            return f". The file {show(similar.path)} has the same name except for upper and lower case"
        return ""

    def read(self, member: Member, start: int, size: int) -> bytes:
        size = max(0, min(size, member.size - start))
        data = os.pread(self.descriptors[member.source], size, member.position + start)
        if len(data) != size:
            raise changed()
        return data

    def chunks(self, member: Member) -> Iterator[bytes]:
        self.advance(1, 0)
        for start in range(0, member.size, CHUNK_SIZE):
            chunk = self.read(member, start, CHUNK_SIZE)
            self.advance(0, len(chunk))
            yield chunk

    def open(self, member: Member, start: int = 0) -> io.BufferedReader:
        return io.BufferedReader(MemberFile(self, member, start), 2**16)

    def is_litter(self, member: Member) -> bool:
        """Return whether the file is litter: one that Finder or Explorer adds to folders by itself."""
        name = member.path.rpartition(b"/")[2]
        return name in _LITTER or (name.startswith(b"._") and self.read(member, 0, 4) == _APPLE_DOUBLE)

    def leave_out(self, path: bytes) -> None:
        if self.inventory.remove(path):
            self.findings.note(
                "litter",
                path,
                "this item is not archived, because macOS or Windows added it automatically and the "
                "package does not list it",
            )


def has_litter_name(path: bytes) -> bool:
    name = path.rpartition(b"/")[2]
    return name in _LITTER or name.startswith(b"._")


def changed() -> LongholdError:
    return LongholdError(
        "the package changed while longhold was reading it",
        "Wait until the package is completely written, and then deposit it again.",
    )


class MemberFile(io.RawIOBase):
    def __init__(self, sip: Sip, member: Member, start: int = 0) -> None:
        self._sip = sip
        self._member = member
        self._position = start

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._member.size)[whence] + offset)
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        self._sip.advance(0, 0)
        view = memoryview(buffer)
        data = self._sip.read(self._member, self._position, len(view))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)
