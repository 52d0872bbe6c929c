"""Explain a missing path by finding one that differs only in letter case or Unicode normalisation."""

import os
import unicodedata
from contextlib import suppress

from longhold.fs.cursor import Cursor
from longhold.util.names import as_bytes, as_folder, as_text, show
from longhold.util.spill import Spill


class Lookalikes:
    """Each folder is listed only once, however many of its paths are missing."""

    def __init__(self, cursor: Cursor, listings: Spill) -> None:
        self._cursor = cursor
        self._listings = listings

    def explain(self, missing: bytes) -> str | None:
        """Return a reason that names the similar path, or None if there is none."""
        found = b""
        for name in missing.split(b"/")[1:]:
            if not (actual := name if self._exists(found + b"/" + name) else self._similar(found, name)):
                return None
            found += b"/" + actual
        if found == missing:
            return None
        if _normalised(found) == _normalised(missing):
            return (
                f"this path does not exist, but {show(found)} does. The two look the same and differ only in "
                "Unicode normalisation, which is how accents are encoded. Copy the name from a folder listing"
            )
        has_one_form = as_text(found).casefold() == as_text(missing).casefold()
        difference = "letter case" if has_one_form else "letter case and Unicode normalisation"
        return f"this path does not exist, but {show(found)} does. The two differ only in {difference}"

    def _exists(self, path: bytes) -> bool:
        with suppress(OSError):
            self._cursor.lstat(path)
            return True
        return False

    def _similar(self, folder: bytes, name: bytes) -> bytes | None:
        prefix = as_folder(folder)
        if not self._listings.get(prefix):
            self._listings.add(prefix, b"listed")
            with suppress(OSError):
                descriptor = self._cursor.open_directory(folder or b"/")
                try:
                    with os.scandir(descriptor) as listing:
                        names = (os.fsencode(item.name) for item in listing)
                        self._listings.update((prefix + _folded(actual), actual) for actual in names)
                finally:
                    os.close(descriptor)
        return self._listings.get(prefix + _folded(name))


def _normalised(name: bytes) -> str:
    return unicodedata.normalize("NFD", as_text(name))


def _folded(name: bytes) -> bytes:
    return as_bytes(unicodedata.normalize("NFD", _normalised(name).casefold()))
