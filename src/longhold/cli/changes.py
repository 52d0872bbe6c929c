"""Make a change that writes a record, and say which stores have that record."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

from longhold.cli.base import EXIT_PARTIAL, Invocation
from longhold.errors import LongholdError, RecordNotStored

T = TypeVar("T")


class Changes:
    """Those of one command."""

    def __init__(self, run: Invocation) -> None:
        self._run = run
        self._unstored: RecordNotStored | None = None

    def make(self, what: str, call: Callable[[], T]) -> T:
        """`what` says what has happened once `call` has taken effect, such as "the deletion was made"."""
        try:
            result, self._unstored = call(), None  # A store that has this record has the earlier ones too.
        except RecordNotStored as unstored:
            result, self._unstored = cast(T, unstored.result), unstored
        self._run.changes.append(what)
        return result

    def conclude(self) -> int:
        """Returns the exit code."""
        if self._unstored:
            self._run.say(f"longhold: {self._unstored}")
            return EXIT_PARTIAL
        with suppress(LongholdError):  # The change is durable, whatever this further question meets.
            stores = self._run.archive.copies().stores if self._run.changes else []
            if lacking := [f"'{one.store}'" for one in stores if one.records_owed]:
                self._run.say(
                    f"The record of this change is stored, but not yet in {', '.join(lacking)}. "
                    "`longhold migrate` sends it there."
                )
        return 0
