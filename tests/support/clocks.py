"""Wrong clocks for code that runs in this process."""

from contextlib import contextmanager
from datetime import datetime

import pytest


@contextmanager
def clock_off_by(error):
    class Shifted(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + error

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("longhold.util.clock.datetime", Shifted)
        yield
