"""Simulate a power cut for some folders: only what was synced is still there afterwards.

A killed process loses nothing that it has handed to the kernel, so its death cannot reveal a missing sync.
"""

import os
import shutil
import stat
from pathlib import Path


class Unsynced:
    """Takes what is there now as durable, and from then on watches each `os.fsync` of this process."""

    def __init__(self, roots, shadows):
        self._roots = [Path(root) for root in roots]
        self._shadows = Path(shadows)  # A hard link to each file, so that a removal can be undone.
        self._listings, self._synced = {}, set()
        shutil.rmtree(shadows, ignore_errors=True)
        self._shadows.mkdir()
        for root in self._roots:
            self._note(root.parent)
            for path in (root, *root.rglob("*")) if root.exists() else ():
                self._note(path)
        real = os.fsync

        def fsync(descriptor):
            real(descriptor)
            self._note(Path(os.readlink(f"/proc/self/fd/{descriptor}")), os.fstat(descriptor))

        os.fsync = fsync

    def cut(self):
        for root in self._roots:
            if root.name in self._listings[root.parent]:
                self._revert(root)
            else:
                shutil.rmtree(root, ignore_errors=True)

    def _note(self, path, status=None):
        status = status or path.stat()
        if not stat.S_ISDIR(status.st_mode):
            self._synced.add(status.st_ino)
            self._keep(path)
        elif any(path.is_relative_to(root) or path == root.parent for root in self._roots):
            self._listings[path] = {
                child.name: None if child.is_dir() else self._keep(child) for child in path.iterdir()
            }

    def _keep(self, file):
        """Make a hard link to the file, which also prevents the reuse of its inode number."""
        if any(map(file.is_relative_to, self._roots)):
            inode = file.stat().st_ino
            if not (self._shadows / str(inode)).exists():
                os.link(file, self._shadows / str(inode))
            return inode
        return None

    def _revert(self, folder):
        listing = self._listings.get(folder, {})
        for path in folder.iterdir():
            if not path.is_dir():
                path.unlink()
            elif path.name not in listing:
                shutil.rmtree(path)
        for name, inode in listing.items():
            if inode is None:
                self._revert(folder / name)
            elif inode in self._synced:
                os.link(self._shadows / str(inode), folder / name)
            else:
                (folder / name).touch()
