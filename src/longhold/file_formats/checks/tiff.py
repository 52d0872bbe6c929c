"""Check that every page of a TIFF image lies within the file, and decode the compressed pages."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from PIL import TiffImagePlugin, features
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Page

from longhold.file_formats.checks import Broken, Unsupported, require_memory
from longhold.file_formats.checks.deflate import check_stream
from longhold.file_formats.checks.pillow import PILLOW, errors_as_damage

TOOLS = [PILLOW, f"libtiff {features.version('libtiff')}"]

_UNCOMPRESSED = 1
_JPEG = 7
_DEFLATE = {8, 32946}
_DECODABLE = {2, 3, 4, 5, _JPEG, 32773}  # CCITT, LZW, JPEG and PackBits.
_JPEG_COLOURS = {0, 1, 2, 5, 6}  # Grey, RGB, CMYK and YCbCr.


def check(file: BinaryIO) -> None:
    size = os.fstat(file.fileno()).st_size
    number, to_decode = 0, []
    with errors_as_damage():
        for number, page in enumerate(_pages(file), 1):
            _check_extent(page, number, size)
            compression = page.get(Tag.Compression, _UNCOMPRESSED)
            # Deflate has its own checksum, and any bytes are valid uncompressed pixels.
            if compression in _DEFLATE:
                for offset, length in zip(*_parts(page), strict=True):
                    file.seek(offset)
                    check_stream(file, length, f"page {number}")
            elif compression != _UNCOMPRESSED:
                to_decode.append(number)
        if not number:
            raise Broken("no page")
    if to_decode:
        _decode(file, to_decode)


def _pages(file: BinaryIO) -> Iterator[Page]:
    header = file.read(16)
    if header.startswith(b"MM\0+"):  # Pillow recognises only the little-endian form of BigTIFF.
        page = Page(b"II+\0" + header[4:], prefix=b"MM")
    else:
        page = Page(header if header.startswith(b"II+\0") else header[:8])
    seen = set()
    while page.next:
        if page.next in seen:
            raise Broken("a list of pages that runs in a circle")
        seen.add(page.next)
        file.seek(page.next)
        with warnings.catch_warnings(record=True) as complaints:  # Pillow only warns of a missing part.
            warnings.simplefilter("always")
            page.load(file)
        if complaints:
            raise Broken(f"that the tags of page {len(seen)} reach past the end of the file")
        yield page


def _parts(page: Page) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the offsets and lengths of the page's strips or tiles."""
    if Tag.TileOffsets in page:
        return page[Tag.TileOffsets], page.get(Tag.TileByteCounts, ())
    return page.get(Tag.StripOffsets, ()), page.get(Tag.StripByteCounts, ())


def _check_extent(page: Page, number: int, size: int) -> None:
    offsets, lengths = _parts(page)
    if not offsets and (Tag.JpegIFOffset in page or Tag.SubIFDs in page):
        raise Unsupported(f"that page {number} keeps its image in another place, as raw camera files do")
    if not offsets or Tag.ImageWidth not in page or Tag.ImageLength not in page:
        raise Broken(f"no image on page {number}")
    if len(lengths) != len(offsets):
        raise Unsupported(f"that page {number} does not state the length of its data")
    if (end := max(map(sum, zip(offsets, lengths, strict=True)))) > size:
        raise Broken(f"that page {number} ends at byte {end:,}, but the file has only {size:,} bytes")


def _decode(file: BinaryIO, numbers: list[int]) -> None:
    file.seek(0)
    with _errors_as_unsupported():
        image = TiffImagePlugin.TiffImageFile(file)
    for number in numbers:
        with _errors_as_unsupported():
            image.seek(number - 1)
        page = image.tag_v2
        compression, lengths = page[Tag.Compression], _parts(page)[1]
        if compression not in _DECODABLE:
            raise Unsupported(f"compression number {compression}")
        if not all(lengths):
            raise Unsupported("that empty tiles are left out")
        if compression == _JPEG and page.get(Tag.PhotometricInterpretation) not in _JPEG_COLOURS:
            raise Unsupported("JPEG compression with a rare colour space")
        try:
            image.load()
        except OSError as error:
            # libtiff may need a whole page of 16-bit pixels at once, beside Pillow's own copy.
            require_memory(image.width * image.height * 8 + max(lengths))
            raise Broken(f"that page {number} cannot be decoded") from error


@contextmanager
def _errors_as_unsupported() -> Iterator[None]:
    try:
        yield
    except (SyntaxError, KeyError, ValueError, OSError) as error:
        raise Unsupported("a type of pixel or of compression that Pillow does not read") from error
