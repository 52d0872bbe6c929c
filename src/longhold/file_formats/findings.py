"""The words of the findings. Equal findings share one reason, so that they can be listed together."""

from typing import NamedTuple

from longhold.config.formats import FindingCode
from longhold.model import Finding

_MAX_VALUE_LENGTH = 250
_UNCHECKED = "the file was not checked for damage, because "
_UNVALIDATED = "the file was not checked by the validator '{validator}', because "
_RAISE = "An operator can raise the setting formats."

_CAUSES: dict[str, tuple[FindingCode, str]] = {
    "empty": ("empty-file", "the file is empty. Check that it was copied completely"),
    "mismatch": (
        "extension-mismatch",
        "the file's extension does not fit its content. Check that it is the right file with the right name",
    ),
    "weak": (
        "weak-identification",
        "the file's format was identified by its extension alone, so the format may be wrong",
    ),
    "unidentified": (
        "unidentified-format",
        "the file's format could not be identified. Note which program reads the file",
    ),
    "damaged": (
        "damaged-file",
        "the file is damaged, or is not in the format that its name says. Ask its producer for a sound copy",
    ),
    "invalid": (
        "invalid-file",
        "the validator '{validator}' says that the file is not valid. Run the validator on the file to see "
        "its full report",
    ),
    "password": ("format-not-checked", _UNCHECKED + "it is encrypted. Ask its producer for an open copy"),
    "unsupported": ("format-not-checked", _UNCHECKED + "the check cannot read this variant of its format"),
    "time": ("format-not-checked", f"{_UNCHECKED}the check took too long. {_RAISE}timeout_seconds"),
    "memory": ("format-not-checked", f"{_UNCHECKED}the check needed too much memory. {_RAISE}memory_bytes"),
    "crash": ("format-not-checked", _UNCHECKED + "the check stopped unexpectedly"),
    "identifier-crash": (
        "format-not-checked",
        "the file's format is not known, because the program that identifies formats (siegfried) stopped "
        "or did not answer while it read the file",
    ),
    "validator-time": (
        "format-not-checked",
        f"{_UNVALIDATED}the validator took too long. {_RAISE}timeout_seconds",
    ),
    "validator-missing": (
        "format-not-checked",
        _UNVALIDATED + "the validator could not be started. An operator can correct the setting "
        "formats.validators.{validator}.command",
    ),
    "no-verdict": ("format-not-checked", _UNVALIDATED + "the validator gave no verdict"),
}


class Problem(NamedTuple):
    cause: str
    expected: str | None = None
    found: str | None = None
    validator: str | None = None

    @property
    def code(self) -> FindingCode:
        return _CAUSES[self.cause][0]

    def finding(self, path: bytes) -> Finding:
        reason = _CAUSES[self.cause][1].format(validator=self.validator)
        values = (self.expected, one_line(self.found)) if self.found else (None, None)
        return Finding("note", self.code, path, reason, *values)


def one_line(text: str) -> str:
    """Return a tool's words, which may quote the file, as one short printable line."""
    printable = "".join(char if char.isprintable() else " " for char in text[:_MAX_VALUE_LENGTH])
    return " ".join(printable.split()) + ("..." if len(text) > _MAX_VALUE_LENGTH else "")
