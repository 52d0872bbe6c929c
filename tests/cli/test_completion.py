"""These tests use real shells. They type into bash, because nothing else shows what Tab inserts."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import need
from tests.support.waiting import PATIENCE


@pytest.fixture
def environment(archive, home, tree):
    for label in ("urn:nbn:de:example-7", "field notes", "photos", "phonetics"):
        archive.put(tree / "empty", label)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return os.environ | {"PATH": path, "LONGHOLD_HOME": str(home), "HOME": str(tree.parent), "TERM": "dumb"}


def test_bash_completes_commands_labels_and_files(environment, longhold):
    Path("rc").write_text(
        longhold("completion", "bash").out + "show() { printf '%s|' \"${@:3}\" >>lines; }\n"
    )
    typed = ("retr\ti\t", "ls urn:nbn:d\t", "meta field\\ n\t", "put tree/not\te\t --label phot\t")
    controller, terminal = pty.openpty()
    shell = ["bash", "--noprofile", "--rcfile", "rc", "-i"]
    with subprocess.Popen(
        shell, stdin=subprocess.PIPE, stdout=terminal, stderr=terminal, env=environment
    ) as bash:
        # Ctrl-A goes to the start of the line, so that it is shown and not run.
        bash.communicate("".join(f"longhold {keys}\x01show _ \n" for keys in typed).encode(), PATIENCE)
    os.close(controller), os.close(terminal)
    expected = "retrieve|ls|urn:nbn:de:example-7|meta|field notes|put|tree/notes.txt|--label|photos|"
    assert Path("lines").read_text() == expected


def test_fish_completes_labels(environment, longhold):
    need("fish")
    script = longhold("completion", "fish").out + "complete --do-complete 'longhold get pho'"
    done = subprocess.run(["fish", "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["phonetics", "photos"], done.stderr
