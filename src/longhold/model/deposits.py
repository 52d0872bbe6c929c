"""What a depositor can choose for one package, and where an asset has its PREMIS files."""

from msgspec import Struct

from longhold.errors import UsageError
from longhold.util.names import show

PREMIS_FOLDER = b"/preservation"


def premis_path(version: int) -> bytes:
    return b"%s/premis-%d.xml" % (PREMIS_FOLDER, version)


class DepositOptions(Struct, frozen=True):
    add: bool = False  # The package is an accrual, so the holding's earlier packages stay current.
    lenient: bool = False  # A broken requirement of E-ARK is a warning, and does not refuse the package.
    zip_encoding: str | None = None  # Of the names in a zip file that does not say how they are encoded.
    id_from_name: bool = False  # Plain files get an identifier that is made from the package's name.

    def __post_init__(self) -> None:
        if self.zip_encoding is not None:
            check_zip_encoding(self.zip_encoding)


def check_zip_encoding(name: str) -> None:
    try:
        is_usable = b"data/a.txt".decode(name) == "data/a.txt"
    except (LookupError, ValueError):
        is_usable = False
    if not is_usable:
        raise UsageError(
            f"'{show(name[:100])}' is not an encoding that the names in a zip file can have",
            "Give the code page of the computer that made the file, such as cp850 (Western Europe), cp437 "
            "(USA), cp852 (Central Europe), cp866 (Cyrillic), cp932 (Japanese) or gbk (Chinese).",
        )
