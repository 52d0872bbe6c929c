"""The settings for upload folders, deposits, virus scans and download packages."""

from typing import Annotated, Literal

from msgspec import Meta

from longhold.config.values import Place, Positive, Seconds, Section
from longhold.errors import UsageError
from longhold.model.deposits import check_zip_encoding

Verdict = Literal["accept", "refuse"]


class UploadSettings(Section, frozen=True):
    """longhold deposits each package that appears in an upload folder. If you define no upload folder, it
    uses `upload/` and `receipts/` in the home folder. The user that runs longhold must be allowed to move and
    remove the uploaded files.
    """

    path: Place
    """The upload folder. longhold removes files from it, so none of its other folders may be inside it."""
    receipts: Place
    """The folder in which longhold writes a receipt for each package from this upload folder."""
    owner: str | None = None
    """The owner of the assets (holdings made from packages) that arrive through this folder. Default: the
    value of `user`.
    """
    group: str | None = None
    """The group of those assets. Default: the value of `owner` if that is set, otherwise the group of the
    process that watches the folder.
    """


class DepositSettings(Section, frozen=True):
    """A deposit checks a package and archives it."""

    work: Place | None = None
    """The folder in which packages are unpacked, and in which packages sent over HTTP wait. longhold removes
    files from it, so none of its other folders may be inside it. Default: `work/` in the home folder.
    """
    error: Place | None = None
    """The folder to which uploaded packages are moved if they are refused. Default: `error/` in the home
    folder.
    """
    max_bytes: Positive = 2**40
    """The largest size that one package may have when it is unpacked."""
    max_members: Positive = 1_000_000
    """The largest number of files and folders in one package."""
    max_xml_bytes: Positive = 2**31
    """The largest size of one XML file that longhold has to read in a package."""
    zip_encoding: str | None = None
    """The encoding of the names in zip files that do not state one, such as `cp850`. Without it, a zip
    file with such names is refused unless the depositor gives the encoding.
    """
    identify: bool = True
    """Whether longhold identifies the format of each file and notes its id in the PRONOM format registry.
    With `false`, a deposit also runs none of the checks of the section `[formats]`.
    """
    unknown_types: Verdict = "accept"
    """What happens to a package that contains a file whose type is not registered with `longhold types`."""
    quiet_seconds: Seconds = 3
    """How long a package in an upload folder must stay unchanged before longhold deposits it."""
    interval_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 1
    """How often longhold looks for new uploads (role `scheduler`) and for files to clean up
    (role `purger`).
    """
    hold_seconds: Seconds = 10
    """How often a deposit that has to wait is tried again."""

    def __post_init__(self) -> None:
        if self.zip_encoding is not None:
            try:
                check_zip_encoding(self.zip_encoding)
            except UsageError as error:
                raise ValueError(f"zip_encoding: {error}") from None


class ScanSettings(Section, frozen=True):
    """longhold can scan deposited packages for viruses with clamd, the server of ClamAV. Files that are
    archived with a put are scanned only by `longhold scan`.
    """

    clamd: str | None = None
    """The address of clamd: the absolute path of its socket, or `HOST:PORT`. Without it,
    nothing is scanned.
    """
    # This is the lowest of clamd's own limits, as Debian sets them.
    max_bytes: Annotated[int, Meta(gt=0, lt=2**31)] = 25 * 2**20
    """A file that is larger than this counts as not scanned. The default is the limit that Debian sets for
    clamd.
    """
    timeout_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 300
    """How long longhold waits for an answer from clamd."""
    not_scanned: Verdict = "accept"
    """What happens to a package that could not be scanned completely."""


class DownloadSettings(Section, frozen=True):
    """When a user retrieves an asset, longhold builds a download package in the download folder."""

    path: Place | None = None
    """The download folder. longhold removes files from it, so none of its other folders may be inside it.
    Default: `download/` in the home folder.
    """
    max_bytes: Positive | None = None
    """How much space the download folder may use. Default: the size of its file system."""
    watermark: Annotated[float, Meta(gt=0, le=1)] = 0.7
    """When more than this fraction of that space is used, longhold removes old download packages."""
