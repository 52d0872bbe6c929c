"""Read every object of a PDF, and decompress its streams. Images and fonts are not decoded."""

import re
from io import BytesIO
from typing import BinaryIO

import pikepdf

from longhold.file_formats.checks import Broken, Encrypted, Unsupported
from longhold.file_formats.checks.deflate import check_stream

TOOLS = [f"pikepdf {pikepdf.__version__}", f"qpdf {pikepdf.__libqpdf_version__}"]

# qpdf also warns of harmless flaws that common programs write. These warnings mean that something is lost.
_SERIOUS = re.compile(
    r"file is damaged|can't find startxref|xref not found|error decoding stream|EOF|unknown token"
    r"|expected (n n obj|\d+ \d+ obj|endstream)|too many errors|not found in file|bad_alloc"
)
_LOSSLESS = {"/FlateDecode", "/LZWDecode", "/ASCII85Decode", "/ASCIIHexDecode"}


def check(file: BinaryIO) -> None:
    try:
        with pikepdf.open(file, inherit_page_attributes=False) as pdf:
            _raise_for_warnings(pdf)
            if not len(pdf.pages):
                raise Broken("no page")
            for item in pdf.objects:
                if isinstance(item, pikepdf.Stream):
                    _decompress(item)
            _raise_for_warnings(pdf)
    except pikepdf.PasswordError as error:
        raise Encrypted from error
    except (pikepdf.PdfError, pikepdf.DataDecodingError) as error:
        raise _verdict(str(error)) from error


def _decompress(stream: pikepdf.Stream) -> None:
    filters = stream.get("/Filter")
    names = list(map(str, filters)) if isinstance(filters, pikepdf.Array) else [str(filters)]
    if names[:1] == ["/FlateDecode"]:
        data = stream.read_raw_bytes()
        check_stream(BytesIO(data), len(data), f"object {stream.objgen[0]}")
    elif names and _LOSSLESS.issuperset(names):
        stream.get_stream_buffer()


def _raise_for_warnings(pdf: pikepdf.Pdf) -> None:
    # The first warning often says only "file is damaged", and the second says how.
    if serious := list(filter(_SERIOUS.search, map(str, pdf.get_warnings()))):
        raise _verdict("; ".join(serious[:2]))


def _verdict(message: str) -> Exception:
    if "bad_alloc" in message:
        return MemoryError()
    if "unsupported encryption" in message.lower():
        return Encrypted()
    words = re.sub(r"stream <.*?>[:, ]*", "", message)
    return Unsupported(words) if "unfilterable" in words else Broken(words)
