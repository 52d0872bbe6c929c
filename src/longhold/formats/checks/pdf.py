"""Read every object of a PDF, and decompress its streams. Images and fonts are not decoded."""

import re
from typing import BinaryIO

import pikepdf

from longhold.formats.checks import Broken, Encrypted, Unsupported

TOOLS = [f"pikepdf {pikepdf.__version__}", f"qpdf {pikepdf.__libqpdf_version__}"]

# qpdf also warns of harmless flaws that common programs write. These warnings mean that something is lost.
_DAMAGE = re.compile(
    r"file is damaged|error decoding stream|expected (n n obj|\d+ \d+ obj|endstream)|EOF|unknown token"
    r"|too many errors|not found in file"
)
_LOSSLESS = {"/FlateDecode", "/LZWDecode", "/ASCII85Decode", "/ASCIIHexDecode"}


def check(file: BinaryIO) -> None:
    try:
        with pikepdf.open(file, inherit_page_attributes=False) as pdf:
            _raise_for_warnings(pdf)
            if not len(pdf.pages):
                raise Broken("no page")
            for item in pdf.objects:
                if isinstance(item, pikepdf.Stream) and _can_decompress(item):
                    try:
                        item.get_stream_buffer()
                    finally:
                        _raise_for_warnings(pdf)
            _raise_for_warnings(pdf)
    except pikepdf.PasswordError as error:
        raise Encrypted from error
    except pikepdf.PdfError as error:
        raise _verdict(str(error)) from error


def _can_decompress(stream: pikepdf.Stream) -> bool:
    filters = stream.get("/Filter")
    names = set(map(str, filters)) if isinstance(filters, pikepdf.Array) else {str(filters)}
    return filters is None or names <= _LOSSLESS


def _raise_for_warnings(pdf: pikepdf.Pdf) -> None:
    for warning in map(str, pdf.get_warnings()):
        if "bad_alloc" in warning or _DAMAGE.search(warning):
            raise _verdict(warning)


def _verdict(message: str) -> Exception:
    words = re.sub(r"^stream <.*?>[: ]*", "", message)
    if "bad_alloc" in words:
        return MemoryError()
    if "unsupported encryption" in words.lower():
        return Encrypted()
    return Unsupported(words) if "unfilterable" in words else Broken(words)
