"""Export versions as an OCFL 1.1 object. Content that several files or versions share is written once."""

import json
import shutil
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TextIO

from longhold.export.copier import ABOUT, INDEX, VersionCopier, digest_of, write
from longhold.nearline.archived import VersionReader
from longhold.util.spill import Spill

_DIGITS = 128  # The length of a SHA-512 in hex. Each key of a state or manifest is a digest and a path.


def write_object(versions: Iterable[VersionReader], folder: bytes, copier: VersionCopier) -> None:
    with (
        open(path := folder + b"/inventory.json", "x", encoding="utf-8") as inventory,
        Spill() as manifest,
        Spill() as sha512_of,
    ):
        inventory.write('{"type": "https://ocfl.io/1.1/spec/#inventory", "digestAlgorithm": "sha512"')
        for place, archived in enumerate(versions, 1):
            head = f"v{place}"
            inventory.write(',\n"versions": {\n' if place == 1 else ",\n")
            inventory.write(f'"{head}": {json.dumps(_version_metadata(archived))[:-1]}, "state": ')
            with Spill() as state:
                for digest, name, is_new in _files(
                    archived, b"%s/%s" % (folder, head.encode()), copier, sha512_of
                ):
                    state.add(digest + name)
                    if is_new:
                        manifest.add(b"%s%s/content/%s" % (digest, head.encode(), name))
                _write_paths(inventory, state)
            inventory.write("}")
        inventory.write(f'}},\n"id": "info:longhold/{archived.holding.uid}", "head": "{head}", "manifest": ')
        _write_paths(inventory, manifest)
        inventory.write("}\n")
    write(path + b".sha512", [f"{digest_of(path, 'sha512')} inventory.json\n".encode()])
    for name in (b"inventory.json", b"inventory.json.sha512"):
        shutil.copyfile(b"%s/%s" % (folder, name), b"%s/%s/%s" % (folder, head.encode(), name))
    write(folder + b"/0=ocfl_object_1.1", [b"ocfl_object_1.1\n"])


def _version_metadata(archived: VersionReader) -> dict[str, object]:
    holding, version = archived.holding, archived.version
    return {
        "created": version.created.isoformat(timespec="seconds"),
        "message": f"Version {version.number} of '{holding.label}'",
        "user": {"name": holding.owner},
    }


def _files(
    archived: VersionReader, version: bytes, copier: VersionCopier, sha512_of: Spill
) -> Iterator[tuple[bytes, bytes, bool]]:
    """Write a version. Yield each file's digest, name, and whether this version's folder has its content."""
    content = version + b"/content"
    for files in copier.pages(archived, content):
        new = {file.sha256: (name, file) for name, file in files if not sha512_of.get(file.sha256 or b"")}
        copier.copy(archived, new.values(), content)
        written = {name: digest_of(content + b"/" + name, "sha512") for name, _ in new.values()}
        sha512_of.update((sha256 or b"", written[name].encode()) for sha256, (name, _) in new.items())
        yield from ((sha512_of.get(file.sha256 or b"") or b"", name, name in written) for name, file in files)
    yield from ((digest_of(content + b"/" + name, "sha512").encode(), name, True) for name in (INDEX, ABOUT))


def _write_paths(inventory: TextIO, paths: Spill) -> None:
    for place, (digest, group) in enumerate(groupby(paths.items(), lambda pair: pair[0][:_DIGITS])):
        inventory.write(f'{"," if place else "{"}\n"{digest.decode()}": ')
        for number, (key, _) in enumerate(group):
            inventory.write(
                (", " if number else "[") + json.dumps(key[_DIGITS:].decode(), ensure_ascii=False)
            )
        inventory.write("]")
    inventory.write("}")
