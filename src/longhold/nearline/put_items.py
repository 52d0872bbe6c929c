"""The items of a put, and the search for files whose content need not be stored."""

from collections.abc import Container, Iterable, Iterator

import msgspec
from msgspec import Struct

from longhold.errors import Conflict
from longhold.format.checksums import content_key
from longhold.fs.reading import MIN_SAMPLED_SIZE
from longhold.model import Entry, Kind
from longhold.nearline.archived import PAGE, VersionReader
from longhold.nearline.survey import Inspector
from longhold.util.iterate import batched
from longhold.util.names import show
from longhold.util.spill import Spill


class PutItem(Struct, array_like=True, omit_defaults=True, gc=False):
    """A path to store. Its status is read again when it is packed."""

    path: bytes
    kind: Kind
    size: int = 0  # Of the content that is to be stored.
    other_names: tuple[bytes, ...] = ()
    link_target: Entry | None = None  # The file is a hard link to this entry of the holding.
    tries: int = 0
    reusable: Entry | None = None  # The file as it was read, if the holding is expected to have its content.
    # The item waits for the put's earlier packs. For a file, they are expected to bring its content.
    waits: bool = False
    is_carried: bool = False  # `reusable` is an entry of a moved folder that is only in the archive.

    @property
    def name_count(self) -> int:
        return 1 + len(self.other_names)

    def with_content(self, size: int) -> "PutItem":
        """Return an item for the same file, whose content is to be stored after all."""
        return PutItem(self.path, "file", size, self.other_names, tries=self.tries)


class ContentMatcher:
    """Reads a file in advance only if its size and its sample match other content, so most are read once."""

    def __init__(self, holding: VersionReader | None, survey: Inspector) -> None:
        self.has_repeats = False
        self._holding = holding
        self._survey = survey
        self._seen_keys = Spill()  # Of this put's large files. Small files are compared within each pack.
        self._repeats = Spill()

    def __enter__(self) -> "ContentMatcher":
        return self

    def __exit__(self, *_: object) -> None:
        self._seen_keys.close()
        self._repeats.close()

    def match(self, items: list[PutItem]) -> list[PutItem]:
        """Mark the files whose content the holding has. Keep the repeats back, and return the other items."""
        smallest = 1 if self._holding else MIN_SAMPLED_SIZE
        if not (files := [item for item in items if item.size >= smallest]):
            return items
        large = [item.path for item in files if item.size >= MIN_SAMPLED_SIZE]
        samples = dict(zip(large, self._survey.samples(large) if large else (), strict=True))
        # Content that was stored without a sample has its size as its key.
        keys = {item.path: (item.size, content_key(item.size, samples.get(item.path))) for item in files}
        asked = sorted({key for pair in keys.values() for key in pair})
        known = self._holding.known_content_keys(asked) if self._holding else set()
        self._read([item for item in files if not known.isdisjoint(keys[item.path])], is_repeat=False)
        sampled = (item for item in files if not item.reusable and samples.get(item.path) is not None)
        repeats = {item.path: item for item in sampled if self._is_seen(keys[item.path][1])}
        self._repeats.update((path, msgspec.msgpack.encode(item)) for path, item in repeats.items())
        self.has_repeats |= bool(repeats)
        return [item for item in items if item.path not in repeats]

    def repeats(self) -> Iterator[list[PutItem]]:
        """Read and yield the files that must be packed after all others, as those may bring their content."""
        for bodies in batched((body for _, body in self._repeats.items()), PAGE):
            self._read(
                files := [msgspec.msgpack.decode(body, type=PutItem) for body in bodies], is_repeat=True
            )
            yield files

    def _is_seen(self, key: int) -> bool:
        is_seen = self._seen_keys.get(key.to_bytes(8)) is not None
        self._seen_keys.add(key.to_bytes(8))
        return is_seen

    def _read(self, files: list[PutItem], is_repeat: bool) -> None:
        read = self._survey.entries([item.path for item in files]) if files else []
        digests = [entry.sha256 for entry in read if entry and entry.sha256 and not is_repeat]
        stored = self._holding.reusable_digests(digests) if self._holding and digests else set()
        for item, entry in zip(files, read, strict=True):
            if entry and entry.size == item.size and (is_repeat or entry.sha256 in stored):
                item.size, item.reusable, item.waits = 0, entry, is_repeat


def digests_to_reuse(items: Iterable[PutItem]) -> set[bytes]:
    return {
        item.reusable.sha256
        for item in items
        if item.reusable and item.reusable.sha256 and item.reusable.size
    }


def split_unconfirmed(
    items: list[PutItem], confirmed: Container[bytes | None]
) -> tuple[list[PutItem], list[PutItem]]:
    """Return the items that can be packed as planned, and new items for those that must be stored."""
    good, failed = list[PutItem](), list[PutItem]()
    for item in items:
        if (
            not (
                item.reusable
                and (item.reusable.size or item.reusable.is_in_nlds)
                and item.reusable.has_content
            )
            or item.reusable.sha256 in confirmed
        ):
            good.append(item)
        elif item.reusable.is_in_nlds:
            raise Conflict(
                f"the move was not finished, because only NLDS has the content of {show(item.path)} so far",
                "Repeat the put when an operator has converted the holding (`longhold import-nlds "
                "--convert`).",
            )
        elif item.is_carried:
            raise Conflict(
                f"the move was not finished, because the archived file for {show(item.path)} cannot be read, "
                "and it is not on disk",
                "Repair the archive (`longhold verify --repair`), finish any purge (`longhold purge`), and "
                "repeat the put. Or let the new version have only what is on disk (`--snapshot`).",
            )
        else:
            failed.append(item.with_content(item.reusable.size))
    return good, failed
