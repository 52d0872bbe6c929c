"""The model with a further store, which is removable, encrypted and compressed."""

import random
import tempfile
from pathlib import Path

from tests.support import encoded, promises, trees
from tests.support.faults import damage, packs_in, records_in
from tests.support.model.steps import Model, require, step
from tests.support.sectors import within_promise


class UsbModel(Model):
    """All other predictions stay as they are, because nothing may depend on where the disk is."""

    def __init__(self, folder):
        super().__init__(folder)
        home = self.site.home
        self._mount_point, self._drawer, self._checked = home / "usb", home / "drawer", None
        self.site.archive.add_store(
            "usb", home / "usb", removable=True, compress=True, key_file=home / encoded.KEY_NAME
        )
        disk = self.site.archive.settings.stores["usb"].id
        self.site.removable = {"usb": encoded.ENCODED | {"path": "usb", "removable": True, "id": disk}}
        self.migrate()

    @property
    def _is_away(self):
        return self._drawer.exists()

    @step
    def take_usb_away(self):
        require(not self._is_away)
        self._mount_point.rename(self._drawer)
        self._mount_point.mkdir()

    @step
    def bring_usb_back(self):
        require(self._is_away)
        self._drawer.rename(self._mount_point)  # This fails if anything was written to the mount point.

    @step
    def bad_sectors_on_usb(self, choice, crash=None):
        require(not self._is_away and not self.stores.unplugged)
        self.migrate()
        rng, usb = random.Random(choice), self._mount_point
        before = {
            path: encoded.plain(path) for path in packs_in(usb) + records_in(usb) if rng.random() < 1 / 3
        }
        for path in before:
            damage(
                path, lambda old: within_promise(old, rng.choice(["wrong sectors", "run", "tail"]), rng)[0]
            )
        self.site.call("verify", repair=True, crash=crash)
        assert [path for path, body in before.items() if path.exists() and encoded.plain(path) != body] == []

    def recover(self):
        if self._is_away:
            self.bring_usb_back()
        super().recover()
        promises.check_no_litter(self._mount_point)
        promises.check_store_is_enough(self.site.archive, "usb")
        purged = set(self.user_files.contents.values()) - self.expected.contents()
        stored = encoded.plain_bytes_in(self._mount_point)
        assert [content for content in purged if content in stored] == [], "the disk has missed a purge"

    def _check(self):
        super()._check()
        if not self.site.removable:
            return
        disk = self._drawer if self._is_away else self._mount_point
        assert b"<content" not in promises.bytes_in(disk)
        if (objects := sorted(promises.objects_in(disk).values())) != self._checked:
            self._checked = objects
            self._check_alone(disk)

    def _check_alone(self, disk):
        """However far the disk is behind, it must give back every file that a rebuild from it lists."""
        with promises.rebuilt_from(disk) as archive, tempfile.TemporaryDirectory() as out:
            for holding in archive.holdings():
                listed = [
                    self.user_files.contents[entry.sha256.hex()]
                    for entry in archive.entries(holding.label)
                    if entry.has_content
                ]
                if listed:
                    archive.get(holding.label, target=Path(out, holding.uid))
                assert sorted(trees.files_in(Path(out, holding.uid)).values()) == sorted(listed)
