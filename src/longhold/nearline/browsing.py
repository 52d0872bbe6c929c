"""One page of a folder, filtered and sorted as in a file manager."""

import re
from operator import attrgetter
from typing import Literal, NamedTuple

from longhold.catalog import Catalog, entries
from longhold.catalog.entries import FolderChild
from longhold.model import Entry
from longhold.util.names import as_folder, as_text, folded

Order = Literal["name", "size", "modified"]
PAGE_LENGTH = 100

_DIGITS = re.compile("[0-9]+")


class View(NamedTuple):
    part: str = ""  # Only the names that contain this text are shown.
    order: Order = "name"
    is_descending: bool = False
    page: int = 1
    at: bytes | None = None  # Show the page that has this name instead.


class FolderPage(NamedTuple):
    entries: list[Entry]
    number: int
    pages: int
    total: int


def page_of_folder(catalog: Catalog, holding_id: int, version: int, folder: bytes, view: View) -> FolderPage:
    with catalog.reading() as tx:
        found = entries.all_children(tx, holding_id, version, folder)
    if part := folded(view.part):
        found = [child for child in found if part in folded(as_text(child.name))]
    # Each sort keeps the order of the one before among equals.
    found.sort(key=_by_name, reverse=view.is_descending and view.order == "name")
    if view.order != "name":
        found.sort(key=attrgetter("size" if view.order == "size" else "mtime"), reverse=view.is_descending)
    found.sort(key=lambda child: not child.is_folder)
    pages = max(-(-len(found) // PAGE_LENGTH), 1)
    wanted = (place // PAGE_LENGTH + 1 for place, child in enumerate(found) if child.name == view.at)
    number = min(next(wanted, view.page), pages)
    paths = [as_folder(folder) + child.name for child in found[(number - 1) * PAGE_LENGTH :][:PAGE_LENGTH]]
    with catalog.reading() as tx:
        known = entries.lookup(tx, holding_id, version, paths)
    return FolderPage(
        [known.get(path) or Entry(path, "directory") for path in paths], number, pages, len(found)
    )


def _by_name(child: FolderChild) -> tuple[str, bytes]:
    """Letter case does not count, and "9" comes before "10"."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), folded(as_text(child.name))), child.name
