"""An upload of files over HTTP, which becomes one version of a holding."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct


class Upload(Struct, frozen=True):
    id: str
    owner: str
    label: str
    holding: Annotated[int | None, Meta(description="It is null if the upload makes a new holding.")]
    group: str
    folder: Annotated[bytes, Meta(description="The folder of the holding into which the files go.")]
    note: str | None
    files: Annotated[int, Meta(description="How many files must arrive before the upload can be finished.")]
    created: datetime
    job: Annotated[int | None, Meta(description="The job that archives the files, once there is one.")] = None


class UploadedFile(Struct, frozen=True):
    path: Annotated[str, Meta(description="It is relative to the upload's folder.")]
    size: int
    mtime_ms: int


class UploadState(Struct, frozen=True):
    upload: Upload
    arrived: Annotated[list[UploadedFile], Meta(description="The files that are complete.")]


class Uploads(Struct, frozen=True):
    uploads: list[Upload]
