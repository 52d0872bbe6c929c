"""The settings for the checks of file formats."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, field

from longhold.config.values import Place, Section, Word

CheckName = Literal["pdf", "tiff", "jpeg", "png", "xml", "office", "wav"]
FindingCode = Literal[
    "empty-file",
    "extension-mismatch",
    "weak-identification",
    "unidentified-format",
    "damaged-file",
    "invalid-file",
    "format-not-checked",
]
Puid = Annotated[str, Meta(pattern=r"^(x-)?fmt/[0-9]+$", description="a PRONOM id, such as fmt/95")]
Texts = Annotated[list[Place], Meta(min_length=1)]
ExitCodes = Annotated[list[Annotated[int, Meta(ge=0, le=255)]], Meta(min_length=1)]


class Validator(Section, frozen=True, kw_only=True, tag_field="kind"):
    puids: Annotated[list[Puid], Meta(min_length=1)]
    """The formats whose files the validator checks."""
    command: Texts
    """The program and its arguments. No shell reads them. `{file}` stands for the path of a temporary copy of
    the file. Without `{file}`, the path is added as the last argument.
    """
    version_command: Texts | None = None
    """A program and its arguments that print the validator's version in their first line. The preservation
    event quotes that line.
    """


class OutputValidator(Validator, frozen=True, tag="output"):
    """A validator that prints its verdict, as JHOVE does. The first line of its standard output that begins
    with one of the given texts decides. Spaces at the start of a line are ignored.
    """

    valid: Texts
    """How a line begins that says that the file is valid."""
    invalid: Texts
    """How a line begins that says that the file is not valid."""


class ExitCodeValidator(Validator, frozen=True, tag="exit-code"):
    """A validator whose exit code is its verdict. With a code that is in neither list, the file counts as not
    checked.
    """

    valid: ExitCodes
    """The exit codes that say that the file is valid."""
    invalid: ExitCodes
    """The exit codes that say that the file is not valid."""


class FormatSettings(Section, frozen=True):
    """After longhold has identified a file's format, it checks the file. A deposit runs these checks only if
    `deposit.identify` is on.
    """

    check: bool = True
    """Whether files are checked. With `false`, longhold only identifies formats: it reports no findings about
    them, opens no file and runs no validator.
    """
    open: list[CheckName] = field(default_factory=lambda: list(get_args(CheckName)))
    """The formats whose files longhold opens to see whether they are damaged."""
    refuse: list[FindingCode] = []
    """The codes of the findings for which a package is refused. With any other finding about formats, the
    package is stored.
    """
    timeout_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 120
    """How long one check or one validator may take for one file. After this time, the file counts as not
    checked.
    """
    memory_bytes: Annotated[int, Meta(ge=2**28, le=2**46)] = 2 * 2**30
    """How much memory the process that opens files may use. A file that needs more counts as not checked. The
    limit does not apply to validators.
    """
    validators: dict[Word, OutputValidator | ExitCodeValidator] = {}
    """Other programs that check files, such as JHOVE or veraPDF."""
