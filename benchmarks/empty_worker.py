"""A worker whose gets are as many empty tasks as their request says. All else is as in `longhold run`."""

import signal
import threading

from longhold import Archive
from longhold.jobs.lease import Lease
from longhold.model import Tally


class Nothing:
    def plan(self, lease: Lease) -> None:
        lease.complete(Tally(), work=range(lease.request(int)))

    def work(self, lease: Lease) -> None:
        pass

    finish = work


stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stop.set())
with Archive() as archive:
    archive._app.handlers["get"] = Nothing()
    archive.run(["transfer-get"], stop=stop)
