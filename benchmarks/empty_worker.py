"""A worker like `longhold run`, except that a get runs as many empty tasks as its request says."""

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
    archive._app._storages[0].handlers["get"] = Nothing()
    archive.run(["transfer-get"], stop=stop)
