"""The interface of a profile, and the helpers that profiles share."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from longhold.deposit.inventory import Member
from longhold.deposit.sip import Sip
from longhold.deposit.xml import Element, XmlReader
from longhold.util.names import is_control
from longhold.util.spill import Spill
from longhold.util.words import field_name

# The whole description goes into one record, and into every page of search results.
MAX_DESCRIPTION = 2**20
_COST_OF_A_VALUE = 16


@dataclass
class Inspection:
    """What a profile needs to validate a package, and what it finds. Findings go to `sip`."""

    sip: Sip
    xml: XmlReader
    # Adds the content of the asset's newest AIP to the inventory, which makes the package a metadata update.
    adopt_content: Callable[[str], None]
    needs_formats: bool
    identifier: str | None = None
    is_update: bool = False
    description: dict[str, list[str]] = field(default_factory=dict)
    _room: int = MAX_DESCRIPTION

    def describe(self, name: str, text: str | None) -> None:
        if text and (text := " ".join(text.split())) and self._room > 0:
            kept = text[: self._room]
            if not kept.isprintable():
                kept = "".join("\ufffd" if is_control(char) else char for char in kept)
            self.description.setdefault(field_name(name) or "text", []).append(kept)
            self._room -= len(text) + _COST_OF_A_VALUE
            if self._room <= 0:
                self.sip.findings.note(
                    "not-indexed",
                    None,
                    "the package has more than 1 MiB of descriptive metadata, and only the first 1 MiB can "
                    "be searched",
                )

    def describe_tree(self, top: Element) -> None:
        """Add each element's text to the description, under the element's name."""
        for element in top.iter("{*}*"):
            texts = (element.text, *(child.tail for child in element))
            self.describe(str(element.tag).rpartition("}")[2], " ".join(filter(None, texts)))

    def unlisted(self, manifest: bytes | None = None) -> Iterator[Member]:
        """Yield the files that `manifest`, or any manifest, does not list.

        Unlisted litter is dropped first.
        """
        sip = self.sip
        with Spill() as litter:
            litter.update((file.path, b"") for file in sip.inventory.unlisted() if _is_own_litter(sip, file))
            for path, _ in litter.items():
                sip.leave_out(path)
        return sip.inventory.unlisted(manifest)


def _is_own_litter(sip: Sip, file: Member) -> bool:
    return file.source != "aip" and sip.is_litter(file)


class Profile(Protocol):
    name: str
    title: str  # As it stands in a sentence, such as "a BagIt bag".
    keeps_wrapper: bool  # Whether a DIP keeps the SIP's wrapper folder.
    # Whether the package's own identifier is binding, so that a different --id is an error.
    has_own_identifier: bool

    def recognises(self, sip: Sip, root: bytes) -> bool:
        """Return whether the folder `root` looks like such a package, even a broken one."""

    def inspect(self, inspection: Inspection) -> None:
        """Check the structure, files and sizes, and record the checksums. May raise `PackageError`."""

    def is_content(self, path: bytes) -> bool:
        """Return whether the path is content, as opposed to metadata."""


def has_folder(sip: Sip, path: bytes) -> bool:
    member = sip.inventory.get(path)
    return member.is_directory if member else next(sip.inventory.children(path + b"/"), None) is not None


def is_number(text: str | None, number: int) -> bool:
    return re.fullmatch(rf"\s*\+?0*{number}\s*", text or "") is not None
