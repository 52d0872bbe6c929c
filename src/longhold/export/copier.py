"""What the BagIt and OCFL exports share: copy a version's files, and describe the rest in tag files."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from longhold.errors import Conflict, Damaged
from longhold.format.index import encode_line
from longhold.format.tar import payload_name
from longhold.fs.writing import Chunks
from longhold.model import Entry, Finding, Tally, as_json
from longhold.nearline.archived import PAGE, VersionReader, incompleteness_findings
from longhold.packio.content import group_by_pack
from longhold.util.iterate import batched
from longhold.util.names import as_folder, parent, show
from longhold.util.units import count

INDEX, ABOUT = b"longhold/index.jsonl", b"longhold/holding.json"

Named = tuple[bytes, Entry]


class VersionCopier:
    def __init__(self, progress: Callable[[Tally], None] | None) -> None:
        self.tally = Tally()
        self.versions: list[int] = []
        self._progress = progress
        self._shortfalls: list[Finding] = []
        self._links = self._escaped = 0

    def pages(self, archived: VersionReader, folder: bytes) -> Iterator[list[Named]]:
        """Yield the files in pages, each with a name that every tool accepts, and write the two tag files."""
        self.versions.append(archived.version.number)
        self._shortfalls += incompleteness_findings(archived.version)
        self._escaped = 0
        about = as_json.holding(archived.holding) | {"version": as_json.version(archived.version)}
        write(folder + b"/" + ABOUT, [json.dumps(about, indent=2, ensure_ascii=False).encode(), b"\n"])
        listed = Tally()
        with open(folder + b"/" + INDEX, "xb") as index:
            for page in batched(archived.beneath(b"/"), PAGE):
                files = []
                for entry in page:
                    path = _from_base(archived, entry.path)
                    name = payload_name(path) if entry.has_content else None
                    index.write(
                        encode_line(
                            replace(entry, offset=0, content_pack=None), name.decode() if name else None
                        )
                    )
                    listed.count(entry)
                    if name:
                        self._escaped += name != b"data" + path
                        files.append((name, entry))
                yield files
        self._links, shown = listed.links, archived.version
        if (listed.files, listed.links) != (shown.files, shown.links):
            why = f"version {shown.number} changed during the export"
            raise Conflict(f"nothing was exported, because {why}", "Start the export again.")

    def copy(self, archived: VersionReader, files: Iterable[Named], folder: bytes) -> None:
        named = list(files)
        names = {file.path: name for name, file in named}

        def keep(file: Entry, chunks: Chunks) -> None:
            path = folder + b"/" + names[file.path]
            try:
                write(path, self._counted(chunks))
            except FileExistsError:
                why = (
                    f"the target's file system treats {show(file.path)} and the name of another file as the "
                    "same name"
                )
                hint = "The file system may ignore upper and lower case. Export to another file system."
                raise Conflict(f"nothing was exported, because {why}", hint) from None
            with suppress(OverflowError):
                os.utime(path, ns=(file.mtime_ns,) * 2)
            self.tally.files += 1

        for group in group_by_pack(file for _, file in named).values():
            for file, why in archived.read_files(group, keep):
                hint = "You can still restore the other files (`longhold get LABEL`)."
                raise Damaged(f"nothing was exported, because {show(file.path)} cannot be read: {why}", hint)

    def findings(self) -> list[Finding]:
        """Return the notes on the export. Their counts are those of the last version."""
        links, names, index = (
            count(self._links, "symbolic link"),
            count(self._escaped, "file name"),
            INDEX.decode(),
        )
        notes = []
        if self._links:
            why = (
                f"version {self.versions[-1]} has {links}. The export format cannot contain links, so they "
                f"are only listed in {index}"
            )
            notes.append(Finding("note", "links", None, why))
        if self._escaped:
            why = (
                f"version {self.versions[-1]} has {names} that not all tools can read correctly. Such names "
                f"are changed (escaped) in the export, and the original names are listed in {index}"
            )
            notes.append(Finding("note", "escaped", None, why))
        return self._shortfalls + notes

    def _counted(self, chunks: Chunks) -> Chunks:
        for chunk in chunks:
            self.tally.size += len(chunk)
            if self._progress:
                self._progress(self.tally)
            yield chunk


def exported_name(archived: VersionReader, path: bytes) -> bytes:
    return payload_name(_from_base(archived, path))


def _from_base(archived: VersionReader, path: bytes) -> bytes:
    top = as_folder(archived.version.base)
    return path[len(top) - 1 :] if path.startswith(top) else path


def write(path: bytes, chunks: Chunks) -> None:
    os.makedirs(parent(path), exist_ok=True)
    with open(path, "xb") as file:
        try:
            file.writelines(chunks)
        except BaseException:
            os.unlink(path)  # Another copy may be tried.
            raise


def digest_of(path: bytes, algorithm: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
