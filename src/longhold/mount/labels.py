"""The names of the holdings' folders at the top of a mount."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from longhold.model import Holding

MAX_NAME_BYTES = 255
_SHORTENED_BYTES = 230
_SHORTENED = re.compile(rb"%~(\d{1,9})\Z")


def folder_names(holdings: Sequence[Holding], user: str) -> dict[bytes, Holding]:
    """Name holdings that share one label. As in a command, the label alone means the user's own holding."""
    return {_name(one, with_owner=len(holdings) > 1 and one.owner != user): one for one in holdings}


def label_or_id(name: bytes) -> str | int:
    """Return the label in a folder's name, or the holding's id if the name was shortened."""
    if shortened := _SHORTENED.search(name):
        return int(shortened[1])
    return unquote(name.partition(b"@")[0].decode(errors="replace"))


def _name(holding: Holding, with_owner: bool) -> bytes:
    text = _escaped(holding.label).replace("@", "%40")
    if with_owner:
        text += f"@{_escaped(holding.owner)}"
    if text in (".", ".."):
        text = text.replace(".", "%2E")
    if len(name := text.encode()) <= MAX_NAME_BYTES:
        return name
    return name[:_SHORTENED_BYTES].decode(errors="ignore").encode() + b"%%~%d" % holding.id


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("/", "%2F")
