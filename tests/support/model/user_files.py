"""The users' folders. Each write gives a file a content that no file had before."""

import hashlib
import os
import shutil

from tests.support.model.expected import is_under


class UserFiles:
    def __init__(self, folder):
        self.folder = folder
        self.contents = {}  # By SHA-256.

    def change(self, name, changes):
        """In `changes`, `a/b` writes that file, `-a` removes `a`, and `a=b` makes a hard link to `b`."""
        (tree := self.folder / name).mkdir(exist_ok=True)
        for word in changes.split():
            target, _, source = word.lstrip("-").partition("=")
            if source and (
                not (tree / source).is_file() or is_under(target, source) or is_under(source, target)
            ):
                continue
            path = _make_way(tree / target)
            if source:
                os.link(tree / source, path)
            elif not word.startswith("-"):
                content = b"<content %03d>" % len(self.contents)
                self.contents[hashlib.sha256(content).hexdigest()] = content
                path.write_bytes(content)
        return tree


def _make_way(path):
    for above in path.parents:
        if above.is_file():
            above.unlink()
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
