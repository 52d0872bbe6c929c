"""The users' folders. Each write gives a file a new content, which copies and moves then share."""

import hashlib
import os
import re
import shutil

from tests.support.model.expected import is_under


class UserFiles:
    def __init__(self, folder):
        self.folder = folder
        self.contents = {}  # By SHA-256.

    def change(self, name, changes):
        """In `changes`, `a/b` writes that file and `-a` removes `a`.

        `a=b` makes `a` a hard link to `b`, `a+b` makes it a copy of `b`, and `a<b` moves `b` there.
        """
        (tree := self.folder / name).mkdir(exist_ok=True)
        for word in changes.split():
            target, how, source = re.fullmatch("-?([^=+<]*)(.?)(.*)", word).groups()
            if source and (
                not (tree / source).is_file() or is_under(target, source) or is_under(source, target)
            ):
                continue
            path = _make_way(tree / target)
            if source:
                {"=": os.link, "+": shutil.copy, "<": os.rename}[how](tree / source, path)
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
