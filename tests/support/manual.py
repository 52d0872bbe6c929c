"""Find the steps that a page of the manual asks its reader to take."""

import re
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

DOCS = Path(__file__).parents[2] / "docs"
_STEP = re.compile(
    r"^ *\$ (?P<command>[^\n]*?)(?: +# [^\n]*)?$|^ *```toml\n(?P<settings> *# longhold\.toml\n.*?)```",
    re.MULTILINE | re.DOTALL,
)


class SettingsFile(NamedTuple):
    text: str


def steps_of(text):
    """Return, in order, each command with the prompt `$` and each TOML block that starts `# longhold.toml`.

    Such a block is a whole settings file, and replaces the previous one.
    """
    return [step["command"] or SettingsFile(dedent(step["settings"])) for step in _STEP.finditer(text)]


def sections_of(guide):
    """Return the text of each second-level section of a guide, by its heading."""
    text = (DOCS / "guides" / f"{guide}.md").read_text()
    return dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", text, re.MULTILINE | re.DOTALL))
