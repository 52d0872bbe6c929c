"""The README that lies in every store, for whoever finds the store without longhold."""

from importlib.resources import files


def readme() -> bytes:
    package = files("longhold.format")
    return (package / "README.txt").read_bytes() + (package / "restore_script.py").read_bytes()
