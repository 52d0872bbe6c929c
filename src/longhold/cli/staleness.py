"""Tell the user when what a command shows comes from a catalog that is behind a store."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from longhold.cli.base import EXIT_PARTIAL, Invocation
from longhold.cli.output import finding_line


def warns_if_stale(show: Callable[..., int | None]) -> Callable[..., int]:
    """For a command whose result has no findings of its own."""

    @wraps(show)
    def with_warnings(run: Invocation, **options: Any) -> int:
        with run.archive.warned() as warnings:
            exit_code = show(run, **options)
        for warning in warnings:
            run.say(finding_line(warning))
        return exit_code or (EXIT_PARTIAL if warnings else 0)

    return with_warnings
