"""Export one version as a BagIt 1.0 bag."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from longhold.export.copier import ABOUT, INDEX, VersionCopier, digest_of, exported_name, write
from longhold.format.writer import DECLARATION, PLACEHOLDER, PLACEHOLDER_NAME
from longhold.fs.description_sheets import sheet_lines
from longhold.model import Entry
from longhold.model.descriptions import DescribedItem, Description
from longhold.nearline.archived import VersionReader

_MANIFEST = b"manifest-sha256.txt"
_SHEET = b"metadata/metadata.csv"

# Gives for a version the holding's description, and then those of its files.
DescriptionsOfVersion = Callable[[int], Iterable[DescribedItem]]


def write_bag(
    versions: Iterable[VersionReader], folder: bytes, copier: VersionCopier, described: DescriptionsOfVersion
) -> None:
    (archived,) = versions
    number = size = 0
    with open(folder + b"/" + _MANIFEST, "xb") as manifest:
        for files in copier.pages(archived, folder):
            copier.copy(archived, files, folder)
            manifest.writelines(_line(_sha256_of(file, folder + b"/" + name), name) for name, file in files)
            number, size = number + len(files), size + sum(file.size for _, file in files)
        if not number:
            write(folder + b"/" + PLACEHOLDER_NAME, [PLACEHOLDER])
            manifest.write(_line(hashlib.sha256(PLACEHOLDER).hexdigest(), PLACEHOLDER_NAME))
            number, size = 1, len(PLACEHOLDER)
    holding, subjects = archived.holding, iter(described(archived.version.number))
    fields = next(subjects).fields
    info = [
        ("Bagging-Date", time.strftime("%Y-%m-%d", time.gmtime())),
        ("Payload-Oxum", f"{size}.{number}"),
        ("External-Identifier", holding.label),
        *_description_lines(fields),
        ("Longhold-Version", archived.version.number),
        *(("Longhold-Tag", f"{name}:{value}") for name, value in holding.tags.items()),
    ]
    write(folder + b"/bagit.txt", [DECLARATION])
    write(folder + b"/bag-info.txt", (f"{key}: {value}\n".encode() for key, value in info))
    tag_files: tuple[bytes, ...] = (b"bagit.txt", b"bag-info.txt", _MANIFEST, INDEX, ABOUT)
    if first := next(subjects, None):
        rows = ((exported_name(archived, one.path), one.fields) for one in chain([first], subjects))
        write(folder + b"/" + _SHEET, (line.encode() for line in sheet_lines(rows)))
        tag_files += (_SHEET,)
    lines = [_line(digest_of(folder + b"/" + name, "sha256"), name) for name in tag_files]
    write(folder + b"/tag" + _MANIFEST, lines)


def _sha256_of(file: Entry, written: bytes) -> str:
    return file.known_sha256.hex() if file.known_sha256 else digest_of(written, "sha256")


def _description_lines(fields: Description) -> Iterator[tuple[str, str]]:
    """A line that begins with spaces continues the value of the line before it."""
    for name, values in fields.items():
        label = "External-Description" if name == "description" else name[0].upper() + name[1:]
        yield from ((label, "\n  ".join(filter(None, value.split("\n")))) for value in values)


def _line(digest: str, name: bytes) -> bytes:
    return b"%s  %s\n" % (digest.encode(), name)
