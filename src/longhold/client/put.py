"""The client's side of a put: plan against the server's catalog, and send one pack after another."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from longhold.client.connection import BackgroundCall
from longhold.client.transfer import Transfer
from longhold.config.settings import PackSettings
from longhold.errors import TransferEnded
from longhold.format.batching import Batcher
from longhold.format.wire import WireWriter
from longhold.fs.guard import TRUSTING
from longhold.nearline.messages import WriteLock
from longhold.nearline.put_items import PutItem, digests_to_reuse, split_unconfirmed
from longhold.nearline.put_packer import ItemReader, expected_pack_size, max_content
from longhold.nearline.put_plan import Batches, Extent, Planner, after_claiming, planned_for

_POLL_SECONDS = 0.3
# How many packs the server may still be committing while the client reads and sends the next one.
_MAX_UNCONFIRMED = 2


def wait_for_write_lock(transfer: Transfer, extent: Extent) -> WriteLock:
    while True:
        lock: WriteLock = transfer.call("turn", extent, WriteLock)
        transfer.waiting_for = lock.waiting_for
        if not lock.waiting_for:
            return lock
        time.sleep(_POLL_SECONDS)


class PackSender:
    def __init__(self, transfer: Transfer, settings: PackSettings) -> None:
        self._transfer = transfer
        self._settings = settings
        self._packs = 0
        self._left_over: list[PutItem] = []
        self._uploads: deque[tuple[BackgroundCall[None], WireWriter]] = deque()

    def send_all(self, planner: Planner, has_quota: bool) -> int:
        """Send everything that the planner yields. Return how many packs the server has stored."""
        transfer = self._transfer
        planned: Iterable[Batches] = planner.batches(self._settings, transfer.advance, transfer.report)
        if has_quota:
            planned = after_claiming(planned, lambda size: transfer.report(claim=size))
        try:
            for batches in planned:
                transfer.tally += planned_for(batches)
                transfer.tally.unchanged = planner.counts.unchanged
                for items in batches:
                    self._send(items)
                self._send_left_over(self._settings.max_entries)
            transfer.tally = replace(
                transfer.tally, unchanged=planner.counts.unchanged, ignored=planner.counts.ignored
            )
            transfer.is_planning = False
            transfer.report(planner.findings)
            self._send_left_over(1)
            self._confirm(0)
            return self._packs
        except BaseException:
            transfer.stop(TransferEnded("this run has ended"))
            raise

    def _send_left_over(self, at_least: int) -> None:
        while len(self._left_over) >= at_least:
            batcher, left_over, self._left_over = Batcher[PutItem](self._settings), self._left_over, []
            for items in batcher.add(left_over) + batcher.rest():
                self._send(items)

    def _send(self, items: list[PutItem]) -> None:
        """Start sending a pack, and return once its files are read.

        Two threads that read small files would only slow each other down.
        """
        if any(item.waits for item in items):
            self._confirm(0)
        confirmed = self._transfer.confirm_content(digests_to_reuse(items))
        items, unconfirmed = split_unconfirmed(items, confirmed)
        self._left_over += unconfirmed
        if not items:
            return
        writer, is_read = WireWriter(), threading.Event()
        reader = ItemReader(TRUSTING, self._transfer.advance, writer, items)

        def chunks() -> Iterator[bytes]:
            yield from reader.chunks()
            is_read.set()

        bounds = max_content(items), sum(item.name_count for item in items), expected_pack_size(items)
        sending = BackgroundCall(partial(self._transfer.send_pack, chunks(), *bounds), on_end=is_read.set)
        self._transfer.wait(is_read)
        self._uploads.append((sending, writer))
        self._confirm(_MAX_UNCONFIRMED)
        self._left_over += reader.left_over
        if reader.findings:
            self._transfer.report(reader.findings)

    def _confirm(self, max_pending: int) -> None:
        """Collect the finished uploads, and wait until at most `max_pending` are left."""
        while len(self._uploads) > max_pending or any(upload.ended.is_set() for upload, _ in self._uploads):
            sending, writer = self._uploads.popleft()
            self._transfer.wait(sending.ended)
            sending.result()
            self._packs += bool(writer.listed)
            self._transfer.stored += writer.listed
