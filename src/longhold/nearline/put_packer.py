"""Read a batch of items from disk into one pack."""

import errno
import os
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from longhold.format.wire import WireWriter
from longhold.format.writer import PackWriter, expected_size, max_overhead
from longhold.fs.cursor import Cursor
from longhold.fs.guard import Guard
from longhold.fs.reading import (
    CHUNK_SIZE,
    Changed,
    OpenFile,
    describe,
    directory_xattrs,
    is_unchanged,
    kind_of,
    special,
    unreadable,
)
from longhold.model import Entry, Finding, Pack
from longhold.nearline.put_items import PutItem
from longhold.packio.content import pack_of
from longhold.privilege.access import Advance

MAX_TRIES = 3
# How much the files of one pack may have grown since they were planned.
_GROWTH = 64 * 2**20


class Packed(Struct):
    pack: Pack
    entries: list[Entry]
    findings: list[Finding]
    left_over: list[PutItem]  # These go into another pack, as a tar may hold each name only once.
    void_size: int


def max_pack_size(items: list[PutItem]) -> int:
    return max_content(items) + max_overhead(len(items))


def expected_pack_size(items: list[PutItem]) -> int:
    sizes = [item.size for item in items if item.kind == "file" and not (item.link_target or item.reusable)]
    return expected_size([item.path for item in items], sizes)


def max_content(items: list[PutItem]) -> int:
    return sum(item.size for item in items) + _GROWTH


class ItemReader:
    def __init__(
        self, guard: Guard, advance: Advance, writer: PackWriter | WireWriter, items: list[PutItem]
    ) -> None:
        self.findings: list[Finding] = []
        self.left_over: list[PutItem] = []
        self._writer = writer
        self._guard = guard
        self._items = items
        self._advance = advance
        self._room = _GROWTH

    def chunks(self) -> Iterator[bytes]:
        writer = self._writer
        with Cursor(guard=self._guard) as cursor:
            for item in self._items:
                if writer.index_is_full:
                    self.left_over.append(item)
                    continue
                try:
                    is_plain = item.kind == "file" and not (item.link_target or item.reusable or item.tries)
                    if not is_plain and self._add_without_content(cursor, item):
                        continue
                    with OpenFile(*cursor.locate(item.path), self._guard) as file:
                        entry = file.describe(item.path)
                        if entry.size != item.size:
                            self._allow_growth(item, entry.size)
                        if entry.size <= CHUNK_SIZE:
                            writer.add(entry, file.read())
                            self._advance(1, entry.size)
                        else:
                            yield from writer.stream(entry, self._counted(file))
                    if item.other_names:
                        self._add_names(cursor, entry, item.other_names)
                except OSError as error:
                    self._give_up_or_retry(item, error)
                if writer.has_chunk:
                    yield from writer.flush()
        yield from writer.close()

    def _allow_growth(self, item: PutItem, size: int) -> None:
        growth, item.size = size - item.size, size
        if growth > self._room:
            raise Changed
        self._room -= growth

    def _counted(self, file: OpenFile) -> Iterator[bytes]:
        for chunk in file.chunks():
            self._advance(0, len(chunk))
            yield chunk
        self._advance(1, 0)

    def _add_without_content(self, cursor: Cursor, item: PutItem) -> bool:
        """Add an item that needs no content. Return False if it is a file that must be read."""
        self._advance(0, 0)
        if item.kind == "gone":
            self._writer.note(Entry(item.path, "gone"))
            return True
        if item.reusable and item.is_carried:
            self._carry(item.reusable, item.other_names)
            return True
        status = cursor.lstat(item.path)
        kind = kind_of(status)
        if kind == "file" and item.reusable:
            if is_unchanged(item.reusable, status):
                self._writer.reuse(item.reusable)
                self._advance(1, item.reusable.size)
                self._add_names(cursor, item.reusable, item.other_names)
            else:
                self.left_over.append(item.with_content(status.st_size))
            return True
        if kind == "file":
            if not item.link_target or not is_unchanged(item.link_target, status):
                return False
            stored = replace(item.link_target, content_pack=pack_of(item.link_target))
            self._add_names(cursor, stored, (item.path, *item.other_names))
            return True
        self.left_over += [PutItem(path, "file", tries=item.tries + 1) for path in item.other_names]
        if kind is None:
            self.findings.append(special(item.path, status))
            return True
        entry = describe(item.path, kind, status)
        if kind == "symlink":
            folder, name = cursor.locate(item.path)
            entry.target = os.readlink(name, dir_fd=folder)
        else:
            entry.xattrs = directory_xattrs(cursor, item.path)
        self._writer.note(entry)
        return True

    def _carry(self, entry: Entry, other_names: tuple[bytes, ...]) -> None:
        if not entry.has_content:
            self._writer.note(entry)
        elif entry.size:
            self._writer.reuse(entry)
        else:
            entry.sha256 = None
            self._writer.add(entry, b"")
        for path in other_names:
            self._writer.link(entry, path)

    def _add_names(self, cursor: Cursor, file: Entry, paths: tuple[bytes, ...]) -> None:
        for path in paths:
            try:
                status = cursor.lstat(path)
            except OSError as error:
                self.findings.append(unreadable(path, error))
                continue
            if is_unchanged(file, status):
                self._writer.link(file, path)
                self._advance(1, 0)
            else:
                self.left_over.append(PutItem(path, "file", status.st_size, tries=1))

    def _give_up_or_retry(self, item: PutItem, error: OSError) -> None:
        # ELOOP means that a link has replaced the file, and EINVAL that a file has replaced the link.
        has_changed = isinstance(error, Changed) or error.errno in (errno.ELOOP, errno.EINVAL)
        if has_changed and item.tries + 1 < MAX_TRIES:
            self.left_over.append(replace(item, tries=item.tries + 1))
            return
        self.findings.append(unreadable(item.path, error))
        if has_changed:
            self.findings += [unreadable(path, error) for path in item.other_names]
        elif item.other_names:
            other = item.with_content(item.reusable.size) if item.reusable else item
            self.left_over.append(replace(other, path=item.other_names[0], other_names=item.other_names[1:]))


class Packer(ItemReader):
    def __init__(
        self, guard: Guard, advance: Advance, pack_id: str, info: dict[str, str], items: list[PutItem]
    ) -> None:
        self._pack = PackWriter(pack_id, info)
        super().__init__(guard, advance, self._pack, items)

    def close(self) -> None:
        pass

    def outcome(self) -> Packed:
        return Packed(
            self._pack.pack, self._pack.entries, self.findings, self.left_over, self._pack.void_size
        )
