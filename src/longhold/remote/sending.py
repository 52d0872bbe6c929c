"""The client's side of a put: plan against the server's catalog, and send one pack after another."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from longhold.config.settings import PackSettings
from longhold.disk.guard import TRUSTING
from longhold.errors import TransferEnded
from longhold.nearline.messages import Turn
from longhold.nearline.put_packer import ItemReader, max_content
from longhold.nearline.put_plan import Batches, Extent, Item, Planner, after_claiming, planned_for
from longhold.pack.batching import Batcher
from longhold.pack.wire import WireWriter
from longhold.remote.transfer import Transfer

_POLL_SECONDS = 0.3
# The server commits these while the next is read and sent.
_UNCONFIRMED = 2


def await_turn(transfer: Transfer, extent: Extent) -> Turn:
    while True:
        turn: Turn = transfer.call("turn", extent, Turn)
        transfer.waiting_for = turn.waiting_for
        if not turn.waiting_for:
            return turn
        time.sleep(_POLL_SECONDS)


class Sender:
    def __init__(self, transfer: Transfer, settings: PackSettings) -> None:
        self._transfer = transfer
        self._settings = settings
        self._packs = 0
        self._left_over: list[Item] = []
        self._under_way: deque[tuple[Future[None], WireWriter]] = deque()

    def send_all(self, planner: Planner, has_quota: bool) -> int:
        """Returns how many packs the server has stored."""
        transfer = self._transfer
        planned: Iterable[Batches] = planner.batches(self._settings, transfer.advance, transfer.report)
        if has_quota:
            planned = after_claiming(planned, lambda size: transfer.report(claim=size))
        pool = ThreadPoolExecutor(_UNCONFIRMED + 1, "longhold-send")
        try:
            for batches in planned:
                transfer.tally += planned_for(batches)
                for items in batches:
                    self._send(pool, items)
            transfer.is_planning, transfer.tally.unchanged = False, planner.unchanged
            transfer.report(planner.findings)
            while self._left_over:
                batcher, again, self._left_over = Batcher[Item](self._settings), self._left_over, []
                for items in batcher.add(again) + batcher.rest():
                    self._send(pool, items)
            self._confirm(0)
            return self._packs
        except BaseException:
            transfer.stop(TransferEnded("this run has ended"))
            raise
        finally:
            pool.shutdown(wait=False)

    def _send(self, pool: ThreadPoolExecutor, items: list[Item]) -> None:
        """Returns when all is read. Two threads that read small files would only slow each other down."""
        writer, is_read = WireWriter(), threading.Event()
        reader = ItemReader(TRUSTING, self._transfer.advance, writer, items)

        def chunks() -> Iterator[bytes]:
            yield from reader.chunks()
            is_read.set()

        bounds = max_content(items), sum(item.name_count for item in items)
        sending = pool.submit(self._transfer.send_pack, chunks(), *bounds)
        sending.add_done_callback(lambda _: is_read.set())
        is_read.wait()
        self._under_way.append((sending, writer))
        self._confirm(_UNCONFIRMED)
        self._left_over += reader.left_over
        if reader.findings:
            self._transfer.report(reader.findings)

    def _confirm(self, leave: int) -> None:
        while len(self._under_way) > leave or any(one.done() for one, _ in self._under_way):
            sending, writer = self._under_way.popleft()
            sending.result()
            self._packs += bool(writer.listed)
            self._transfer.has_progressed |= bool(writer.listed)
