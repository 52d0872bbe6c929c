"""Measure the processor time that identification and each check of formats add to a deposit."""

import argparse
import io
import random
import resource
import shutil
from pathlib import Path
from statistics import median

import pikepdf
from PIL import Image

from benchmarks.measure import ratio, run
from benchmarks.tools import LONGHOLD
from tests.support.format_samples import DOCX, picture, saved, wav, zipped

_SIZE = 100 * 10**6
_MAX_FILES = 2000
_DEPOSIT = f"{LONGHOLD} --home repo deposit files --id files 2>/dev/null"
_SETTINGS = "LONGHOLD_DEPOSIT_IDENTIFY=false", "LONGHOLD_FORMATS_CHECK=false", ""


def _samples() -> dict[str, tuple[str, bytes]]:
    chance = random.Random(0)
    # Enlarged noise has smooth areas and edges, as a photograph has.
    photo = picture(size=(300, 200)).resize((3000, 2000), Image.Resampling.BICUBIC)
    xml = "".join(f'<row id="{row}">{chance.random()}</row>\n' for row in range(12_000))
    xml = f'<?xml version="1.0"?><rows>{xml}</rows>'
    document = pikepdf.new()
    for _ in range(50):
        lines = "".join(f"BT 9 {line} Td ({chance.random()}) Tj ET\n" for line in range(400))
        document.add_blank_page().Contents = document.make_stream(lines.encode())
    document.save(pdf := io.BytesIO())
    return {
        "Text": ("txt", b"Some words in a line.\n" * 200),
        "PDF, 50 pages": ("pdf", pdf.getvalue()),
        "TIFF, uncompressed": ("tif", saved(photo, "TIFF")),
        "TIFF, LZW": ("tif", saved(photo, "TIFF", compression="tiff_lzw")),
        "JPEG": ("jpg", saved(photo, "JPEG", quality=90)),
        "PNG": ("png", saved(photo, "PNG")),
        "XML": ("xml", xml.encode()),
        "Office (docx)": ("docx", zipped(DOCX | {"word/document.xml": xml})),
        "WAV": ("wav", wav(audio=chance.randbytes(10**7))),
    }


def _processor_seconds(command: str, folder: Path) -> float:
    """Return the user and system time of the command and of all its child processes."""
    shutil.rmtree(folder / "repo", ignore_errors=True)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run(command, folder)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def formats(folder: Path, options: argparse.Namespace) -> None:
    print(
        "\n| Files | Number and size | Neither | Identified | Identified and checked | The check, per file |"
    )
    print("|---" * 6 + "|")
    for title, (extension, content) in _samples().items():
        number = min(_SIZE // len(content), _MAX_FILES)
        (folder / "files").mkdir()
        for name in range(number):
            # Equal files would be stored only once. Every format here allows white space at its end.
            ending = f"{name:016b}".replace("0", " ").replace("1", "\n").encode()
            (folder / f"files/{name}.{extension}").write_bytes(content + ending)
        rounds = [
            [_processor_seconds(f"{setting} {_DEPOSIT}", folder) for setting in _SETTINGS]
            for _ in range(options.rounds)
        ]
        bare, identified, checked = zip(*rounds, strict=True)
        added = median(all_on - off for _, off, all_on in rounds) / number
        cells = [title, f"{number:,} x {len(content) / 1000:,.0f} kB", f"{median(bare):.2f} s"]
        cells += [f"{ratio(identified, bare):.1f}x", f"{ratio(checked, bare):.1f}x", f"{added * 1000:.1f} ms"]
        print(f"| {' | '.join(cells)} |", flush=True)
        shutil.rmtree(folder / "files")
