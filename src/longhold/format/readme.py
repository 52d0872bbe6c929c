"""The README in every store, for someone who finds the store and does not have longhold."""

from importlib.resources import files


def readme() -> bytes:
    package = files("longhold.format")
    return (package / "README.txt").read_bytes() + (package / "restore_script.py").read_bytes()
