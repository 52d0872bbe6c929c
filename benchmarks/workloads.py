import os
from pathlib import Path

KIB, MIB, GIB = 2**10, 2**20, 2**30


def small_files(tree: Path, count: int, size: int = 4 * KIB, per_directory: int = 1000) -> None:
    for number in range(count):
        folder = tree / f"d{number // per_directory:04}"
        if number % per_directory == 0:
            folder.mkdir(parents=True)
        (folder / f"f{number:07}.dat").write_bytes(os.urandom(size))


def large_files(tree: Path, count: int, size: int) -> None:
    tree.mkdir(parents=True)
    for number in range(count):
        with (tree / f"f{number}.dat").open("wb") as file:
            for _ in range(size // MIB):
                file.write(os.urandom(MIB))


def sparse_file(tree: Path, size: int) -> None:
    tree.mkdir(parents=True)
    with (tree / "sparse.img").open("wb") as file:
        file.write(os.urandom(MIB))
        file.seek(size - MIB)
        file.write(os.urandom(MIB))
