"""Look at the stores from outside, unplug them and damage them."""

import hashlib
import io
import json
import random
import tarfile
from pathlib import Path
from typing import NamedTuple

from tests.support.faults import damage, flip_at, packs_in, parity_of, records_in, rewrite
from tests.support.sectors import within_promise

# Their folders in the home. The model treats the last two as mounts, which a backup of the home leaves out.
FOLDERS = {"one": "store", "two": "second", "tape": "tape"}


class Pack(NamedTuple):
    """A pack as it was first written."""

    body: bytes
    offsets: dict  # The offset of each content that the pack holds.
    listed: set  # The content that its index names. That includes references to content in other packs.
    index: slice


class Copy(NamedTuple):
    pack_id: str
    file: Path  # The pack's own file, or its bundle.
    start: int
    body: bytes


class Stores:
    def __init__(self, home, names, contents):
        """`contents` has all that users have written, by SHA-256."""
        self.names = names
        self.unplugged = None
        self._home, self._contents = home, contents
        self._packs = {}

    def folder(self, name):
        return self._home.parent / "unplugged" if name == self.unplugged else self._home / FOLDERS[name]

    @property
    def plugged(self):
        return [name for name in self.names if name != self.unplugged]

    def unplug(self, name):
        """An empty folder stays, as a mount point does."""
        mount_point, self.unplugged = self.folder(name), name
        mount_point.rename(self.folder(name))
        mount_point.mkdir()

    def replug(self):
        self.folder(self.unplugged).rename(self._home / FOLDERS[self.unplugged])
        self.unplugged = None

    def copies(self, *names):
        found = [copy for name in names for copy in _copies_in(self.folder(name))]
        for copy in found:
            if copy.pack_id not in self._packs:
                self._packs[copy.pack_id] = self._read_pack(copy.body)
        return found

    def _read_pack(self, body):
        with tarfile.open(fileobj=io.BytesIO(body)) as tar:
            member = next(entry for entry in tar if entry.name.endswith("/index.jsonl"))
        index = slice(member.offset_data, member.offset_data + member.size)
        lines = [line for line in map(json.loads, body[index].splitlines()) if line.get("sha256")]
        own = (line for line in lines if line["kind"] != "hardlink" and not line.get("reused"))
        offsets = {self._contents[line["sha256"]]: line["offset"] for line in own}
        return Pack(body, offsets, {self._contents[line["sha256"]] for line in lines}, index)

    def intact(self, *names):
        """Return the pairs of pack id and content that are intact in at least one of these stores."""
        return {
            (copy.pack_id, content)
            for copy in self.copies(*names)
            for content, offset in self._packs[copy.pack_id].offsets.items()
            if copy.body.startswith(content, offset)
        }

    def not_in(self, *names):
        """Return the content that some pack has intact, but not in these stores."""
        return {content for _, content in self.intact(*self.names) - self.intact(*names)}

    def listed_in(self, pack_ids):
        return {content for pack_id in pack_ids for content in self._packs[pack_id].listed}

    def pack_ids(self, *names):
        return {copy.pack_id for copy in self.copies(*names)}

    def sound_packs(self, name):
        return {copy.pack_id for copy in self.copies(name) if copy.body == self._packs[copy.pack_id].body}

    def records(self, *names):
        """Return what identifies each sound record, also after a purge has erased names from it."""
        return {number: (number, record["time"]) for number, record in self._records(*names).items()}

    def _records(self, *names):
        """Return the sound records by number, in order. The records on tape are left out."""
        found = {}
        for path in (path for name in names for path in records_in(self.folder(name))):
            body = path.read_bytes()
            if body.startswith(
                b'{"sha256":"%s","record":' % hashlib.sha256(body[86:-2]).hexdigest().encode()
            ):
                found.setdefault(int(path.stem), json.loads(body)["record"])
        return dict(sorted(found.items()))

    def live_packs(self, *names):
        """Return the holding's uid for each pack that the records name and have not retired, oldest first."""
        uids, ids = {}, {}
        for number, record in self._records(*names).items():
            change = record["change"]
            if "pack" in change:
                ids[number] = change["pack"]["id"]
                uids[number] = (
                    change["holding"]["uid"] if "holding" in change else uids.get(change["replaces"])
                )
            elif change["type"] == "packs-retired":
                for retired, _ in change["packs"]:
                    ids.pop(retired, None)
        return {pack_id: uids[number] for number, pack_id in ids.items()}

    def can_rebuild_from(self, *names):
        """Return whether these stores together have each record and each index."""
        last = max(int(path.stem) for name in self.names for path in records_in(self.folder(name)))
        indexed = {
            copy.pack_id
            for copy in self.copies(*names)
            if copy.body[(pack := self._packs[copy.pack_id]).index] == pack.body[pack.index]
        }
        return len(self.records(*names)) == last and self.live_packs(*names).keys() <= indexed

    def damage(self, name, part, choice):
        """Do damage that the object's parity cannot heal. Return False if the store has no such part."""
        if part == "record":
            if numbers := list(self.records(name)):
                flip_at(next(self.folder(name).glob(f"records/*/{_pick(numbers, choice):012}.json")), 100)
            return bool(numbers)
        if part == "file":
            return self._damage_file(name, choice)
        copies = {copy.pack_id: copy for copy in self.copies(name)}
        if not (pack_ids := [pack_id for pack_id in self.live_packs(*self.names) if pack_id in copies]):
            return False
        copy = copies[_pick(pack_ids, choice)]
        if part == "pack":
            copy.file.unlink()
        else:
            self._spoil(copy, self._packs[copy.pack_id].index.start if part == "index" else 0)
        return True

    def damage_sectors(self, name, choice, uids):
        """Damage every third object or parity file, within the promise. Return their former content."""
        rng, folder = random.Random(choice), self.folder(name)
        live = self.live_packs(*self.names)
        packs = [
            path for path in packs_in(folder) if live.get(path.stem) in uids
        ]  # The others are not repaired.
        objects = [path for path in packs + records_in(folder) if parity_of(path).exists()]
        chosen = {rng.choice([path, path, parity_of(path)]): None for path in objects if rng.random() < 1 / 3}
        before = {path: path.read_bytes() for path in chosen}
        for path in chosen:
            damage(
                path, lambda old: within_promise(old, rng.choice(["wrong sectors", "run", "tail"]), rng)[0]
            )
        return before

    def _damage_file(self, name, choice):
        if not (contents := sorted({content for _, content in self.intact(name)})):
            return False
        content = _pick(contents, choice)
        for copy in self.copies(name):
            if offset := self._packs[copy.pack_id].offsets.get(content):
                self._spoil(copy, offset)
        return True

    def _spoil(self, copy, offset):
        at = copy.start + offset
        rewrite(copy.file, lambda old: old[:at] + b"?" + old[at + 1 :])


def _pick(items, choice):
    return items[choice % len(items)]


def _copies_in(folder):
    for path in packs_in(folder):
        yield Copy(path.stem, path, 0, path.read_bytes())
    for path in folder.glob("bundles/*/*.tar"):
        with tarfile.open(path) as bundle:
            for member in (member for member in bundle if member.name.startswith("packs/")):
                yield Copy(
                    Path(member.name).stem, path, member.offset_data, bundle.extractfile(member).read()
                )
