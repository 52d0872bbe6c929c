import hashlib
import os
import random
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


def table_files(tree: Path, count: int, size: int) -> None:
    """Write tables of made-up measurements, which compress to about a third and never repeat."""
    tree.mkdir(parents=True)
    rng = random.Random(1)
    values = [
        f"station-{rng.randrange(40)},{rng.gauss(10, 8):.2f},{rng.gauss(1000, 9):.1f}\n" for _ in range(2**18)
    ]
    for number in range(count):
        with (tree / f"f{number}.csv").open("w") as file:
            while file.tell() < size:
                file.write("".join(rng.choices(values, k=30_000)))


def sparse_file(tree: Path, size: int) -> None:
    tree.mkdir(parents=True)
    with (tree / "sparse.img").open("wb") as file:
        file.write(os.urandom(MIB))
        file.seek(size - MIB)
        file.write(os.urandom(MIB))


def write_mets(sip: Path, name: str = "benchmark") -> None:
    """Write mets.xml with a section, a SHA-1 and a pointer for each file, as koala's producers do."""
    files = sorted(path for path in sip.rglob("*") if path.is_file())
    section = '<techMD ID="{}"><mdWrap MDTYPE="OTHER"><xmlData>{}</xmlData></mdWrap></techMD>\n'.format
    with (sip / "mets.xml").open("w") as mets:
        mets.write(
            '<mets xmlns="http://www.loc.gov/METS/" xmlns:xlink="http://www.w3.org/1999/xlink"'
            ' xmlns:o="http://www.ddb.de/LMERobject" xmlns:f="http://www.ddb.de/LMERfile"><amdSec>'
        )
        identifier = f"<o:persistentIdentifier>urn:example:{name}</o:persistentIdentifier>"
        mets.write(section("O", f"{identifier}<o:numberOfFiles>{len(files)}</o:numberOfFiles>"))
        mets.writelines(section(f"T{n}", "<f:format>urn:example:data</f:format>") for n in range(len(files)))
        mets.write('</amdSec><fileSec><fileGrp ID="ASSET" ADMID="O">\n')
        for number, path in enumerate(files):
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha1").hexdigest()
            mets.write(
                f'<file ID="F{number}" ADMID="T{number}" MIMETYPE="application/octet-stream"'
                f' SIZE="{path.stat().st_size}" CHECKSUMTYPE="SHA-1" CHECKSUM="{digest}">'
                f'<FLocat LOCTYPE="URL" xlink:href="file://{path.relative_to(sip)}"/></file>\n'
            )
        mets.write("</fileGrp></fileSec><structMap><div>\n")
        mets.writelines(f'<fptr FILEID="F{number}"/>\n' for number in range(len(files)))
        mets.write("</div></structMap></mets>\n")
