"""The client's side of a put: plan against the server's catalog, and send one pack after another."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from longhold.client.background import Background
from longhold.client.transfer import Transfer
from longhold.config.settings import PackSettings
from longhold.errors import TransferEnded
from longhold.format.batching import Batcher
from longhold.format.wire import WireWriter
from longhold.fs.guard import TRUSTING
from longhold.nearline.messages import WriteLock
from longhold.nearline.put_packer import ItemReader, max_content
from longhold.nearline.put_plan import Batches, Extent, Item, Planner, after_claiming, planned_for

_POLL_SECONDS = 0.3
# The server commits these while the next is read and sent.
_UNCONFIRMED = 2


def await_turn(transfer: Transfer, extent: Extent) -> WriteLock:
    while True:
        turn: WriteLock = transfer.call("turn", extent, WriteLock)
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
        self._under_way: deque[tuple[Background[None], WireWriter]] = deque()

    def send_all(self, planner: Planner, has_quota: bool) -> int:
        """Returns how many packs the server has stored."""
        transfer = self._transfer
        planned: Iterable[Batches] = planner.batches(self._settings, transfer.advance, transfer.report)
        if has_quota:
            planned = after_claiming(planned, lambda size: transfer.report(claim=size))
        try:
            for batches in planned:
                transfer.tally = replace(transfer.tally + planned_for(batches), unchanged=planner.unchanged)
                for items in batches:
                    self._send(items)
                self._send_left_over(self._settings.max_entries)
            transfer.is_planning, transfer.tally.unchanged = False, planner.unchanged
            transfer.report(planner.findings)
            self._send_left_over(1)
            self._confirm(0)
            return self._packs
        except BaseException:
            transfer.stop(TransferEnded("this run has ended"))
            raise

    def _send_left_over(self, at_least: int) -> None:
        while len(self._left_over) >= at_least:
            batcher, again, self._left_over = Batcher[Item](self._settings), self._left_over, []
            for items in batcher.add(again) + batcher.rest():
                self._send(items)

    def _send(self, items: list[Item]) -> None:
        """Returns when all is read. Two threads that read small files would only slow each other down."""
        writer, is_read = WireWriter(), threading.Event()
        reader = ItemReader(TRUSTING, self._transfer.advance, writer, items)

        def chunks() -> Iterator[bytes]:
            yield from reader.chunks()
            is_read.set()

        bounds = max_content(items), sum(item.name_count for item in items)
        sending = Background(partial(self._transfer.send_pack, chunks(), *bounds), then=is_read.set)
        self._transfer.wait(is_read)
        self._under_way.append((sending, writer))
        self._confirm(_UNCONFIRMED)
        self._left_over += reader.left_over
        if reader.findings:
            self._transfer.report(reader.findings)

    def _confirm(self, leave: int) -> None:
        while len(self._under_way) > leave or any(one.ended.is_set() for one, _ in self._under_way):
            sending, writer = self._under_way.popleft()
            self._transfer.wait(sending.ended)
            sending.result()
            self._packs += bool(writer.listed)
            self._transfer.stored += writer.listed
