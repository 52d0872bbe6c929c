"""Make the wall clock of this process jump. The monotonic clocks and the times of files stay right."""

import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from unittest import mock


@contextmanager
def wrong_by(days):
    real_time_ns = time.time_ns

    def time_ns():
        return real_time_ns() + days * 86_400 * 10**9

    class Shifted(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=days)

    # `datetime.now` is written in C and ignores `time.time`, so the module that calls it gets another class.
    with (
        mock.patch("longhold.util.clock.datetime", Shifted),
        mock.patch.multiple(time, time=lambda: time_ns() / 10**9, time_ns=time_ns),
    ):
        yield
