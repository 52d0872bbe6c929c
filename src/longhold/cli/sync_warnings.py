"""Warn when the catalog is behind a store, or a store lacks the record of a change."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, cast

from longhold.cli.base import Invocation
from longhold.cli.exit_codes import EXIT_PARTIAL
from longhold.cli.output import format_finding
from longhold.errors import LongholdError, RecordNotStored

T = TypeVar("T")


def warns_if_stale(function: Callable[..., int | None]) -> Callable[..., int]:
    """Make a command warn if the catalog is behind a store, when its result has no findings to say so."""

    @wraps(function)
    def with_warnings(run: Invocation, **options: Any) -> int:
        with run.archive.warned() as warnings:
            exit_code = function(run, **options)
        for warning in warnings:
            run.message(format_finding(warning))
        return exit_code or (EXIT_PARTIAL if warnings else 0)

    return with_warnings


class ChangeTracker:
    """Makes the changes of one command, and warns if a store does not have their records."""

    def __init__(self, run: Invocation) -> None:
        self._run = run
        self._unstored: RecordNotStored | None = None

    def make(self, what: str, call: Callable[[], T]) -> T:
        """Make a change by running `call`. `what` describes it, as in "the deletion was made"."""
        try:
            result, self._unstored = call(), None  # A store that has this record has the earlier ones too.
        except RecordNotStored as unstored:
            result, self._unstored = cast(T, unstored.result), unstored
        self._run.changes.append(what)
        return result

    def finish(self) -> int:
        """Warn about stores that lack the records, and return the exit code."""
        if self._unstored:
            self._run.message(f"longhold: {self._unstored}")
            return EXIT_PARTIAL
        with suppress(LongholdError):  # The change is durable even if this query fails.
            stores = self._run.archive.copies().stores if self._run.changes else []
            if lacking := [
                f"'{share.store}'" for share in stores if share.records_owed and not share.is_away
            ]:
                self._run.message(
                    "This change is saved, but its change record has not been copied to every store yet "
                    f"(missing from {', '.join(lacking)}). To copy it now, run `longhold migrate`."
                )
        return 0
