"""Check every chunk's checksum in a PNG image, and decode the image."""

import sys
from typing import BinaryIO

from PIL import PngImagePlugin

from longhold.file_formats.checks import require_memory
from longhold.file_formats.checks.pillow import PILLOW, errors_as_damage

TOOLS = [PILLOW]

# Pillow would refuse a sound image that has a large colour profile or much text.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY = sys.maxsize


def check(file: BinaryIO) -> None:
    with errors_as_damage():
        PngImagePlugin.PngImageFile(file).verify()
        file.seek(0)
        image = PngImagePlugin.PngImageFile(file)
        require_memory(image.width * image.height * (4 if len(image.getbands()) > 1 else 2))
        image.load()
