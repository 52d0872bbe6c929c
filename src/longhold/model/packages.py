"""Deposited packages, their tickets, and the file types and schemas that they are checked against."""

from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import Struct

from longhold.model.field_docs import about
from longhold.model.jobs import (
    Job,
)

Scan = Literal["clean", "infected", "not-scanned"]

PACKAGE_FOLDER = "/package"


class Event(Struct, frozen=True):
    """A PREMIS event: a step that a package went through, or a later check, repair or deletion."""

    type: str
    time: datetime
    outcome: str
    detail: str


class Package(Struct, frozen=True):
    """What one accepted package added to an asset: a new AIP, or new metadata for one."""

    version: int
    aip: Annotated[
        int,
        about(
            "The number of the archived package (AIP), which is the version that added its content. "
            "For a metadata update, it is the package that was updated."
        ),
    ]
    profile: str
    file_name: str  # Percent-encoded as in a pack's index. So is the wrapper.
    wrapper: str  # The folders around the package in its container, or nothing.
    sha256: Annotated[str | None, about("The checksum of the package's file. A folder has none.")]
    scan: Scan
    description: Annotated[dict[str, list[str]], about("The package's own descriptive metadata, by field.")]
    events: list[Event]
    folder: Annotated[
        str, about("The folder of the holding that has the package's files. Each accrual has its own.")
    ] = PACKAGE_FOLDER
    adds_to: Annotated[
        int | None, about("For an accrual, the number of the first package that it is kept together with.")
    ] = None

    @property
    def first_aip(self) -> int:
        return self.adds_to or self.aip


class Ticket(Struct, frozen=True):
    """A job that ingests or checks one package, with what is known of the package so far."""

    job: Job
    file_name: bytes
    identifier: str | None
    previous: Annotated[int | None, about("The earlier ticket for this package, whose worker died.")]
    next: Annotated[int | None, about("The ticket that took over from this one.")]
    profile: str | None
    sha256: str | None
    scan: Scan
    schemas: list[str]
    outcome: Literal["stored", "updated", "duplicate"] | None
    aip: int | None


class FileType(NamedTuple):
    id: str
    description: str


class XmlSchema(NamedTuple):
    name: str
    namespace: str
    body: bytes
