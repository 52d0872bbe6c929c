"""Sound files open, damaged files do not, and a check that cannot tell says so."""

import io
import os
import struct
import zipfile
import zlib

import pikepdf
import pytest
from PIL import Image, PngImagePlugin

from tests.support.format_samples import DOCX, EPUB, ODT, pdf, picture, saved, tiff, wav, zipped
from tests.support.trees import files_in, noise

PCM_GUID = bytes.fromhex("0100000000001000800000aa00389b71")


def sound_files():
    pages = {"save_all": True, "append_images": [picture("L"), picture("CMYK")]}
    return {
        "plain.pdf": pdf(),
        "packed.pdf": pdf(linearize=True, object_stream_mode=pikepdf.ObjectStreamMode.generate),
        "owner-password.pdf": pdf(encryption=pikepdf.Encryption(owner="secret", user="")),
        "plain.png": saved(picture(), "PNG"),
        "16-bit.png": saved(picture("L").convert("I;16"), "PNG"),
        "plain.jpg": saved(picture(), "JPEG"),
        "cmyk.jpg": saved(picture("CMYK"), "JPEG", progressive=True),
        "pages.tif": saved(picture(), "TIFF", **pages),
        "lzw-pages.tif": saved(picture(), "TIFF", compression="tiff_lzw", **pages),
        "fax.tif": saved(picture("1"), "TIFF", compression="group4"),
        "jpeg.tif": saved(picture(), "TIFF", compression="jpeg"),
        "big.tif": saved(picture(), "TIFF", big_tiff=True),
        "double.tif": tiff(bytes(800), width=100, bits=64, sample_format=3),
        "deflated-double.tif": tiff(zlib.compress(noise(800)), 8, 100, 64, 3),
        "plain.wav": wav(),
        "float.wav": wav(3, 32),
        "extensible.wav": wav(0xFFFE, 32, struct.pack("<HHI", 22, 24, 4) + PCM_GUID),
        "rf64.wav": wav(is_rf64=True),
        "plain.xml": b'<?xml version="1.0"?><a>Some words</a>',
        "undeclared.xml": b"<a>Some words</a>",
        "utf-16.xml": '<?xml version="1.0" encoding="UTF-16"?><a>語</a>'.encode("utf-16"),
        "japanese.xml": '<?xml version="1.0" encoding="Shift_JIS"?><a>語</a>'.encode("shift_jis"),
        "entities.xml": b'<!DOCTYPE a SYSTEM "a.dtd" [<!ENTITY b "<b/>">]><a>&b;&nbsp;<x:c/></a>',
        "plain.docx": zipped(DOCX),
        "plain.odt": zipped(ODT),
        "plain.epub": zipped(EPUB),
    }


def zeroed(data, at):
    return data[:at] + bytes(40) + data[at + 40 :]


def each_has(code, files):
    return {name: [code] for name in files}


def test_sound_files_have_no_findings(examine):
    words = PngImagePlugin.PngInfo()
    words.add_text("Comment", "word " * 10**6, zip=True)
    files = sound_files() | {
        "much-text.png": saved(picture(), "PNG", pnginfo=words),
        "200-megapixels.png": saved(Image.new("1", (20_000, 10_000)), "PNG"),
        "trailing.jpg": saved(picture(), "JPEG") + b"a phone's own data",
        "unpadded.wav": wav(bits=8, audio=bytes(801), after=b"LIST\4\0\0\0INFO"),
        "tagged.wav": wav() + b"TAG" + b"a" * 125,
        "long-text.xml": b"<a>" + b"x" * 11_000_000 + b"</a>",
    }
    results = examine(files)
    assert results.findings == []
    assert results.events[1].outcome == "success"
    assert results.events[1].detail.endswith(f": {len(files)} opened")


def test_the_public_samples_have_no_findings(examine, corpora):
    results = examine(files_in(corpora / "formats"))
    assert results.findings == []
    assert results.events[1].detail.startswith("tried to open 7 of 11 files")


@pytest.mark.parametrize("percent", [10, 50, 90])
def test_truncated_files_are_damaged(examine, percent):
    files = {name: data[: len(data) * percent // 100] for name, data in sound_files().items()}
    assert examine(files).codes == each_has("damaged-file", files)


@pytest.mark.parametrize("content", [noise(3000), b"404 Not Found\n"], ids=["noise", "text"])
def test_files_that_have_only_the_extension_are_damaged(examine, content):
    files = {f"a.{ending}": content for ending in ("PDF", "tiff", "jpeg", "png", "xml", "xlsx", "ods", "wav")}
    assert examine(files).codes == each_has("damaged-file", files)


def test_a_truncated_file_is_recognised_without_its_extension(examine):
    files = {"scan": saved(picture(), "PNG")[:999], "scan.jpg": saved(picture(), "PNG")[:999]}
    assert examine(files).codes == each_has("damaged-file", files)


def test_damage_inside_a_file_is_found(examine):
    sound = sound_files()
    stored = zipped(DOCX | {"picture.bin": "untouched"}, zipfile.ZIP_STORED)
    files = {
        "stream.pdf": zeroed(sound["plain.pdf"], 1500),
        "header-only.pdf": b"%PDF-1.4\n" + noise(999) + b"\n%%EOF\n",
        "chunk.png": zeroed(sound["plain.png"], 1500),
        "no-end.png": sound["plain.png"][:-12],
        "deflate.tif": zeroed(sound["deflated-double.tif"], 500),
        "lzw.tif": tiff(b"\x80" + b"\xff" * 50, 5, 999),
        "header-only.tif": b"II*\0" + bytes(4),
        "checksum.docx": stored.replace(b"untouched", b"different"),
        "xml-checksum.docx": stored.replace(b"Some words", b"Same words"),
        "xml.docx": zipped(DOCX | {"word/document.xml": "<document>"}),
        "no-document.docx": zipped({name: DOCX[name] for name in list(DOCX)[:2]}),
        "no-content.odt": zipped({name: ODT[name] for name in list(ODT)[:2]}),
        "no-book.epub": zipped({name: EPUB[name] for name in list(EPUB)[:2]}),
        "tags.xml": b"<limit></a>",
        "entity.xml": b"<a>&nbsp;</a>",
        "encoding.xml": b'<?xml version="1.0"?><a>caf\xe9</a>',
        "lost-tags.wav": wav(after=b"LIST\4\0\0\0INFO")[:-12],
        "no-audio.wav": wav()[:36],
    }
    results = examine(files)
    assert {name: codes[-1] for name, codes in results.codes.items()} == dict.fromkeys(files, "damaged-file")
    assert len({finding.reason for finding in results.findings if finding.code == "damaged-file"}) == 1


def test_a_pdf_stream_may_lack_its_checksum_or_its_last_block(examine):
    deflater, document = zlib.compressobj(), pikepdf.open(io.BytesIO(pdf()))
    unfinished = deflater.compress(b"0 0 m") + deflater.flush(zlib.Z_SYNC_FLUSH)
    document.pages[0].Contents = pikepdf.Array(
        document.make_stream(data, Filter=pikepdf.Name.FlateDecode)
        for data in (zlib.compress(b"0 0 m")[:-4], unfinished, b"")
    )
    document.save(buffer := io.BytesIO())
    assert unfinished in buffer.getvalue()
    assert examine({"a.pdf": buffer.getvalue()}).findings == []


def test_encrypted_files_are_not_checked(examine):
    manifest = ODT["META-INF/manifest.xml"].replace("/>", "><m:encryption-data/></m:file-entry>")
    ole2 = bytes.fromhex("d0cf11e0a1b11ae1").ljust(512, b"\0") + "EncryptedPackage".encode("utf-16-le")
    files = {
        "a.pdf": pdf(encryption=pikepdf.Encryption(owner="secret", user="secret")),
        "a.odt": zipped(ODT | {"META-INF/manifest.xml": manifest, "content.xml": noise(99)}),
        "a.docx": ole2,
    }
    results = examine(files)
    unchecked = [finding for finding in results.findings if "it is encrypted" in finding.reason]
    assert [finding.path.decode() for finding in unchecked] == list(files)
    assert "damaged-file" not in {finding.code for finding in results.findings}
    assert results.events[1].outcome == "not checked"


def test_variants_that_the_libraries_cannot_read_are_not_checked(examine):
    jpeg, frame = saved(picture(), "JPEG"), b"\xff\xc0\x00\x11\x08"
    entities = b"".join(b'<!ENTITY e%d "%s">' % (level + 1, b"&e%d;" % level * 10) for level in range(10))
    files = {
        "12-bit.jpg": jpeg.replace(frame, b"\xff\xc1\x00\x11\x0c"),
        "arithmetic.jpg": jpeg.replace(frame, b"\xff\xc9\x00\x11\x08"),
        "jpeg-2000.tif": tiff(noise(99), 34712),
        "lzw-double.tif": tiff(noise(99), 5, bits=64, sample_format=3),
        "piped.wav": wav(length=0xFFFFFFFF),
        "1.1.xml": b'<?xml version="1.1"?><a>&#1;</a>',
        "encoding.xml": b'<?xml version="1.0" encoding="x-rare"?><a/>',
        "deep.xml": b"<a>" * 5000 + b"</a>" * 5000,
        "expanding.xml": b'<!DOCTYPE a [<!ENTITY e0 "words">' + entities + b"]><a>&e10;</a>",
    }
    results = examine(files)
    assert results.codes == each_has("format-not-checked", files)
    assert all("cannot read this variant" in finding.reason for finding in results.findings)


def test_nothing_that_a_file_refers_to_is_loaded(examine, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")  # Whoever opens it waits until the time limit.
    xml = (
        f'<!DOCTYPE a SYSTEM "{pipe}" [<!ENTITY b SYSTEM "{pipe}"><!ENTITY % c SYSTEM "{pipe}">%c;]>'
        f'<a>&b;<include xmlns="http://www.w3.org/2001/XInclude" href="{pipe}"/></a>'
    )
    document = pikepdf.open(io.BytesIO(pdf()))
    document.pages[0].Contents = document.make_stream(b"", F=str(pipe))
    document.save(buffer := io.BytesIO())
    files = {"a.xml": xml.encode(), "a.docx": zipped(DOCX | {"word/document.xml": xml})}
    assert examine(files | {"a.pdf": buffer.getvalue()}).findings == []
