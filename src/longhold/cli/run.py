import logging
import time
from contextlib import suppress

import click

from longhold.cli.base import Invocation, command

_REPEAT_SECONDS = 600


@command
@click.argument("roles", nargs=-1, required=True, metavar="ROLE...")
@click.option("--once", is_flag=True, help="Do all that is due, then exit.")
def run(run: Invocation, roles: tuple[str, ...], once: bool) -> None:
    """Run roles of the deposit door, until Ctrl-C or SIGTERM.

    \b
      scheduler  makes a ticket for each package in upload/
      loader     checks and stores packages; run as many as you like
      retriever  builds the DIPs that were queued, in download/
      purger     cleans up after dead loaders, and removes old DIPs

    \b
      longhold run scheduler loader retriever purger
    """
    handler, logger = logging.StreamHandler(), logging.getLogger("longhold")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    handler.addFilter(_NotAgain())
    if not logger.isEnabledFor(logging.DEBUG):
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        with suppress(KeyboardInterrupt):
            run.archive.run(roles, once=once)
    finally:
        logger.removeHandler(handler)
    if run.as_json:
        run.json(roles=roles)


class _NotAgain(logging.Filter):
    """A role meets a lasting fault in every turn. The log says so now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()
        self._since = time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        if time.monotonic() > self._since + _REPEAT_SECONDS:
            self._said, self._since = set(), time.monotonic()
        is_new = (message := record.getMessage()) not in self._said
        if record.levelno > logging.INFO or " waits for " in message:
            self._said.add(message)
        return is_new
