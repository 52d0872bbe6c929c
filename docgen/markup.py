"""Write Markdown that looks the same in a repository browser and in MkDocs."""

import html
import re
from collections.abc import Iterable, Sequence

_CODE = re.compile(r"(`[^`]+`)")
_OPTION_OR_VARIABLE = re.compile(r"(?<![\w`'\"-])--[a-z][a-z0-9-]*|\$[A-Z][A-Z_]*[A-Z]")
_SPECIAL = re.compile(r"[*\\]|(?<!\w)_|_(?!\w)|\](?=[(\[])")


def paragraphs(text: str | None) -> list[str]:
    """Return the paragraphs of a docstring, each as one line."""
    return [" ".join(part.split()) for part in re.split(r"\n\s*\n", text or "") if part.strip()]


def from_plain(text: str) -> str:
    """Return plain text as Markdown. Text in backticks stays code, and options and variables become code."""
    parts = _CODE.split(text)
    parts[::2] = (
        _OPTION_OR_VARIABLE.sub(r"`\g<0>`", _SPECIAL.sub(r"\\\g<0>", part).replace("<", "&lt;"))
        for part in parts[::2]
    )
    return "".join(parts)


def code_block(lines: Iterable[str], language: str = "text") -> str:
    return "\n".join((f"```{language}", *lines, "```"))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, or "" if there are no rows."""
    lines = [_row(row) for row in rows]
    return "\n".join((_row(headings), "|---" * len(headings) + "|", *lines)) if lines else ""


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(map(_cell, cells)) + " |"


def _cell(text: str) -> str:
    # The two renderers disagree on an escaped | in backticks, but both accept HTML.
    parts = _CODE.split(text)
    parts[1::2] = (f"<code>{html.escape(code[1:-1])}</code>" if "|" in code else code for code in parts[1::2])
    return "".join(parts).replace("|", "&#124;")
