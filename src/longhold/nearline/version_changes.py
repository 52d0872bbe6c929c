"""Compare two versions of a holding."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from longhold.model import Entry, Finding, Version
from longhold.model.history import FileChange, How, change_of, content_mark
from longhold.nearline.archived import VersionReader, former_paths, incompleteness_findings
from longhold.util.names import split
from longhold.util.spill import Spill

_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.Decoder(Entry).decode


class Changes:
    """Yields the changes by path, once. After that, `counts` has the number of each kind."""

    def __init__(
        self, old: VersionReader | None, new: VersionReader, versions: list[Version], warnings: list[Finding]
    ) -> None:
        """Without `old`, everything in the new version counts as added."""
        self.holding = new.holding
        self.old, self.new = old.version if old else None, new.version
        self.findings = [*warnings, *incompleteness_findings(new.version)]
        self.counts: Counter[How] = Counter()
        self._readers = old, new
        between = range(old.version.number + 1 if old else 0, new.version.number + 1)
        self._moves = [version for version in versions if version.moved_from and version.number in between]

    def __iter__(self) -> Iterator[FileChange]:
        with Spill() as ended, Spill() as added, Spill() as by_path:
            old, new = self._readers
            if old:
                ended.update((entry.path, _encode(entry)) for entry in _only_in(old, new))
            for change in self._changes(_only_in(new, old), ended, added):
                by_path.add(change.path + b"\0" + change.change.encode(), _encode(change))
            for _, body in by_path.items():
                yield (change := msgspec.msgpack.decode(body, type=FileChange))
                self.counts[change.change] += 1

    def _changes(self, begun: Iterator[Entry], ended: Spill, added: Spill) -> Iterator[FileChange]:
        """An entry of `ended` is emptied when it has been paired with a new one."""
        for entry in begun:
            paths = [*(path for _, path in former_paths(self._moves, entry.path)), entry.path]
            if not (body := next(filter(None, map(ended.get, paths)), None)):
                added.add(entry.path, _encode(entry))
                continue
            ended.add((before := _decode(body)).path)
            if content_mark(before) != content_mark(entry):
                yield change_of("changed", entry, self.new, before.path)
            elif before.path != entry.path:
                yield change_of("moved", entry, self.new, before.path)
        yield from self._added_removed_or_renamed(ended, added)

    def _added_removed_or_renamed(self, ended: Spill, added: Spill) -> Iterator[FileChange]:
        with Spill() as removed, Spill() as renamed:
            left = (_decode(body) for _, body in ended.items() if body)
            removed.update((_same_name(entry) + entry.path, _encode(entry)) for entry in left)
            for prefix_of in (
                _same_name,
                _same_content,
            ):  # Of equal files, one with the same name comes first.
                for entry in (_decode(body) for path, body in added.items() if renamed.get(path) is None):
                    prefix = prefix_of(entry)
                    if (key := removed.floor(prefix + b"\xff" * 8)) and key.startswith(prefix):
                        yield change_of("moved", entry, self.new, _decode(removed.pop(key)).path)
                        renamed.add(entry.path)
            yield from (change_of("removed", _decode(body), self.new) for _, body in removed.items())
            new = (body for path, body in added.items() if renamed.get(path) is None)
            yield from (change_of("added", _decode(body), self.new) for body in new)


def _only_in(one: VersionReader, other: VersionReader | None) -> Iterator[Entry]:
    """Yield the files and links of one version whose entry the other version does not share."""
    number = other.version.number if other else 0
    for entry in one.beneath(b"/"):
        if entry.kind != "directory" and not entry.since <= number < (entry.until or number + 1):
            yield entry


def _same_name(entry: Entry) -> bytes:
    return content_mark(entry) + b"\0" + split(entry.path)[1] + b"\0"


def _same_content(entry: Entry) -> bytes:
    """All empty files are equal, so one of them counts as moved only if it has kept its name."""
    return content_mark(entry) + b"\0" if entry.size or not entry.has_content else _same_name(entry)
