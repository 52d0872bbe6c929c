"""The `mount` command."""

import os
import sys
from contextlib import suppress

import click

from longhold.cli.base import PATH, Invocation, command
from longhold.model import as_json
from longhold.util.names import show


@command
@click.argument("folder", metavar="DIR", type=PATH)
def mount(run: Invocation, folder: str) -> None:
    """Show the archive as a read-only folder.

    DIR must be an empty folder. The newest version of each holding appears in DIR/LABEL/latest/, and every
    version in DIR/LABEL/versions/N/. Any program can read the files there, and every byte is checked.

    The command runs until you press Ctrl-C, or until you run `fusermount3 -u DIR`. If a file cannot be read,
    the command prints the reason. Opening a file that is only on tape asks for its recall, and fails with
    "Resource temporarily unavailable" until the recall has ended.

    This command needs FUSE, and longhold's optional extra `mount`.

    \b
    Examples:
      longhold mount ~/archive
    """
    is_mounted = False

    def announce() -> None:
        nonlocal is_mounted
        is_mounted, path = True, os.fsencode(os.path.abspath(folder))
        if run.as_json:
            run.json(**as_json.name("folder", path))
        else:
            run.line(f"mounted {run.archive.place} at {show(path)}. To unmount it, press Ctrl-C.")
        sys.stdout.flush()

    def report(problem: str) -> None:
        with suppress(OSError):  # The mount goes on even if nobody reads the messages any more.
            run.message(f"longhold: {problem}")

    try:
        run.archive.mount(folder, ready=announce, report=report)
    except KeyboardInterrupt:
        if not is_mounted:
            raise
