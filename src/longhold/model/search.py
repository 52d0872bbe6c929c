"""The results of a search in descriptions, tags and the metadata of packages."""

from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from longhold.model import Package

MAX_FILES = 100


class FileHit(Struct, frozen=True):
    path: bytes
    title: str


class SearchHit(Struct, frozen=True):
    asset: Annotated[int, Meta(description="The id of the holding.")]
    identifier: Annotated[str, Meta(description="The label of the holding.")]
    owner: str
    title: str
    package: Package | None
    files: Annotated[
        list[FileHit], Meta(description="The first 100 files and folders whose own descriptions match.")
    ]
    has_more_files: bool


class SearchResult(NamedTuple):
    identifier: str
    package: Package | None  # It has the AIP's newest metadata. A holding that was put has no package.
