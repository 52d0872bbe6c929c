"""Check that every page of a TIFF image lies within the file, and decode the compressed pages."""

import os
import warnings
from collections.abc import Iterator
from typing import BinaryIO

from PIL import TiffImagePlugin, features
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Page

from longhold.formats.checks import Broken, Unsupported, require_memory
from longhold.formats.checks.pillow import PILLOW, errors_as_damage

TOOLS = [PILLOW, f"libtiff {features.version('libtiff')}"]

_UNCOMPRESSED = 1
_DECODABLE = {2, 3, 4, 5, 7, 8, 32773, 32946}  # CCITT, LZW, JPEG, Deflate and PackBits.


def check(file: BinaryIO) -> None:
    size = os.fstat(file.fileno()).st_size
    compressions = set()
    with errors_as_damage():
        for number, page in enumerate(_pages(file), 1):
            _check_extent(page, number, size)
            compressions.add(page.get(Tag.Compression, _UNCOMPRESSED))
        if not compressions:
            raise Broken("no page")
        # Any bytes are valid uncompressed pixels, so those need no decoder, whatever their type or number.
        if compressions != {_UNCOMPRESSED}:
            _decode(file)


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
    if Tag.JpegIFOffset in page and not offsets:
        raise Unsupported("the old form of JPEG compression")
    if not offsets or Tag.ImageWidth not in page or Tag.ImageLength not in page:
        raise Broken(f"no image on page {number}")
    if len(lengths) != len(offsets):
        raise Unsupported(f"that page {number} does not state the length of its data")
    if (end := max(map(sum, zip(offsets, lengths, strict=True)))) > size:
        raise Broken(f"that page {number} ends at byte {end:,}, but the file has only {size:,} bytes")


def _decode(file: BinaryIO) -> None:
    file.seek(0)
    try:
        image = TiffImagePlugin.TiffImageFile(file)
        pages = image.n_frames
    except (SyntaxError, KeyError, ValueError, OSError) as error:
        raise Unsupported("a type of pixel or of compression that Pillow does not read") from error
    for number in range(pages):
        image.seek(number)
        page = image.tag_v2
        compression, lengths = page.get(Tag.Compression, _UNCOMPRESSED), _parts(page)[1]
        if compression == _UNCOMPRESSED:
            continue
        if compression not in _DECODABLE or not all(lengths):
            raise Unsupported(f"compression number {compression}" if all(lengths) else "omitted tiles")
        try:
            image.load()
        except OSError as error:
            # libtiff may need a whole page of 16-bit pixels at once, beside Pillow's own copy.
            require_memory(image.width * image.height * 8 + max(lengths))
            raise Broken(f"that page {number + 1} cannot be decoded") from error
