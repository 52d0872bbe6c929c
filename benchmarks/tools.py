"""The shell commands that are compared. Each runs in a scratch folder that holds the tree `data`."""

import shlex
import sys
from pathlib import Path
from typing import NamedTuple

LONGHOLD = shlex.quote(str(Path(sys.executable).with_name("longhold")))

ENVIRONMENT = {
    "RESTIC_PASSWORD": "benchmark",
    "RESTIC_REPOSITORY": "repo/restic",
    "RESTIC_CACHE_DIR": "repo/cache",
    "BORG_BASE_DIR": "repo/base",
}


class Tool(NamedTuple):
    name: str
    program: str
    prepare: str  # Not timed.
    put: str
    again: str  # A second put, with nothing changed. The baseline only stats each file.
    get: str  # Into out/data.


def longhold_tool(name: str, command: str) -> Tool:
    put = f"{command} --home repo/home put data"
    return Tool(name, sys.executable, "true", put, put, f"{command} --home repo/home get data --target out")


TOOLS = [
    Tool(
        "baseline",
        "openssl",
        "true",
        "tar cf - data | tee repo/data.tar | openssl dgst -sha256",
        "du -s data",
        "{ tee /dev/fd/3 < repo/data.tar | tar xf - -C out; } 3>&1 | openssl dgst -sha256",
    ),
    longhold_tool("longhold", LONGHOLD),
    Tool(
        "restic",
        "restic",
        "restic init --repository-version 2",
        "restic backup --quiet --compression off data",
        "restic backup --quiet --compression off data",
        "restic restore --quiet latest --target out",
    ),
    Tool(
        "borg",
        "borg",
        "borg init --encryption none repo/borg",
        "borg create -C none repo/borg::one data",
        "borg create -C none repo/borg::two data",
        'base=$PWD; cd out && BORG_BASE_DIR="$base/repo/base" borg extract "$base/repo/borg::one"',
    ),
    Tool(
        "rclone",
        "rclone",
        "true",
        "rclone copy -q data repo/data",
        "rclone copy -q data repo/data",
        "rclone copy -q repo/data out/data",
    ),
]
