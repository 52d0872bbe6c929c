"""Small sound files of the formats that longhold opens, and a way to examine them."""

import io
import random
import struct
import zipfile
import zlib

import pikepdf
from PIL import Image

from longhold.file_formats.examiner import FileToExamine


def to_examine(files):
    return [FileToExamine(name.encode(), len(data), lambda data=data: [data]) for name, data in files.items()]


def picture(mode="RGB", size=(64, 48)):
    return Image.frombytes("RGB", size, random.Random(0).randbytes(size[0] * size[1] * 3)).convert(mode)


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def pdf(**options):
    document = pikepdf.new()
    lines = b"".join(b"%d 0 m\n" % number for number in random.Random(0).sample(range(9999), 900))
    document.add_blank_page().Contents = document.make_stream(lines)
    document.save(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def tiff(data, compression=1, width=8, bits=8, sample_format=1, strips=1):
    """Return a grey image, each of whose strips is one row with the same data."""
    tables = 8 + 2 + 10 * 12 + 4
    start = tables + 8 * strips
    offsets, lengths = (start, len(data)) if strips == 1 else (tables, tables + 4 * strips)
    tags = {256: width, 257: strips, 258: bits, 259: compression, 262: 1, 273: offsets, 277: 1, 278: 1}
    tags |= {279: lengths, 339: sample_format}
    entries = (struct.pack("<HHII", tag, 4, strips if tag in (273, 279) else 1, tags[tag]) for tag in tags)
    places = struct.pack("<I", start) * strips + struct.pack("<I", len(data)) * strips
    return b"II*\0\x08\0\0\0\x0a\0" + b"".join(entries) + bytes(4) + places + data


def endless_tiff():
    """Return a sound image that takes many minutes to decompress."""
    return tiff(zlib.compress(bytes(2**23)), 8, 2**23, strips=50_000)


def wav(tag=1, bits=16, extension=b"", audio=bytes(800), length=None, after=b"", is_rf64=False):
    description = struct.pack("<HHIIHH", tag, 1, 8000, 1000 * bits, bits // 8, bits) + extension
    length = 0xFFFFFFFF if is_rf64 else len(audio) if length is None else length
    body = b"fmt " + struct.pack("<I", len(description)) + description
    body += b"data" + struct.pack("<I", length) + audio + after
    if is_rf64:
        sizes = struct.pack("<IQQQI", 28, len(body) + 40, len(audio), len(audio) * 8 // bits, 0)
        return b"RF64\xff\xff\xff\xffWAVEds64" + sizes + body
    return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body


def zipped(parts, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as package:
        for name, content in parts.items():
            package.writestr(name, content)
    return buffer.getvalue()


DOCX = {
    "[Content_Types].xml": (
        '<Types><Override PartName="/word/document.xml" ContentType="application/vnd.openxmlformats-'
        'officedocument.wordprocessingml.document.main+xml"/></Types>'
    ),
    "_rels/.rels": '<Relationships><Relationship Type="x/officeDocument" Target="/word/document.xml"/>'
    "</Relationships>",
    "word/document.xml": "<document>Some words</document>",
}
ODT = {
    "mimetype": "application/vnd.oasis.opendocument.text",
    "META-INF/manifest.xml": '<m:manifest xmlns:m="urn:m"><m:file-entry m:full-path="content.xml"/>'
    "</m:manifest>",
    "content.xml": "<content/>",
    "Configurations2/accelerator/current.xml": "",
}
EPUB = {
    "mimetype": "application/epub+zip",
    "META-INF/container.xml": '<container><rootfile full-path="my%20book.opf"/></container>',
    "my book.opf": "<package/>",
}
