"""What the archive should show, as dictionaries. A set of files maps each path to its content."""

from dataclasses import dataclass, field
from datetime import datetime


def is_under(path, top):
    return f"{path}/".startswith(f"{top}/")


@dataclass
class Holding:
    label: str
    tree: str  # The name of the folder that was put.
    versions: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)
    retained_until: datetime | None = None
    is_deleted: bool = False
    # A restore of the home took a pack whose record survived. A version may then show outdated files too.
    has_gaps: bool = False

    def files(self):
        """Return each pair of path and content that some version shows."""
        return {pair for files in self.versions.values() for pair in files.items()}

    def after_put(self, on_disk, directories, snapshot):
        before = self.versions[max(self.versions)] if self.versions and not snapshot else {}
        kept = {
            path: content
            for path, content in before.items()
            if path not in directories and not any(is_under(path, file) for file in on_disk)
        }
        return kept | on_disk


@dataclass
class Deletion:
    """A pending deletion. With neither `path` nor `version`, it deletes the whole holding."""

    uid: str
    is_due: bool
    path: str | None = None
    version: int | None = None
    taken: dict = field(default_factory=dict)  # The files that it took from each version.

    @property
    def is_whole(self):
        return self.path is None and self.version is None

    def overlaps(self, other):
        if self.uid != other.uid or None in (self.path, other.path):
            return self.uid == other.uid
        return is_under(self.path, other.path) or is_under(other.path, self.path)


@dataclass
class Expected:
    holdings: dict = field(default_factory=dict)  # By uid, oldest first. A deleted one stays until its purge.
    deletions: dict = field(default_factory=dict)  # The pending ones by id, oldest first.

    def shown(self):
        return {uid: holding for uid, holding in self.holdings.items() if not holding.is_deleted}

    def labelled(self, label):
        return next((holding for holding in self.shown().values() if holding.label == label), None)

    def contents(self):
        """Return all content that a user can get, or can get after an undelete."""
        taken = (files for deletion in self.deletions.values() for files in deletion.taken.values())
        shown = (files for holding in self.holdings.values() for files in holding.versions.values())
        return {content for files in (*shown, *taken) for content in files.values()}

    def delete(self, number, deletion):
        holding, self.deletions[number] = self.holdings[deletion.uid], deletion
        if deletion.is_whole:
            holding.is_deleted = True
        elif deletion.version:
            deletion.taken[deletion.version] = holding.versions.pop(deletion.version)
        else:
            for version, files in holding.versions.items():
                if paths := [path for path in files if is_under(path, deletion.path)]:
                    deletion.taken[version] = {path: files.pop(path) for path in paths}

    def can_undelete(self, number):
        deletion = self.deletions[number]
        if any(later > number and deletion.overlaps(other) for later, other in self.deletions.items()):
            return False
        return not (deletion.is_whole and self.labelled(self.holdings[deletion.uid].label))

    def undelete(self, number):
        deletion = self.deletions.pop(number)
        holding = self.holdings[deletion.uid]
        holding.is_deleted = False
        for version, files in deletion.taken.items():
            holding.versions.setdefault(version, {}).update(files)

    def purge(self):
        """Make the due deletions final.

        One that is not due keeps its holding's later deletions pending too.
        """
        waiting = {uid for uid, holding in self.holdings.items() if holding.retained_until}
        for number, deletion in list(self.deletions.items()):
            if deletion.is_due and deletion.uid not in waiting:
                del self.deletions[number]
                if deletion.is_whole:
                    del self.holdings[deletion.uid]
            else:
                waiting.add(deletion.uid)
