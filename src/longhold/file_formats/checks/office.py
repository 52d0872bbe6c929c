"""Check an OOXML, OpenDocument or EPUB file: the checksums of its zip file, its XML, and its main parts."""

import platform
import zlib
from collections.abc import Iterable
from posixpath import normpath
from typing import BinaryIO
from urllib.parse import unquote
from zipfile import BadZipFile, ZipFile, ZipInfo

from longhold.file_formats.checks import Broken, Encrypted, Unsupported, xml

TOOLS = [f"zipfile of Python {platform.python_version()}", *xml.TOOLS]

_OLE2 = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_ENCRYPTED_PACKAGE = "EncryptedPackage".encode("utf-16-le")
_ODF_MANIFEST = "META-INF/manifest.xml"
_EPUB_CONTAINER = "META-INF/container.xml"
_CHUNK_SIZE = 2**20


def check(file: BinaryIO) -> None:
    if file.read(len(_OLE2)) == _OLE2:
        _explain_ole2(file)
    try:
        with ZipFile(file) as package:
            _check_package(package)
    except NotImplementedError as error:
        raise Unsupported(str(error)) from error
    except (BadZipFile, zlib.error, EOFError, OSError, UnicodeDecodeError) as error:
        raise Broken(str(error) or "that a part ends too early") from error


def _explain_ole2(file: BinaryIO) -> None:
    """Microsoft Office wraps an encrypted document in an OLE2 file, which names the stream that holds it."""
    file.seek(0)
    while chunk := file.read(_CHUNK_SIZE):  # No name crosses a sector's border, or therefore a chunk's.
        if _ENCRYPTED_PACKAGE in chunk:
            raise Encrypted
    raise Unsupported("an OLE2 file")


def _check_package(package: ZipFile) -> None:
    if any(part.flag_bits & 1 for part in package.infolist()):
        raise Encrypted
    names = set(package.namelist())
    xml_endings: tuple[str, ...]
    if _EPUB_CONTAINER in names:
        # A book's other parts may be encrypted, and readers accept chapters that are not well-formed.
        main, xml_endings = _values(package, _EPUB_CONTAINER, "rootfile", "full-path"), (".opf",)
    elif _ODF_MANIFEST in names:
        listed = _values(package, _ODF_MANIFEST, "file-entry", "full-path")
        main, xml_endings = [name for name in listed if name in ("content.xml", "styles.xml")], (".xml",)
    elif {"[Content_Types].xml", "_rels/.rels"} <= names:
        main = _values(package, "_rels/.rels", "Relationship", "Target", "/officeDocument")
        xml_endings = (".xml", ".rels")
    else:
        raise Broken("a zip file without the list of parts that an office file or e-book has")
    _require(main, names)
    for part in package.infolist():
        # LibreOffice writes empty XML files for settings that are not used.
        is_xml = part.filename.endswith(xml_endings) and (part.file_size > 0 or part.filename in main)
        _read(package, part, is_xml and not part.filename.startswith("__MACOSX/"))


def _values(package: ZipFile, part: str, element: str, attribute: str, type_ending: str = "") -> list[str]:
    """Return an attribute's values from the part that lists the other parts."""
    values = []

    def collect(name: str, attributes: dict[str, str]) -> None:
        if name == "encryption-data":
            raise Encrypted
        if name == element and attributes.get("Type", "").endswith(type_ending):
            values.append(attributes.get(attribute, ""))

    _read(package, package.getinfo(part), True, collect)
    return values


def _require(wanted: Iterable[str], names: set[str]) -> None:
    present = {unquote(name).casefold() for name in names}
    for name in wanted:
        if normpath(unquote(name)).lstrip("/").casefold() not in present:
            raise Broken(f"that the main part {name} is missing")


def _read(package: ZipFile, part: ZipInfo, is_xml: bool, on_element: xml.OnElement | None = None) -> None:
    """Read a part to its end, where zipfile compares the checksum."""
    with package.open(part) as stream:
        if is_xml:
            try:
                xml.check(stream, on_element)
            except Broken as error:
                raise Broken(f"in the part {part.filename} {error}") from error
        while stream.read(_CHUNK_SIZE):
            pass
