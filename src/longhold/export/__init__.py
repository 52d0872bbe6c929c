"""Export a holding in a standard format that can be read without longhold."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from typing import Literal, get_args

from msgspec import Struct

from longhold.config.volumes import sync_folder
from longhold.errors import Conflict, UsageError
from longhold.export.bagit import DescriptionsOfVersion, write_bag
from longhold.export.copier import VersionCopier
from longhold.export.ocfl import write_object
from longhold.model import Finding, Tally
from longhold.nearline.archived import VersionReader
from longhold.nearline.get_target import Placement
from longhold.util.names import parent, show

Form = Literal["bagit", "ocfl"]


class Exported(Struct):
    form: Form
    target: bytes
    versions: list[int]
    tally: Tally  # Counts the files that were written.
    findings: list[Finding]


def export(
    form: Form,
    versions: Iterable[VersionReader],
    described: DescriptionsOfVersion,
    target: bytes,
    warnings: list[Finding],
    progress: Callable[[Tally], None] | None,
) -> Exported:
    """Write the versions to `target`, which appears only when it is complete."""
    if form not in get_args(Form):
        raise UsageError(f"the export format must be {' or '.join(get_args(Form))}")
    if os.path.lexists(target):
        raise Conflict(
            f"the target {show(target)} already exists",
            "An export always creates a new folder, so choose a path that does not exist "
            "yet (`--target FOLDER`).",
        )
    place, copier = Placement(parent(target), b"/", False), VersionCopier(progress)
    try:
        os.makedirs(place.directory, exist_ok=True)
        folder = tempfile.mkdtemp(b".part", b".longhold-export-", place.directory)
        try:
            if form == "bagit":
                write_bag(versions, folder, copier, described)
            else:
                write_object(versions, folder, copier)
            place.sync()
            os.rename(folder, target)
            sync_folder(place.directory)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise place.unusable(error) from error
    for finding in (findings := copier.findings() + warnings):
        copier.tally.count_finding(finding)
    return Exported(form, target, copier.versions, copier.tally, findings)
