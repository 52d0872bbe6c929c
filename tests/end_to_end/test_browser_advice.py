"""A message that can reach a web page names no command-line option there."""

import ast
import re
from pathlib import Path

import longhold
from longhold.util.advice import without_shell_advice

SOURCE = Path(longhold.__file__).parent
# The text of these parts is shown only in a terminal.
SHELL_ONLY = (
    "cli/",
    "client/",
    "archive/",
    "config/",
    "app/store_",
    "filesystem.py",
    "mount/",
    "recovery/rebuild.py",
    "roles/web.py",
    "web/server.py",
    "web/nlds/",
)


def texts_in(file):
    tree = ast.parse(file.read_text())
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    parts = {part for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values}
    for node in set(ast.walk(tree)) - docstrings - parts:
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def test_messages_name_options_only_in_the_brackets_that_pages_leave_out():
    texts = [
        (name, text)
        for file in SOURCE.rglob("*.py")
        if not (name := str(file.relative_to(SOURCE))).startswith(SHELL_ONLY)
        for text in texts_in(file)
    ]
    assert sum(text != without_shell_advice(text) for _, text in texts) > 20
    assert [item for item in texts if re.search(r"[ `(]--[a-z]", without_shell_advice(item[1]))] == []
