"""What the checks of images share."""

from collections.abc import Iterator
from contextlib import contextmanager
from struct import error as StructError

import PIL
from PIL import Image

from longhold.file_formats.checks import Broken

PILLOW = f"Pillow {PIL.__version__}"

Image.MAX_IMAGE_PIXELS = None  # A huge image is not a damaged one. The process has a memory limit.


@contextmanager
def errors_as_damage() -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, StructError) as error:
        if "out of memory" in str(error):
            raise MemoryError from error
        raise Broken(str(error)) from error
