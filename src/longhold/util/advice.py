"""The advice that messages give: suggestions for mistyped names, and commands for the shell."""

import difflib
import re
from collections.abc import Iterable

_MAX_TYPED_LENGTH = 300
_SHELL_ADVICE = re.compile(r" \(`(?:longhold |--)[^`]*`\)")


def did_you_mean(typed: str, names: Iterable[str]) -> str:
    """Return a question that offers up to three similar names, or "" if no name is similar."""
    wanted = typed[:_MAX_TYPED_LENGTH].casefold()
    folded = {name.casefold(): name for name in names}
    similar = difflib.get_close_matches(wanted, folded, n=3) or [key for key in folded if wanted in key][:3]
    return "Did you mean " + " or ".join(f"'{folded[key]}'" for key in similar) + "?" if similar else ""


def without_shell_advice(message: str) -> str:
    """Return a message as a browser shows it: without the commands and options that it has in brackets."""
    return _SHELL_ADVICE.sub("", message)
