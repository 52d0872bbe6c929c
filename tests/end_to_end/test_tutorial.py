"""Type the tutorial's commands into one shell, and compare their output with the page."""

import getpass
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import PATIENCE

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
_SEPARATOR = "--- next command ---"


def steps_of(page):
    """Return each command with the output that the page shows. A here-document is part of its command."""
    console = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    return re.findall(r"^\$ (.*<<'END'\n(?s:.*?)^END|.*)\n((?:(?!\$ ).*\n)*)", console, re.MULTILINE)


def outputs_of(commands, home):
    script = "".join(f"{command}\necho '{_SEPARATOR}'\n" for command in commands)
    variables = {"HOME": str(home), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", f"umask 022; exec 2>&1; {script}"],
        env=variables,
        stdout=subprocess.PIPE,
        text=True,
        timeout=PATIENCE,
    )
    output = done.stdout.replace(str(home), "/home/ada")
    return re.sub(rf"\b{getpass.getuser()}\b", "ada", output).split(f"{_SEPARATOR}\n")[:-1]


def comparable(output):
    """Leave out what differs from run to run: times, the width of columns, and the sizes of tar files."""
    output = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "TIME", output)
    return re.sub(r"[\d.]+ kB", "SIZE", output).split()


def test_the_tutorial_shows_the_real_output(tmp_path):
    commands, shown = zip(*steps_of(PAGE.read_text()), strict=True)
    assert len(commands) > 15
    for command, expected, actual in zip(commands, shown, outputs_of(commands, tmp_path), strict=True):
        assert comparable(actual) == comparable(expected), command
