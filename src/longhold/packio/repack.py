"""Write a pack's successor, which has only the files that are still wanted, each from a copy that has it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from longhold.catalog import contents, endings, journal, pack_contents, repacks
from longhold.catalog.packs import StoredPack
from longhold.errors import Damaged, Offline, TryAgain
from longhold.format.records import PackAdded, PackRepacked, shifts_of
from longhold.format.writer import PackWriter, expected_size, max_overhead
from longhold.jobs.lease import Lease
from longhold.journal import identity
from longhold.model import Entry
from longhold.packio import streaming
from longhold.packio.availability import require_online
from longhold.packio.builder import new_pack
from longhold.packio.erased_lines import without_purged_names
from longhold.packio.indexes import read_entries
from longhold.packio.reader import PackReader, discarding
from longhold.repository import Repository
from longhold.util.names import show

_IN_MEMORY = 4 * 2**20
_IF_LOST = (
    "Verify the holding to see which files are lost (`longhold verify`), and then delete those files too."
)


class BeyondRepair(Damaged):
    """No copy has a file that is still wanted, or the catalog does not know all of the holding's files."""


class Repacked(NamedTuple):
    old_size: int
    new_size: int


def repack(
    repo: Repository,
    lease: Lease,
    stored: StoredPack,
    from_nlds: Sequence[Entry] = (),
    read_nlds: Callable[[Entry], Iterator[bytes]] | None = None,
) -> Repacked | None:
    """Write and commit the successor. Return None if the pack has a successor already, or is retired.

    The files `from_nlds`, which the pack only lists, get their content in the successor.
    """
    with repo.catalog.reading() as tx:
        if not repacks.can_repack(tx, stored.number):
            return None
        before = repacks.status_of(tx, stored.number)
        added = journal.record(tx, before.origin).change
        assert isinstance(added, PackAdded)
        if repacks.has_unlisted(tx, stored.holding_id):
            problem = (
                "the last rebuild of the catalog could not read the complete list of files of "
                f"'{added.holding.label}'"
            )
            hint = (
                "Rebuild the catalog again when all stores are available (`longhold rebuild`). If that "
                "does not help, restore the remaining files, put them under a new label, and delete this "
                "holding."
            )
            raise BeyondRepair(problem, hint)
    lines = _successor_index(repo, stored, added.holding.uid)
    files = [line for line in lines if line.is_packed]
    substitutes = _find_substitutes(repo, lease, stored, files)
    converted = {file.offset: file for file in from_nlds}
    lines = [
        replace(line, size=converted[line.offset].size) if line.offset in converted else line
        for line in lines
    ]
    files += (line for line in lines if line.offset in converted)
    left_in_nlds = [line for line in lines if line.is_in_nlds and line.offset not in converted]
    fetched = {offset: partial(read_nlds, file) for offset, file in converted.items() if read_nlds}
    identity.prepare(repo, repo.primary)
    with new_pack(repo, lease, added.holding, added.version) as pack:
        writer, content = PackWriter(pack.id, pack.info), sum(file.size for file in files)
        moves: dict[int, int] = {}
        chunks = _chunks(repo, lease, stored, lines, substitutes, fetched, writer, moves)
        expected = expected_size([line.path for line in lines], [file.size for file in files])
        pack.write(chunks, content + max_overhead(len(lines)), expected)
        pack.read_back(writer.pack, writer.entries)
        with lease.transaction() as tx:
            if not repacks.can_repack(tx, stored.number):
                return None
            if repacks.status_of(tx, stored.number) != before:
                raise TryAgain(
                    f"more files were purged from the pack {stored.pack.id} while it was being rewritten"
                )
            content += sum(line.size for line in left_in_nlds)
            shifts, in_nlds = shifts_of(sorted(moves.items())), len(left_in_nlds) or UNSET
            change = PackRepacked(stored.number, writer.pack, content, shifts, in_nlds=in_nlds)
            pack.commit(tx, change, lines)
    return Repacked(stored.pack.size, writer.pack.size)


def _find_substitutes(
    repo: Repository, lease: Lease, stored: StoredPack, files: list[Entry]
) -> dict[int, Entry]:
    """For each file that cannot be read or healed, find the same content where a user has put it again.

    The result is keyed by the offset of the lost file.
    """
    copies_of, found = cache(lambda number: repo.locate(number)[1]), {}

    def is_lost(number: int, offset: int) -> bool:
        return all(copy.lacks(offset) for copy in copies_of(number))

    marked = (file for file in files if file.size and is_lost(stored.number, file.offset))
    placed = (replace(file, pack=stored.number) for file in marked)
    lost = [file for file, _ in PackReader(repo).read_files(placed, discarding(lambda _: lease.advance()))]
    if not lost:
        return {}
    with lease.transaction(patient=True) as tx:
        contents.build(tx, stored.holding_id)
        others = contents.with_digests(tx, stored.holding_id, {file.sha256 or b"" for file in lost})
        # The line of a deleted file has lost its path, so it is named after an entry that refers to it.
        names = pack_contents.files_in(tx, stored)
    sound = {file.sha256: file for file in others if not is_lost(*file.location)}
    for file in lost:
        if not (match := sound.get(file.sha256)):
            path = show(names.get(file.offset, file).path)
            raise BeyondRepair(
                f"the file {path} has no good copy in any store, so the tar file that contains it cannot be "
                f"rewritten (pack {stored.pack.id})",
                _IF_LOST,
            )
        found[file.offset] = match
    return found


def read_endings(repo: Repository, lease: Lease, stored: StoredPack) -> None:
    """Save the endings of the pack's index in the catalog. If no copy has the index, mark it as dirty."""
    listed = _index_of(repo, stored)
    with lease.transaction() as tx:
        endings.replace(tx, stored.number, listed or ())
        if listed is None:
            repacks.mark_dirty(tx, stored.number)


def _index_of(repo: Repository, stored: StoredPack) -> list[Entry] | None:
    """Return None if no copy has the index."""
    stores = [repo.stores[copy.store] for copy in repo.locate(stored.number)[1]]
    with repo.catalog.reading() as tx:
        change = journal.record(tx, stored.number).change
    assert isinstance(change, PackAdded | PackRepacked)
    try:
        return read_entries(stores, change)
    except Offline:
        for store in stores:
            require_online(stored, store)
        raise
    except Damaged:
        return None


def _successor_index(repo: Repository, stored: StoredPack, uid: str) -> list[Entry]:
    """Return the lines of the successor's index, still with the old offsets."""
    if (listed := _index_of(repo, stored)) is None:
        with repo.catalog.reading() as tx:
            return without_purged_names(tx, stored, uid, pack_contents.index_of(tx, stored))
    with repo.catalog.reading() as tx:  # One snapshot, because entries may move to the trash and back.
        kept = set(repacks.surviving(tx, stored.holding_id, stored.number, [line.path for line in listed]))
        wanted = {
            line.offset for line in listed if line.path in kept and line.has_content and not line.content_pack
        }
        if any(line.is_packed and line.offset not in wanted for line in listed):
            wanted |= repacks.referenced_offsets(tx, stored.number)

    def successor_of(line: Entry) -> Entry:
        if line.kind == "gone" or (line.path in kept and line.kind != "deleted"):
            return line
        if line.kind == "directory":  # A `deleted` line would also end the entries in the directory.
            return Entry(line.path, "directory")
        if line.is_packed and line.offset in wanted:
            return Entry(line.path, "deleted", line.size, sha256=line.sha256, offset=line.offset)
        return Entry(line.path, "deleted")

    with repo.catalog.reading() as tx:
        return without_purged_names(tx, stored, uid, list(map(successor_of, listed)))


def _chunks(
    repo: Repository,
    lease: Lease,
    stored: StoredPack,
    lines: list[Entry],
    substitutes: dict[int, Entry],
    fetched: Mapping[int, Callable[[], Iterator[bytes]]],
    writer: PackWriter,
    moves: dict[int, int],
) -> Iterator[bytes]:
    """Yield the successor's bytes, and fill `moves` with the new offset for each old one."""
    for group in _groups(lines):
        own = (line for line in group if line.is_packed and line.offset not in substitutes)
        small = _read_small_files(repo, stored, [line for line in own if 0 < line.size <= _IN_MEMORY])
        for line in group:
            new = replace(line)
            if line.is_in_nlds:
                if fetch := fetched.get(line.offset):
                    yield from writer.stream(new, _counted(lease, fetch))
                else:
                    writer.note(new)
                moves[line.offset] = new.offset
                continue
            if not line.is_packed:
                new.offset = moves[line.offset] if line.has_content and not line.content_pack else line.offset
                writer.note(new)
                continue
            if line.offset in small or not line.size:
                writer.add(new, small.get(line.offset, b""), may_reuse=False)
                lease.advance(size=line.size)
            else:
                source = substitutes.get(line.offset) or replace(line, pack=stored.number)
                yield from writer.stream(
                    new, _counted(lease, partial(streaming.stream, repo, source, range(source.size)))
                )
            moves[line.offset] = new.offset
        yield from writer.flush()
    yield from writer.close()


def _groups(lines: list[Entry]) -> Iterator[list[Entry]]:
    """Split the lines into runs whose small files fit in memory together."""
    start = size = 0
    for place, line in enumerate(lines, 1):
        if (size := size + line.size * line.is_packed) >= _IN_MEMORY or place == len(lines):
            yield lines[start:place]
            start, size = place, 0


def _read_small_files(repo: Repository, stored: StoredPack, files: list[Entry]) -> dict[int, bytes]:
    found: dict[int, bytes] = {}
    placed = (replace(file, pack=stored.number) for file in files)
    for _, why in PackReader(repo).read_files(
        placed, lambda file, chunks: found.update({file.offset: b"".join(chunks)})
    ):
        raise TryAgain(why)  # The damage is now recorded, so the next attempt takes it into account.
    return found


def _counted(lease: Lease, read: Callable[[], Iterator[bytes]]) -> Iterator[bytes]:
    try:
        for chunk in read():
            lease.advance(size=len(chunk))
            yield chunk
    except Damaged as error:
        raise TryAgain(str(error)) from error
