"""Decode a JPEG image."""

import os
import struct
from typing import BinaryIO

from PIL import JpegImagePlugin, features

from longhold.file_formats.checks import Unsupported, require_memory
from longhold.file_formats.checks.pillow import PILLOW, errors_as_damage

_TURBO = features.version("libjpeg_turbo")
TOOLS = [PILLOW, f"libjpeg-turbo {_TURBO}" if _TURBO else f"libjpeg {features.version('jpg')}"]

_DECODABLE = {0xC0, 0xC1, 0xC2}  # The markers of baseline, extended and progressive frames.
_OTHER_FRAMES = {0xC3, 0xC5, 0xC6, 0xC7, 0xC9, 0xCA, 0xCB, 0xCD, 0xCE, 0xCF, 0xF7}


def check(file: BinaryIO) -> None:
    with errors_as_damage():
        _refuse_rare_coding(file)
        file.seek(0)
        image = JpegImagePlugin.JpegImageFile(file)
        coefficients = image.width * image.height * len(image.getbands()) * 2
        image.draft(None, (1, 1))  # This still reads all the data, but keeps one pixel in 64.
        try:
            image.load()
        except OSError as error:
            if "truncated" not in str(error):
                require_memory(coefficients)  # libjpeg holds them all if the image has several scans.
            raise


def _refuse_rare_coding(file: BinaryIO) -> None:
    """Read the frame header, because Pillow fails on these sound images as it does on damaged ones."""
    if file.read(2) != b"\xff\xd8":
        return
    while len(header := file.read(4)) == 4 and header[0] == 0xFF:
        marker, length = struct.unpack(">xBH", header)
        if marker in _OTHER_FRAMES:
            raise Unsupported("lossless, hierarchical or arithmetic coding")
        if marker in _DECODABLE:
            bits, height, _, channels = struct.unpack(">BHHB", file.read(6))
            if bits == 12 or height == 0 or channels == 2:
                raise Unsupported(f"{bits} bits, {channels} channels and a stated height of {height}")
            return
        file.seek(-3 if marker == 0xFF else max(length - 2, 0), os.SEEK_CUR)  # 0xFF is padding.
