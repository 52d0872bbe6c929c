"""The user's choices that decide what a put stores."""

from msgspec import Struct

from longhold.errors import UsageError
from longhold.fs import ignore
from longhold.nearline import arguments
from longhold.nearline.arguments import AnyPath, Paths
from longhold.util.names import check_text, is_plain_path, show


class PutChoices(Struct, kw_only=True):
    excludes: list[bytes] = []
    ignore_rules: list[str] = []  # The lines of the files that `--exclude-from` names.
    ignore_files: bool = True  # Obey the ignore files in the folders.
    snapshot: bool = False
    rehash: bool = False  # Read every file before counting it as unchanged.
    note: str | None = None
    moved_from: bytes | None = None
    keep_both: bool = False  # Add the folder even if it looks like one that the holding has elsewhere.

    def check(self) -> None:
        if self.note is not None:
            check_text("note", self.note)
        if self.moved_from is not None and not is_plain_path(self.moved_from):
            raise UsageError(f"'{show(self.moved_from[:300])}' is not the full path of a file or folder")
        if self.moved_from and self.keep_both:
            raise UsageError(
                "a folder cannot both have moved (`--moved-from`) and be another folder (`--keep-both`)"
            )
        if self.ignore_rules:
            ignore.compiled(self.ignore_rules)


def choices_from(
    exclude: Paths,
    exclude_from: Paths,
    ignore_files: bool,
    snapshot: bool,
    rehash: bool,
    note: str | None,
    moved_from: AnyPath | None,
    keep_both: bool,
) -> PutChoices:
    """Turn the arguments of the Python API into checked choices."""
    choices = PutChoices(
        excludes=arguments.exclude_patterns(exclude),
        ignore_rules=[rule for path in arguments.encoded(exclude_from) for rule in _read_rules(path)],
        ignore_files=ignore_files,
        snapshot=snapshot,
        rehash=rehash,
        note=note,
        moved_from=None if moved_from is None else arguments.former_place(moved_from),
        keep_both=keep_both,
    )
    choices.check()
    return choices


def _read_rules(path: bytes) -> list[str]:
    try:
        with open(path, "rb") as file:
            return ignore.rules_in(file.read(ignore.MAX_SIZE + 1), path)
    except OSError as error:
        raise UsageError(f"the list of patterns {show(path)} cannot be read: {error.strerror}") from error
