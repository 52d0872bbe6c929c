"""Build trees from dictionaries, and describe trees so that two can be compared."""

import hashlib
import os
import random
import stat
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple


class Link(NamedTuple):
    target: str | bytes


class SameAs(NamedTuple):
    """A hard link, by the path from the top of the tree."""

    path: str | bytes


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


SAMPLE = {
    "notes.txt": b"first words",
    "empty": b"",
    "nothing-here": {},
    "raw": {"a.dat": noise(3000, 1), "b.dat": noise(5000, 2), "deep": {"c.nc": noise(700, 3)}},
    "latest": Link("raw/b.dat"),
    "twin.dat": SameAs("raw/a.dat"),
}


def build(top, content):
    """Create the tree. This uses directory descriptors, so paths may be longer than PATH_MAX."""
    top = Path(top)
    top.mkdir(parents=True, exist_ok=True)
    _fill(os.open(top, os.O_RDONLY), content, os.fsencode(top))
    return top


def _fill(folder, content, top):
    try:
        for name, item in content.items():
            if isinstance(item, dict):
                os.mkdir(name, dir_fd=folder)
                _fill(os.open(name, os.O_RDONLY, dir_fd=folder), item, top)
            elif isinstance(item, Link):
                os.symlink(item.target, name, dir_fd=folder)
            elif isinstance(item, SameAs):
                os.link(top + b"/" + os.fsencode(item.path), name, dst_dir_fd=folder)
            else:
                with open(os.open(name, os.O_WRONLY | os.O_CREAT, 0o644, dir_fd=folder), "wb") as file:
                    file.write(item)
    finally:
        os.close(folder)


def describe(top):
    """Return each path's kind, mode, owner, time, content, attributes and hard links."""
    found, names = {}, defaultdict(list)
    _describe(None, os.fsencode(top), b".", found, names)
    for group in names.values():
        for path in group:
            found[path]["names"] = sorted(group)
    return found


def _describe(folder, name, path, found, names):
    status = os.lstat(name, dir_fd=folder)
    facts = found[path] = {
        "mode": stat.filemode(status.st_mode),
        "owner": (status.st_uid, status.st_gid),
        "mtime": status.st_mtime_ns,
    }
    if stat.S_ISLNK(status.st_mode):
        facts["content"] = os.readlink(name, dir_fd=folder)
        return
    descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK, dir_fd=folder)
    try:
        facts["xattrs"] = {key: os.getxattr(descriptor, key) for key in os.listxattr(descriptor)}
        if stat.S_ISDIR(status.st_mode):
            for child in map(os.fsencode, os.listdir(descriptor)):
                _describe(descriptor, child, path + b"/" + child, found, names)
        else:
            with open(descriptor, "rb", closefd=False) as file:
                facts["content"] = hashlib.file_digest(file, "sha256").hexdigest()
            names[status.st_ino].append(path)
    finally:
        os.close(descriptor)


def files_in(top):
    """Return the content of each regular file, by its path from the top."""
    found = (path for path in Path(top).rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(top)): path.read_bytes() for path in found}
