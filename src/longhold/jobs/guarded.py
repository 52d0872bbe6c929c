"""Make a job's tasks check a condition when they begin, and again before each of their transactions."""

from collections.abc import Callable
from functools import partial

from longhold.jobs.lease import Lease
from longhold.jobs.worker import Handler


class Guarded:
    """A handler whose tasks call `check` when they begin, and again before each of their transactions.

    `check` stops the task by raising `Wait` or an error.
    """

    def __init__(self, handler: Handler, check: Callable[[Lease], None]) -> None:
        self._handler = handler
        self._check = check

    def plan(self, lease: Lease) -> None:
        self._check(lease)
        lease.precondition = partial(self._check, lease)
        getattr(self._handler, lease.task.step)(lease)

    work = recall = finish = plan
