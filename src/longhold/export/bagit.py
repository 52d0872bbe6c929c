"""Export one version as a BagIt 1.0 bag."""

import hashlib
import time
from collections.abc import Iterable

from longhold.export.copier import ABOUT, INDEX, VersionCopier, digest_of, write
from longhold.format.writer import DECLARATION, PLACEHOLDER, PLACEHOLDER_NAME
from longhold.nearline.archived import VersionReader

_MANIFEST = b"manifest-sha256.txt"


def write_bag(versions: Iterable[VersionReader], folder: bytes, copier: VersionCopier) -> None:
    (archived,) = versions
    number = size = 0
    with open(folder + b"/" + _MANIFEST, "xb") as manifest:
        for files in copier.pages(archived, folder):
            copier.copy(archived, files, folder)
            manifest.writelines(_line((file.sha256 or b"").hex(), name) for name, file in files)
            number, size = number + len(files), size + sum(file.size for _, file in files)
        if not number:
            write(folder + b"/" + PLACEHOLDER_NAME, [PLACEHOLDER])
            manifest.write(_line(hashlib.sha256(PLACEHOLDER).hexdigest(), PLACEHOLDER_NAME))
            number, size = 1, len(PLACEHOLDER)
    holding = archived.holding
    info = [
        ("Bagging-Date", time.strftime("%Y-%m-%d", time.gmtime())),
        ("Payload-Oxum", f"{size}.{number}"),
        ("External-Identifier", holding.label),
        ("Longhold-Version", archived.version.number),
        *(("Longhold-Tag", f"{name}:{value}") for name, value in holding.tags.items()),
    ]
    write(folder + b"/bagit.txt", [DECLARATION])
    write(folder + b"/bag-info.txt", (f"{key}: {value}\n".encode() for key, value in info))
    tag_files = (b"bagit.txt", b"bag-info.txt", _MANIFEST, INDEX, ABOUT)
    lines = [_line(digest_of(folder + b"/" + name, "sha256"), name) for name in tag_files]
    write(folder + b"/tag" + _MANIFEST, lines)


def _line(digest: str, name: bytes) -> bytes:
    return b"%s  %s\n" % (digest.encode(), name)
